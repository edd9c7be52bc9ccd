import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.errors import NoVerdictError, UsageError
from specrecipe.base.methods import METHODS, NONE, Method
from specrecipe.cli.report import Format, print_report, rendered
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.files import check_outputs, write_atomically
from specrecipe.recipe.sections.speculation import COMMON_METHODS, method_name
from specrecipe.report.comparison import Comparison

_LONGEST_INTERVAL = 24 * 3600


class ObservationFormat(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"


def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A server's root, /v1 or /metrics URL, a file of saved /metrics text, or - for standard input. Name "
            "each replica, because a load balancer answers from only one.",
        ),
    ],
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The speculative method that the servers use, such as eagle3. Without it, the advice is more "
            "cautious.",
        ),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Read each URL twice, this many seconds apart, and count only the time between the readings. The "
            "longest interval is one day.",
        ),
    ] = None,
    separate: Annotated[
        bool,
        typer.Option(
            "--separate",
            help="Treat each saved reading as a separate replica, even if several look like readings of one server.",
        ),
    ] = False,
    form: Annotated[
        ObservationFormat,
        typer.Option(
            "--format",
            help="How to print the result: text for a terminal, markdown for GitHub, or the json that --out saves.",
        ),
    ] = ObservationFormat.text,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Save the result as JSON, which `specrecipe report` can open."
        ),
    ] = None,
) -> None:
    """Show how running servers accept their drafts, and advise on the proposal length.

    It needs no recipe and adds no load: it only reads /metrics. One reading counts from the server's start, and two
    readings of one server count the time between them. An API key is read from VLLM_API_KEY.

    The exit code is 0 whatever the counters say, 2 if a file cannot be read, and 3 if a server gave no counters. The
    other servers are then still shown.

    Examples:
      specrecipe observe http://127.0.0.1:8000
      specrecipe observe http://10.0.0.5:8000 http://10.0.0.6:8000 --interval 60 --method eagle3
      specrecipe observe before.txt after.txt --out observed.json
    """
    from specrecipe.tune.observe.sources import gather, is_url
    from specrecipe.tune.observe.summary import observation_of
    from specrecipe.tune.observe.windows import windows_of

    named = _method(method) if method else None
    check_outputs([Path(source) for source in sources if not is_url(source)], [out])
    if interval is not None:
        _announce(interval, any(map(is_url, sources)))
    gathered = gather(sources, interval)
    if gathered.saved or gathered.live:
        windows, notes = windows_of(gathered.saved, gathered.live, separate=separate)
        notes += [f"A server is left out. {failure.message}" for failure in gathered.failures]
        observation = observation_of(windows, named, notes)
        saved, comparison = observation.model_dump_json(indent=2) + "\n", Comparison.of({"observed": observation})
        if out:
            write_atomically(out, saved)
        if form is ObservationFormat.text:
            print_report(comparison)
        else:
            sys.stdout.write(saved if form is ObservationFormat.json else rendered(comparison, Format.markdown))
    if failures := gathered.failures:
        remedies = dict.fromkeys(failure.remedy for failure in failures)
        raise NoVerdictError("\n".join(failure.message for failure in failures), "\n".join(remedies))


def _method(written: str) -> Method:
    name = method_name(written)
    name = release_for(latest_version()).methods.get(name, name)
    if name not in METHODS or name == NONE.name:
        common = ", ".join(each for each in COMMON_METHODS if each != NONE.name)
        raise UsageError(f"--method {written} is not a speculative method.", f"Leave it out, or give one of {common}.")
    return METHODS[name]


def _announce(interval: float, has_urls: bool) -> None:
    if not 0 < interval <= _LONGEST_INTERVAL:
        raise UsageError("--interval must be above 0 and at most a day.", "Give it in seconds, as in --interval 60.")
    if not has_urls:
        raise UsageError("--interval needs the URL of a server.", "For saved text, name two readings of one server.")
    print(f"Reading each server twice, {interval:g} s apart.", file=sys.stderr)

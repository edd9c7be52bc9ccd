import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.errors import UsageError
from specrecipe.cli.options import wants_colour
from specrecipe.files import check_outputs, write_atomically
from specrecipe.report.comparison import Comparison
from specrecipe.report.loading import load_saved


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    html = "html"


_FORMAT_OF_SUFFIX = {".md": Format.markdown, ".markdown": Format.markdown, ".html": Format.html, ".htm": Format.html}


def command(
    results: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULT...",
            exists=True,
            help="A file from `smoke --out` or `smoke --save-baseline`, the log of a smoke Job, the folder of a "
            "tuning run, its run.json or one of its trials, or a file from `observe --out`. They can be mixed.",
        ),
    ],
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="The form of the report. text is for a terminal: the recommendation comes last, and * marks its "
            "rows. markdown is for GitHub. html is one page with no script and nothing to fetch; for each "
            "concurrency it adds a chart of speedup against proposal length and a heatmap of acceptance by "
            "position. The default is html or markdown if --out ends in .html or .md, and otherwise text.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write the report to this file instead of printing it."),
    ] = None,
    gpu_hour_price: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="The price of one GPU for one hour, without a currency, such as 2.50. The report then shows the "
            "cost of a million output tokens.",
        ),
    ] = None,
) -> None:
    """Show saved results side by side.

    Each result with speculation is also compared with the first one that has speculation, to show the gain in accepted
    length and in speed. The exit code is 0 whatever the results say, and 2 if a file cannot be read.

    Examples:
      specrecipe report tuning/gemma4-mtp --out report.html
      specrecipe report off.json old-drafter.json new-drafter.json
      specrecipe report before.json after.json --format markdown
    """
    check_outputs([file for path in results for file in (path.glob("**/*.json") if path.is_dir() else [path])], [out])
    if gpu_hour_price is not None and not 0 < gpu_hour_price < 1e12:
        raise UsageError("--gpu-hour-price must be a number above 0.", "Write it without a currency, as in 2.50.")
    comparison = Comparison.of(load_saved(results))
    comparison.gpu_hour_price = gpu_hour_price
    form = form or _FORMAT_OF_SUFFIX.get(out.suffix.lower() if out else "", Format.text)
    if out:
        write_atomically(out, rendered(comparison, form))
        print(f"Wrote {out}.", file=sys.stderr)
    elif form is Format.text:
        print_report(comparison)
    else:
        sys.stdout.write(rendered(comparison, form))


def rendered(comparison: Comparison, form: Format) -> str:
    from specrecipe.report.html import as_html
    from specrecipe.report.markdown import as_markdown
    from specrecipe.report.terminal import as_text

    return {Format.text: as_text, Format.markdown: as_markdown, Format.html: as_html}[form](comparison)


def print_report(comparison: Comparison) -> None:
    from specrecipe.report.terminal import as_text

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    sys.stdout.write(as_text(comparison, width=width, colour=wants_colour(sys.stdout)))

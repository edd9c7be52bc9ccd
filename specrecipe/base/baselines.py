"""A baseline is valid only if it differs from the recipe in nothing but speculation."""

import glob
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .errors import InputError
from .result import OUTPUT_CHECKS, Check, Result
from .secrets import MASK
from .settings import Deployment, Load, Settings

# Named one by one, so that a field that is added later leaves every saved baseline matching.
_CONDITIONS = (
    *("model", "version", "gpu", "revision", "image", "layout", "arguments", "env"),
    *("requests", "max_tokens", "concurrency", "request"),
)
_MEASURE_AGAIN = "Measure it again: specrecipe smoke RECIPE --launch local --save-baseline FILE."
_SHOWN = 4


def require_matching(baseline: Result, settings: Settings, name: str = "The baseline") -> None:
    load = settings.load
    if outdated_reading(baseline, load):
        load = load.model_copy(update={"workload_digest": None})
    if speculation := baseline.deployment.speculation:
        raise InputError(f"{name} was measured with speculation on ({speculation.method}).", _MEASURE_AGAIN)
    if found := list(differences(baseline, settings.deployment, load)):
        more = f"; and {len(found) - _SHOWN} more" if len(found) > _SHOWN else ""
        raise InputError(f"{name} does not match the recipe: {'; '.join(found[:_SHOWN])}{more}.", _MEASURE_AGAIN)
    if reason := _not_a_baseline(baseline):
        raise InputError(f"{name} {reason}", _MEASURE_AGAIN)


def unusable_because(baseline: Result) -> str | None:
    """Why a new baseline should not be used. A saved one with broken output is still compared, but excuses no flaw."""
    broken = (
        f"has broken output. {check.message}"
        for check in baseline.problems
        if baseline.output_corrupt and check.name in OUTPUT_CHECKS
    )
    return _not_a_baseline(baseline) or next(broken, None)


def _not_a_baseline(baseline: Result) -> str | None:
    if not baseline.complete:
        return "comes from a run that did not finish."
    for check in baseline.problems:
        if check.name in ("model", "version", "context", "speculation"):
            return f"came from another server. {check.message}"
    return None


def differences(baseline: Result, deployment: Deployment, load: Load, whose: str = "the recipe's") -> Iterator[str]:
    now, then = dict(deployment) | dict(load), dict(baseline.deployment) | dict(baseline.load)
    for key in _CONDITIONS:
        if not isinstance(now[key], dict):
            pairs = {key: (then[key], now[key])}
        else:
            names = sorted({*now[key], *then[key]})
            pairs = {f"{key}.{name}": (then[key].get(name), now[key].get(name)) for name in names}
        yield from (_difference(name, *pair, whose) for name, pair in pairs.items() if not _alike(*pair))
    if load.workload_digest not in (None, baseline.load.workload_digest):
        yield f"its workload ({baseline.load.workload}) had other prompts than {load.workload} has now"


def outdated_reading(baseline: Result, load: Load) -> Check | None:
    """A warning if the prompts differ only because an earlier release read the workload file differently."""
    then = baseline.load
    is_read_otherwise = then.workload == load.workload and baseline.workload_reader < load.workload_reading
    if then.workload_digest == load.workload_digest or not is_read_otherwise:
        return None
    message = f"The baseline is ignored: the specrecipe release that saved it read {load.workload} differently."
    return Check(name="baseline", status="warn", message=message, remedy=_MEASURE_AGAIN)


def respelt(baseline: Result, written: dict[str, str], arguments: dict[str, str]) -> Result:
    """The baseline with `arguments` as its flags, if it recorded them as `written`."""
    saved = baseline.deployment.arguments
    if saved.keys() != written.keys() or not all(_alike(saved[name], written[name]) for name in saved):
        return baseline
    return baseline.with_arguments(arguments)


def _alike(first: object, second: object) -> bool:
    """A mask stands for any text, since releases differ in what they take for a secret."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return first == second
    return any(
        fnmatchcase(text, "*".join(map(glob.escape, masked.split(MASK))))
        for masked, text in ((first, second), (second, first))
    )


def _difference(key: str, theirs: object, ours: object, whose: str) -> str:
    then, now = ("unset" if value is None else value for value in (theirs, ours))
    return f"its {key} was {then}, {whose} is {now}"

"""A baseline counts only if speculation is all that sets it apart from the recipe."""

from collections.abc import Iterator

from .errors import InputError
from .result import Result
from .settings import Deployment, Load, Settings

_SHOWN = 4


def require_matching(baseline: Result, settings: Settings, name: str = "The baseline") -> None:
    remedy = "Measure it again: specrecipe smoke RECIPE --launch local --save-baseline FILE."
    if speculation := baseline.deployment.speculation:
        raise InputError(f"{name} was measured with speculation on ({speculation.method}).", remedy)
    if found := list(differences(baseline, settings.deployment, settings.load)):
        more = f"; and {len(found) - _SHOWN} more" if len(found) > _SHOWN else ""
        raise InputError(f"{name} does not match the recipe: {'; '.join(found[:_SHOWN])}{more}.", remedy)
    if reason := unusable_because(baseline):
        raise InputError(f"{name} {reason}", remedy)


def unusable_because(baseline: Result) -> str | None:
    if not baseline.complete:
        return "is of a run that did not finish."
    for check in baseline.problems:
        if check.name in ("model", "version", "context", "speculation"):
            return f"came from another server. {check.message}"
    return None


def differences(baseline: Result, deployment: Deployment, load: Load, whose: str = "the recipe's") -> Iterator[str]:
    aside = {"name", "speculation", "workload", "workload_digest"}
    theirs = {**dict(baseline.deployment), **dict(baseline.load)}
    for key, ours in {**dict(deployment), **dict(load)}.items():
        if key in aside or ours == theirs[key]:
            continue
        if not isinstance(ours, dict):
            yield _difference(key, theirs[key], ours, whose)
            continue
        for inner in sorted({*ours, *theirs[key]}):
            if ours.get(inner) != theirs[key].get(inner):
                yield _difference(f"{key}.{inner}", theirs[key].get(inner), ours.get(inner), whose)
    if load.workload_digest not in (None, baseline.load.workload_digest):
        yield f"its workload ({baseline.load.workload}) had other prompts than {load.workload} has now"


def _difference(key: str, theirs: object, ours: object, whose: str) -> str:
    then, now = ("unset" if value is None else value for value in (theirs, ours))
    return f"its {key} was {then}, {whose} is {now}"

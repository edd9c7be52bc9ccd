"""Warnings about the checks that a change weakens, or leaves without a usable baseline."""

from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.base.errors import InputError
from specrecipe.base.limits import LIMITS
from specrecipe.plan import Plan
from specrecipe.plan.inputs import in_pod_only
from specrecipe.plan.smoke import saved_baseline
from specrecipe.render.kubernetes.alerts import accepted_length_floor

_LOWERED = "floor-lowered"


class Caution(NamedTuple):
    kind: str
    message: str


def weakened_checks(old: Plan, new: Plan) -> Iterator[Caution]:
    is_off = not new.speculator.enabled
    now = new.smoke.limits()
    for key, bounds in old.smoke.limits().items():
        limit, later = LIMITS[key], now.get(key, {})
        by_change: dict[str, list[int]] = {}
        for level, bound in bounds.items():
            if change := _eased(bound, later.get(level), is_floor=limit.is_floor):
                by_change.setdefault(change, []).append(level)
        for change, levels in by_change.items():
            where = "" if len(levels) == len(bounds) else f" at concurrency {', '.join(map(str, levels))}"
            cause = ", since speculation is off" if is_off and limit.needs_speculation else ""
            yield Caution(_LOWERED, f"smoke.expect.{key} {change}{where}{cause}.")
    if change := _eased(old.smoke.expect.min_known_answers, new.smoke.expect.min_known_answers):
        yield Caution(_LOWERED, f"smoke.expect.min_known_answers {change}.")
    if change := _eased(old.smoke.tie_margin, new.smoke.tie_margin, is_floor=False):
        yield Caution(_LOWERED, f"smoke.tie_margin {change}, so the audit lets more wrong tokens pass.")
    is_alerting = old.kubernetes.monitoring and new.kubernetes.monitoring and old.speculator.enabled and not is_off
    if is_alerting and (change := _eased(accepted_length_floor(old), accepted_length_floor(new))):
        yield Caution(_LOWERED, f"The alert's floor for the accepted length {change}.")
    yield from (Caution("check-removed", message) for message in _removed_checks(old, new))


def stale_baseline(plan: Plan) -> Iterator[Caution]:
    try:
        if not in_pod_only(plan.smoke.baseline):
            saved_baseline(plan)
    except InputError as error:
        yield Caution("baseline-mismatch", f"{error.message} {error.remedy}")


def _eased(before: float | None, after: float | None, *, is_floor: bool = True) -> str | None:
    if before is None:
        return None
    if after is None:
        return f"of {before:g} is removed"
    is_eased = after < before if is_floor else after > before
    return f"is {'lowered' if is_floor else 'raised'} from {before:g} to {after:g}" if is_eased else None


def _removed_checks(old: Plan, new: Plan) -> Iterator[str]:
    was, site = old.kubernetes, new.kubernetes
    if was.gate and not site.gate:
        yield "The gate is turned off, so new pods take traffic untested."
    if was.smoke_job and not site.smoke_job:
        yield "The smoke Job is turned off."
    if was.monitoring and not site.monitoring:
        yield "The alerts are turned off."
    if skipped := [check for check in new.smoke.skip if check not in old.smoke.skip]:
        yield f"The smoke test now skips {', '.join(skipped)}."

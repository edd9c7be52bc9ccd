"""Floors for a recipe, set a safe distance under what a run measured."""

import math
from collections.abc import Callable, Iterable

from specrecipe.probe.intervals import Estimate
from specrecipe.probe.result import Result
from specrecipe.probe.settings import ACCEPTANCE_LIMITS

Floors = dict[tuple[str, ...], float | dict[int, float]]

# From the low end of the interval. Speed varies more from day to day than acceptance does.
_RULES: dict[str, Callable[[float], float]] = {
    "min_accepted_length": lambda low: 1 + 0.85 * (low - 1),
    "min_acceptance_rate": lambda low: 0.85 * low,
    "min_tokens_per_second": lambda low: 0.8 * low,
    "min_speedup": lambda low: max(0.85 * low, 1) if low > 1.1 else 0.85 * low,
}
_ALWAYS = ("min_accepted_length", "min_tokens_per_second")


def floors_from(result: Result, declared: Iterable[str] = ()) -> Floors:
    """Routes and values for `recipe.edit.set_values`.

    Acceptance rate and speedup get a floor only if `declared` or judged in the run: the first repeats accepted
    length, and the second would make every later run need a baseline. Speed that other traffic or the client held
    back gives no floor.
    """
    wanted = {*_ALWAYS, *declared, *(check.name for check in result.checks)}
    undisturbed = not any(level.other_traffic or level.client_bound for level in result.levels)
    floors: Floors = {}
    for key, rule in _RULES.items():
        figures: dict[int, Estimate | None] = {level.concurrency: getattr(level, key[4:]) for level in result.levels}
        values = {level: _rounded_down(rule(f.low)) for level, f in figures.items() if f and f.low > 0}
        if values and key in wanted and (undisturbed or key in ACCEPTANCE_LIMITS):
            floors["smoke", "expect", key] = values if len(result.levels) > 1 else min(values.values())
    return floors


def _rounded_down(value: float) -> float:
    """To three significant digits."""
    digits = 2 - math.floor(math.log10(value))
    rounded = round(math.floor(value * 10**digits) / 10**digits, max(digits, 0))
    return int(rounded) if digits <= 0 else float(rounded)

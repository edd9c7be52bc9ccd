"""Floors for a recipe, set a safe distance under what a run measured."""

import math
from collections.abc import Iterable, Mapping

from specrecipe.base.limits import LIMITS
from specrecipe.base.result import Result

Floors = dict[tuple[str, ...], float | dict[int, float]]


def floors_from(result: Result, declared: Iterable[str] = ()) -> Floors:
    """Routes and values for `Destination.write`.

    Some limits get a floor only if they are `declared` or were judged in the run. No floor is set from a speed that
    other traffic or the client lowered, or from an acceptance figure that includes other traffic.
    """
    asked = {*declared, *(check.name for check in result.checks)}
    disturbed = any(level.disturbed for level in result.levels)
    mixed = any(level.other_traffic and level.acceptance_source == "counters" for level in result.levels)
    floors: Floors = {}
    for key, limit in LIMITS.items():
        is_distorted = disturbed if limit.depends_on_load else mixed
        if limit.floor_under and (limit.written_unasked or key in asked) and not is_distorted:
            figures = {level.concurrency: level.figure_for(limit) for level in result.levels}
            values = {level: _rounded_down(limit.floor_under(f.low)) for level, f in figures.items() if f and f.low > 0}
            if values:
                floors["smoke", "expect", key] = values if len(result.levels) > 1 else min(values.values())
    return floors


def lowered_after_a_miss(floors: Floors, result: Result, declared: Mapping[str, Mapping[int, float]]) -> list[str]:
    """The declared floors that these would lower or drop, if the run did not meet every limit."""
    if not result.problems:
        return []

    def at(value: float | dict[int, float], level: int) -> float:
        return value.get(level, 0) if isinstance(value, dict) else value

    return [
        key
        for (*_, key), value in floors.items()
        if any(at(value, level) < old for level, old in declared.get(key, {}).items())
    ]


def _rounded_down(value: float) -> float:
    """To three significant digits."""
    digits = 2 - math.floor(math.log10(value))
    rounded = round(math.floor(value * 10**digits) / 10**digits, max(digits, 0))
    return int(rounded) if digits <= 0 else float(rounded)

"""Extract from a smoke result the readings that the search uses."""

from specrecipe.base.result import Level, Result
from specrecipe.recipe.sections.tune import Objective
from specrecipe.report.figures import speed_of
from specrecipe.tune.sweep import Reading, Readings

TOO_FEW_TOKENS = "Too few tokens came back to measure its speed."


def failure_of(result: Result, objective: Objective) -> str | None:
    """Why this setting cannot be recommended."""
    return fault_of(result) or (None if has_figures(result, objective) else TOO_FEW_TOKENS)


def fault_of(result: Result) -> str | None:
    """Trials have no floors, so any failed check is a real fault."""
    failed = [check for check in result.problems if check.status == "fail" or not result.complete]
    return f"{failed[0].title}: {failed[0].message}" if failed else None


def has_figures(result: Result, objective: Objective) -> bool:
    speeds = [speed_of(level, objective) for level in result.levels]
    return len(speeds) == len(result.load.concurrency) and all(speeds)


def readings_of(result: Result, objective: Objective) -> Readings:
    return tuple(reading_of(level, objective) for level in result.levels)


def sound_readings(result: Result, objective: Objective) -> Readings | None:
    return None if failure_of(result, objective) else readings_of(result, objective)


def reading_of(level: Level, objective: Objective) -> Reading:
    speed = speed_of(level, objective)
    assert speed is not None
    return Reading(speed.value, speed.standard_error / speed.value, _curve(level))


def _curve(level: Level) -> tuple[float, ...]:
    """Without counts by position, the accepted drafts are spread evenly over the proposal."""
    if level.acceptance_by_position or not level.accepted_length:
        return tuple(level.acceptance_by_position[: level.proposal_length])
    return ((level.accepted_length.value - 1) / level.proposal_length,) * level.proposal_length

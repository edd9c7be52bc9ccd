"""What a switching launch has measured so far. It is saved after each pass, so a killed run loses at most one."""

import itertools
from typing import Self

from pydantic import Field

from specrecipe.base.record import Record
from specrecipe.base.result import Level, Result
from specrecipe.recipe.sections.tune import Objective
from specrecipe.report.figures import speed_of
from specrecipe.tune.heat_timings import Timing
from specrecipe.tune.readings import TOO_FEW_TOKENS, fault_of, reading_of
from specrecipe.verify.switching.heats import Heat

RACE_FORMAT = 1


class SavedHeat(Record):
    heat: Heat
    levels: list[Level]
    """One for each of the heat's lengths."""


class SavedRace(Record):
    race_format: int = RACE_FORMAT
    lane: int
    nodes: dict[int, str] = Field(default_factory=dict)
    position: int
    lengths: tuple[int, ...]
    heats: list[SavedHeat] = Field(default_factory=list)
    result: Result
    """The checks of the first pass, or of the pass that failed. The measured levels are in `heats`."""
    failure: str | None = None
    finished: bool = False

    def with_pass(self, heats: list[Heat], result: Result, objective: Objective) -> Self:
        has_speeds = all(speed_of(level, objective) for level in result.levels)
        checks = result.model_copy(update={"levels": []})
        if failure := fault_of(result) or (None if has_speeds else TOO_FEW_TOKENS):
            return self.model_copy(update={"result": checks, "failure": failure})
        levels = iter(result.levels)
        more = [SavedHeat(heat=heat, levels=list(itertools.islice(levels, len(heat.lengths)))) for heat in heats]
        return self.model_copy(update={"heats": [*self.heats, *more], "result": self.result if self.heats else checks})

    def timings(self, lengths: tuple[int, ...], objective: Objective) -> list[Timing]:
        """Return the timings of these lengths only, since the recipe may allow fewer than when they were measured."""
        timings = []
        for each in self.heats:
            if levels := [level for level in each.levels if level.proposal_length in lengths]:
                heat = each.heat.model_copy(update={"lengths": tuple(level.proposal_length for level in levels)})
                timings.append(Timing(heat, tuple(reading_of(level, objective) for level in levels)))
        return timings

    def levels_at(self, concurrency: int, length: int) -> list[Level]:
        levels = (level for each in self.heats for level in each.levels)
        return [level for level in levels if (level.concurrency, level.proposal_length) == (concurrency, length)]

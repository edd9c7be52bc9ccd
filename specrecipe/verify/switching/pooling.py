"""The figures of one length at one load, over all the heats that timed it."""

from specrecipe.base.result import Level
from specrecipe.probe.levels import summarise


def pooled(levels: list[Level], baseline: Level | None) -> Level:
    together = {
        "samples": [sample for level in levels for sample in level.samples],
        "other_traffic": any(level.other_traffic for level in levels),
        "client_bound": any(level.client_bound for level in levels),
    }
    level = summarise(levels[0].model_copy(update=together), baseline)
    # The server reports as many positions as its longest length has.
    return level.model_copy(update={"acceptance_by_position": level.acceptance_by_position[: level.proposal_length]})

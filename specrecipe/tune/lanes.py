"""Lanes: drafters that take turns on one server's GPUs, against one baseline measured there."""

from dataclasses import dataclass, field

from specrecipe.plan import Plan
from specrecipe.tune.contenders import Contender
from specrecipe.tune.ranking import standings
from specrecipe.tune.store import SavedTrial
from specrecipe.tune.sweep import Lengths, Sweep


@dataclass
class Entrant:
    """A contender in a run, with the trials that it has so far."""

    contender: Contender
    plan: Plan
    """What its trials are saved under."""
    trials: dict[Lengths, SavedTrial]
    sweep: Sweep | None = None
    standing: float = 0.0
    """Its best mean log speedup, for the other drafters to beat."""

    def update_standing(self) -> None:
        if self.sweep:
            self.standing = max(each.overall() for each in standings({self.contender.name: self.sweep}))


@dataclass
class Lane:
    number: int
    baseline: SavedTrial | None = None
    entrants: list[Entrant] = field(default_factory=list)


def assign(entrants: list[Entrant], baselines: list[SavedTrial], side_by_side: int) -> list[Lane]:
    """A drafter with saved trials stays in their lane, whatever the budget is now. The rest spread evenly."""
    lanes = {baseline.lane: Lane(baseline.lane, baseline) for baseline in baselines}
    newcomers = [entrant for entrant in entrants if not entrant.trials]
    for entrant in entrants:
        for trial in list(entrant.trials.values())[-1:]:
            lanes.setdefault(trial.lane, Lane(trial.lane)).entrants.append(entrant)
    for number in range(side_by_side):
        if len(lanes) < side_by_side:
            lanes.setdefault(number, Lane(number))
    for entrant in newcomers:
        busy = [lane for lane in lanes.values() if lane.entrants]
        choices = busy if len(busy) >= side_by_side else lanes.values()
        min(choices, key=lambda lane: len(lane.entrants)).entrants.append(entrant)
    return [lane for _, lane in sorted(lanes.items()) if lane.entrants]

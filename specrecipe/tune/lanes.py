"""A lane is one server's GPUs. Its contenders take turns on them, and are compared with a baseline measured there."""

from dataclasses import dataclass, field

from specrecipe.plan import Plan
from specrecipe.recipe.sections.tune import Objective
from specrecipe.tune.contenders import Contender
from specrecipe.tune.drift import Drift
from specrecipe.tune.race import Race
from specrecipe.tune.ranking import standings
from specrecipe.tune.readings import readings_of, sound_readings
from specrecipe.tune.saved_race import SavedRace
from specrecipe.tune.store import SavedTrial
from specrecipe.tune.sweep import Lengths, Sweep, log_speeds


@dataclass
class Entrant:
    """A contender in a run, with the trials that it has so far."""

    contender: Contender
    plan: Plan
    """The plan under whose key its trials are saved."""
    trials: dict[Lengths, SavedTrial]
    race: SavedRace | None = None
    switches: bool = False
    """Whether one launch is to measure all its lengths, or has done so."""
    sweep: Sweep | None = None

    @property
    def saved_lane(self) -> int | None:
        return next((each.lane for each in (*reversed(self.trials.values()), self.race) if each), None)

    def race_so_far(self, objective: Objective) -> Race:
        lengths = self.contender.switched_lengths
        return Race(lengths, self.contender.courses, self.race.timings(lengths, objective) if self.race else [])

    def standing(self) -> float:
        """Its best mean log speedup, which the other contenders must beat."""
        return max(each.overall() for each in standings({self.contender.name: self.sweep})) if self.sweep else 0.0


@dataclass
class Lane:
    number: int
    baseline: SavedTrial | None = None
    entrants: list[Entrant] = field(default_factory=list)
    repeats: list[SavedTrial] = field(default_factory=list)
    """The baseline's later launches, which measure drift."""

    def next_position(self) -> int:
        launches = [each for entrant in self.entrants for each in (*entrant.trials.values(), entrant.race) if each]
        return 1 + max((each.position for each in (*launches, *self.repeats)), default=0)

    def drift(self, objective: Objective) -> Drift:
        assert self.baseline is not None
        first = log_speeds(readings_of(self.baseline, objective))
        later = {each.position: log_speeds(readings_of(each, objective)) - first for each in self.repeats}
        return Drift({0: 0.0} | {position: float(later[position].mean()) for position in sorted(later)})

    def update_sweeps(self, objective: Objective) -> None:
        """Rebuild each entrant's sweep, which the search and the ranking read, from the launches so far."""
        for entrant in self.entrants if self.baseline else ():
            assert self.baseline is not None
            contender, race = entrant.contender, entrant.race
            survey = entrant.sweep.survey if entrant.sweep else None
            if race and race.finished and not survey:
                survey = entrant.race_so_far(objective).survey(race.position)
            entrant.sweep = Sweep(
                contender.lengths,
                readings_of(self.baseline, objective),
                contender.batch_sizes,
                contender.may_schedule,
                trials={lengths: sound_readings(trial, objective) for lengths, trial in entrant.trials.items()},
                survey=survey,
                positions={lengths: trial.position for lengths, trial in entrant.trials.items()},
                drift=self.drift(objective),
            )


def sweeps_of(lanes: list[Lane]) -> dict[str, Sweep]:
    return {entrant.contender.name: entrant.sweep for lane in lanes for entrant in lane.entrants if entrant.sweep}


def assign(entrants: list[Entrant], baselines: list[SavedTrial], side_by_side: int) -> list[Lane]:
    """Assign the entrants to lanes.

    One with saved trials stays in the lane of those trials, whatever the GPU budget is. The rest are spread evenly.
    """
    lanes = {baseline.lane: Lane(baseline.lane, baseline) for baseline in baselines}
    newcomers = [entrant for entrant in entrants if entrant.saved_lane is None]
    for entrant in entrants:
        if (number := entrant.saved_lane) is not None:
            lanes.setdefault(number, Lane(number)).entrants.append(entrant)
    for number in range(side_by_side):
        if len(lanes) < side_by_side:
            lanes.setdefault(number, Lane(number))
    for entrant in newcomers:
        busy = [lane for lane in lanes.values() if lane.entrants]
        choices = busy if len(busy) >= side_by_side else lanes.values()
        min(choices, key=lambda lane: len(lane.entrants)).entrants.append(entrant)
    return [lane for _, lane in sorted(lanes.items()) if lane.entrants]

"""Set up the lanes of a run, with the saved launches that are still valid."""

from dataclasses import dataclass

from specrecipe.base.baselines import unusable_because
from specrecipe.base.errors import SpecrecipeError
from specrecipe.plan import Plan
from specrecipe.recipe.sections.tune import Objective
from specrecipe.tune.contenders import Contender
from specrecipe.tune.lanes import Entrant, Lane, assign
from specrecipe.tune.readings import failure_of
from specrecipe.tune.search import Strategy
from specrecipe.tune.store import SavedTrial, Store
from specrecipe.tune.sweep import is_schedule


@dataclass(frozen=True)
class Resumption:
    store: Store | None
    """None to start afresh."""
    strategy: Strategy
    objective: Objective
    retry_failed: bool

    def lanes(self, contenders: list[Contender], baseline_plan: Plan, side_by_side: int) -> list[Lane]:
        entrants = list(map(self._entrant, contenders))
        baselines = self.store.load(baseline_plan) if self.store else []
        drafters = [entrant for entrant in entrants if not entrant.contender.adapts]
        lanes = assign(drafters, [each for each in baselines if not each.position], side_by_side)
        for lane in lanes:
            names = [entrant.contender.name for entrant in lane.entrants]
            lane.entrants += [entrant for entrant in entrants if entrant.contender.adapts in names]
            if lane.baseline:
                _require_sound_output(lane.baseline)
                lane.repeats = [each for each in baselines if each.position and each.lane == lane.number]
                keep_to_baselines_nodes(lane)
            _number_older_trials(lane)
            lane.update_sweeps(self.objective)
        return lanes

    def _entrant(self, contender: Contender) -> Entrant:
        plan = contender.plan((1,))
        trials = [trial for trial in (self.store.load(plan) if self.store else ()) if self._counts(trial, contender)]
        may_switch = self.strategy.switches and len(contender.lengths) > 1 and not contender.why_not_switched
        race = self.store.load_race(plan) if self.store and may_switch else None
        # A search that began with a launch for each length continues that way.
        switches = may_switch and bool(race or not trials)
        if race and (not {*contender.switched_lengths} <= {*race.lengths} or (self.retry_failed and race.failure)):
            race = None
        # A schedule is ranked by what the other launches predict for it, so it does not count without them.
        has_others = switches or any(not is_schedule(trial.lengths) for trial in trials)
        kept = {trial.lengths: trial for trial in trials if has_others or not is_schedule(trial.lengths)}
        return Entrant(contender, plan, kept, race, switches)

    def _counts(self, trial: SavedTrial, contender: Contender) -> bool:
        if not {*trial.lengths} <= {0, *contender.lengths} or (self.retry_failed and failure_of(trial, self.objective)):
            return False
        return not is_schedule(trial.lengths) or (contender.may_schedule and _has_our_rows(trial, contender))


def keep_to_baselines_nodes(lane: Lane) -> None:
    assert lane.baseline is not None
    nodes = lane.baseline.nodes
    lane.repeats = [each for each in lane.repeats if each.nodes == nodes]
    for entrant in lane.entrants:
        entrant.trials = {lengths: trial for lengths, trial in entrant.trials.items() if trial.nodes == nodes}
        entrant.race = entrant.race if entrant.race and entrant.race.nodes == nodes else None


def _require_sound_output(baseline: SavedTrial) -> None:
    if baseline.output_corrupt:
        message = f"The saved baseline {unusable_because(baseline)}"
        raise SpecrecipeError(message, "Fix the server without speculation, then run again with --fresh.")


def _number_older_trials(lane: Lane) -> None:
    """Give a position to trials from releases that saved none. They ran first, in order of their start times."""
    older = [(entrant, trial) for entrant in lane.entrants for trial in entrant.trials.values() if not trial.position]
    for position, (entrant, trial) in enumerate(sorted(older, key=lambda pair: pair[1].started_at or ""), start=1):
        entrant.trials[trial.lengths] = trial.model_copy(update={"position": position})


def _has_our_rows(trial: SavedTrial, contender: Contender) -> bool:
    """Whether the trial used today's schedule rows.

    An earlier release chose other rows under pipeline parallelism, and so measured another setting.
    """
    speculation = trial.deployment.speculation
    rows = [list(row) for row in speculation.schedule] if speculation else None
    return bool(rows == contender.speculation(trial.lengths)["schedule"])

"""From the lanes of a finished run to its recommendation, in the saved format."""

import math
from collections.abc import Mapping

from specrecipe.base.intervals import Estimate
from specrecipe.base.result import Result
from specrecipe.recipe.sections.tune import Objective
from specrecipe.report.tuning_run import Choice, LevelChoice, Pruned, Recommendation, Trial, TuningRun
from specrecipe.tune.lanes import Lane
from specrecipe.tune.ranking import Standing, leaders, standings, winner
from specrecipe.tune.readings import failure_of
from specrecipe.tune.sweep import Lengths, Sweep

Z_95 = 1.96


def run_of(lanes: list[Lane], pruned: list[Pruned], objective: Objective) -> TuningRun:
    found = {
        (entrant.contender.name, lengths): Trial(
            candidate=entrant.contender.name, baseline=index, result=_brief(saved), failure=failure_of(saved, objective)
        )
        for index, lane in enumerate(lanes)
        for entrant in lane.entrants
        for lengths, saved in entrant.trials.items()
    }
    baselines = [_brief(lane.baseline) for lane in lanes if lane.baseline]
    sweeps = {entrant.contender.name: entrant.sweep for lane in lanes for entrant in lane.entrants if entrant.sweep}
    return TuningRun(
        objective=objective,
        baselines=baselines,
        trials=list(found.values()),
        pruned=pruned,
        recommendation=recommend(sweeps, list(found), baselines[0].load.concurrency),
    )


def recommend(sweeps: Mapping[str, Sweep], trials: list[tuple[str, Lengths]], levels: list[int]) -> Recommendation:
    """`trials` gives the order by which the recommendation refers to them."""

    def choice(standing: Standing, loads: slice = slice(None)) -> Choice:
        trial = None if standing.drafter is None else trials.index((standing.drafter, standing.lengths))
        return Choice(trial=trial, speedup=_interval(standing.overall(loads), standing.standard_error(loads)))

    def level_choice(index: int, concurrency: int) -> LevelChoice:
        load = slice(index, index + 1)
        alone = best if best in leaders(field, load) else winner(field, load)
        speedup = choice(best, load).speedup
        return LevelChoice(concurrency=concurrency, recommended_speedup=speedup, best=choice(alone, load))

    field = standings(sweeps)
    best = winner(field)
    by_drafter = {name: [each for each in field if each.drafter == name] for name in sweeps}
    second = max((each for each in field if each is not best), key=Standing.overall, default=None)
    return Recommendation(
        winner=choice(best),
        runner_up=choice(second) if second else None,
        lead=_interval(best.overall() - second.overall(), best.lead_error(second)) if second else None,
        levels=[level_choice(index, concurrency) for index, concurrency in enumerate(levels)],
        best_by_candidate=[trials.index((name, winner(own).lengths)) for name, own in by_drafter.items() if own],
    )


def _interval(log_value: float, error: float) -> Estimate:
    value, factor = math.exp(log_value), math.exp(min(Z_95 * error, 20))
    return Estimate(value=value, low=value / factor, high=value * factor, standard_error=value * error)


def _brief(result: Result) -> Result:
    """The recorded answers are most of a result's size, and stay in the trial's own file."""
    return Result(**{name: getattr(result, name) for name in Result.model_fields if name != "answers"})

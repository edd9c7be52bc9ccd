"""Build the recommendation of a finished run, in the saved format."""

import math
from collections.abc import Iterator, Mapping

from specrecipe.base.intervals import Estimate
from specrecipe.base.result import Result
from specrecipe.plan.records import deployment_of
from specrecipe.recipe.sections.tune import Objective
from specrecipe.report.tuning_run import Choice, LevelChoice, Pruned, Recommendation, Repeat, Trial, TuningRun
from specrecipe.tune.graph_limits import Flags
from specrecipe.tune.lanes import Entrant, Lane, sweeps_of
from specrecipe.tune.ranking import Z_95, Standing, leaders, standings, winner
from specrecipe.tune.readings import failure_of
from specrecipe.tune.sweep import Lengths, Sweep
from specrecipe.tune.verdict import beyond_drift, recommendable
from specrecipe.verify.switching.pooling import pooled

TrialKey = tuple[str, Lengths, bool]
"""The contender's name, the setting, and whether the setting had a launch of its own."""


def run_of(lanes: list[Lane], pruned: list[Pruned], objective: Objective, flags: Flags, *, confirm: bool) -> TuningRun:
    found: dict[TrialKey, Trial] = {}
    repeats = []
    for index, lane in enumerate(lanes):
        assert lane.baseline is not None
        for entrant in lane.entrants:
            name = entrant.contender.name
            for lengths, result, failure in _switched(entrant, lane.baseline):
                trial = Trial(candidate=name, baseline=index, result=result, failure=failure, switched=True)
                found[name, lengths, False] = trial
            for lengths, saved in entrant.trials.items():
                trial = Trial(
                    candidate=name, baseline=index, result=_brief(saved), failure=failure_of(saved, objective)
                )
                found[name, lengths, True] = trial
        drift = lane.drift(objective)
        repeats += [
            Repeat(baseline=index, result=_brief(each), speed_ratio=math.exp(drift.shift(each.position)))
            for each in lane.repeats
        ]
    baselines = [_brief(lane.baseline) for lane in lanes if lane.baseline]
    return TuningRun(
        objective=objective,
        baselines=baselines,
        trials=list(found.values()),
        pruned=pruned,
        recommendation=recommend(sweeps_of(lanes), list(found), baselines[0].load.concurrency, confirm=confirm),
        repeated_baselines=repeats,
        vllm_args=flags,
    )


def _switched(entrant: Entrant, baseline: Result) -> Iterator[tuple[Lengths, Result, str | None]]:
    """Yield a result for each length of a switching launch and for its best schedule, or else its failure."""
    contender, race, sweep = entrant.contender, entrant.race, entrant.sweep
    if race is None or sweep is None:
        return

    def result_of(lengths: Lengths, **more: object) -> Result:
        return race.result.model_copy(update={"deployment": deployment_of(contender.plan(lengths)), **more})

    if sweep.survey is None:
        longest = sweep.fixed(contender.lengths[-1])
        yield from [(longest, result_of(longest), race.failure)] if race.failure else ()
        return
    for lengths in dict.fromkeys([*map(sweep.fixed, contender.lengths), sweep.survey.best]):
        pairs = zip(baseline.levels, lengths, strict=True)
        levels = [pooled(race.levels_at(off.concurrency, length), off) for off, length in pairs]
        yield lengths, result_of(lengths, levels=levels), None


def recommend(
    sweeps: Mapping[str, Sweep], trials: list[TrialKey], levels: list[int], *, confirm: bool
) -> Recommendation:
    """The recommendation refers to a trial by its index in `trials`."""

    def index_of(standing: Standing) -> int:
        return trials.index((standing.drafter or "", standing.lengths, standing.was_launched))

    def choice(standing: Standing, loads: slice = slice(None)) -> Choice:
        trial = None if standing.drafter is None else index_of(standing)
        return Choice(trial=trial, speedup=_interval(standing.overall(loads), standing.standard_error(loads)))

    def level_choice(index: int, concurrency: int) -> LevelChoice:
        load = slice(index, index + 1)
        alone = best if best in leaders(field, load) else winner(field, load)
        speedup = choice(best, load).speedup
        return LevelChoice(concurrency=concurrency, recommended_speedup=speedup, best=choice(alone, load))

    field = standings(sweeps)
    best = winner(recommendable(field, confirm=confirm))
    by_drafter = ([each for each in field if each.drafter == name] for name in sweeps)
    second = max((each for each in field if each is not best), key=Standing.overall, default=None)
    return Recommendation(
        winner=choice(best),
        runner_up=choice(second) if second else None,
        lead=_lead(best, second) if second else None,
        levels=[level_choice(index, concurrency) for index, concurrency in enumerate(levels)],
        best_by_candidate=[index_of(best if best in own else winner(own)) for own in by_drafter if own],
        runner_up_within_drift=best not in leaders(field) and second not in beyond_drift(field),
    )


def _lead(best: Standing, second: Standing) -> Estimate:
    error = math.hypot(best.lead_error(second), best.drift.error - second.drift.error)
    return _interval(best.overall() - second.overall(), error)


def _interval(log_value: float, error: float) -> Estimate:
    value, factor = math.exp(log_value), math.exp(min(Z_95 * error, 20))
    return Estimate(value=value, low=value / factor, high=value * factor, standard_error=value * error)


def _brief(result: Result) -> Result:
    """Drop the recorded answers. They are most of a result's size, and the trial's own file keeps them."""
    return Result(**{name: getattr(result, name) for name in Result.model_fields if name != "answers"})

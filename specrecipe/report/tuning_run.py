"""The saved outcome of `specrecipe tune`. Fields may be added to format 1, but none changes its meaning."""

from typing import Any, Self

from pydantic import Field, model_validator

from specrecipe.base.intervals import Estimate
from specrecipe.base.record import Record
from specrecipe.base.result import Result
from specrecipe.recipe.sections.tune import Objective

TUNING_FORMAT = 1
RUN_FILE = "run.json"


class Trial(Record):
    candidate: str
    baseline: int
    """An index into the run's baselines."""
    result: Result
    failure: str | None = None
    switched: bool = False
    """Measured on a server that switched between lengths, not in a launch of its own."""


class Repeat(Record):
    """A later launch of one of the run's baselines."""

    baseline: int
    result: Result
    speed_ratio: float
    """Its speed divided by that of the first launch, as a geometric mean over the levels."""


class Pruned(Record):
    candidate: str
    what: str
    reason: str


class Choice(Record):
    trial: int | None
    """An index into the run's trials; None is speculation off."""
    speedup: Estimate


class LevelChoice(Record):
    concurrency: int
    recommended_speedup: Estimate
    best: Choice


class Recommendation(Record):
    """Speedups are the search's estimates, from all the trials. Over several levels they are geometric means."""

    winner: Choice
    runner_up: Choice | None = None
    lead: Estimate | None = None
    """The winner's speed divided by the runner-up's."""
    levels: list[LevelChoice]
    best_by_candidate: list[int]
    """The best trial of each method and drafter."""
    runner_up_within_drift: bool = False
    """The runner-up measured faster, but drift between the launches could explain its whole gain."""


class TuningRun(Record):
    tuning_format: int = TUNING_FORMAT
    objective: Objective
    baselines: list[Result] = Field(min_length=1)
    trials: list[Trial]
    pruned: list[Pruned] = Field(default_factory=list)
    recommendation: Recommendation
    repeated_baselines: list[Repeat] = Field(default_factory=list)
    vllm_args: dict[str, Any] = Field(default_factory=dict)
    """The flags that every launch added to the recipe. A speculative winner needs them too."""

    @model_validator(mode="after")
    def _indices_point_somewhere(self) -> Self:
        advice = self.recommendation
        choices = [advice.winner, advice.runner_up, *(level.best for level in advice.levels)]
        trials = {choice.trial for choice in choices if choice and choice.trial is not None}
        baselines = {trial.baseline for trial in self.trials}
        if {*trials, *advice.best_by_candidate} - set(range(len(self.trials))) or baselines - set(
            range(len(self.baselines))
        ):
            raise ValueError("it refers to a trial or a baseline that it does not hold")
        return self

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the winner was measured only by switching, and never launched as it would be deployed."""
        index = self.recommendation.winner.trial
        return index is not None and self.trials[index].switched

    @property
    def nothing_works(self) -> bool:
        """Whether every trial failed. Switched timings do not count for a contender whose own launches all failed."""
        launched = {trial.candidate for trial in self.trials if not trial.switched}
        return all(trial.failure or (trial.switched and trial.candidate in launched) for trial in self.trials)

    def result_of(self, choice: Choice) -> Result:
        return self.baselines[0] if choice.trial is None else self.trials[choice.trial].result

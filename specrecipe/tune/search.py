"""Choose the next setting to measure. The choice depends on the trials so far and nothing else."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from specrecipe.tune.belief import Belief, believe
from specrecipe.tune.lookahead import gains_for_fixed, gains_for_schedule
from specrecipe.tune.ranking import TIE
from specrecipe.tune.sweep import Lengths, Readings, Sweep, is_schedule

WORTH_A_LAUNCH = 0.01
"""The search stops when a launch is expected to gain less speed than this, summed over the loads."""
WORTH_REFINING_A_SCHEDULE = 0.002
"""The same threshold while a schedule is still to be launched. It is lower because a schedule gets no second try."""
WORTH_A_SCHEDULE = 0.01
"""The gain over the best fixed length that a schedule must be expected to give at some load."""


@dataclass(frozen=True)
class Strategy:
    grid: bool = False
    max_launches: int = 5
    switch: bool = True
    """Whether one launch may switch between the lengths."""
    confirm: bool = True
    """Whether the best setting of that launch is then confirmed by a launch of its own."""

    @property
    def switches(self) -> bool:
        return self.switch and not self.grid and self.max_launches >= 1 + self.confirm

    def after_switching(self) -> "Strategy":
        return replace(self, max_launches=self.max_launches - 1)

    def budget(self, lengths: int, may_schedule: bool) -> int:
        """The most launches for one drafter."""
        everything = lengths + may_schedule
        return everything if self.grid else min(everything, self.max_launches)


def search(
    sweep: Sweep,
    measure: Callable[[Lengths], Readings | None],
    strategy: Strategy | None = None,
    to_beat: Callable[[], float] = lambda: 0.0,
) -> None:
    """Add trials to `sweep` until another launch is not worth its cost.

    `to_beat` gives the best mean log speedup known from other drafters.
    """
    while lengths := next_setting(sweep, strategy or Strategy(), to_beat()):
        sweep.trials[lengths] = measure(lengths)


def next_setting(sweep: Sweep, strategy: Strategy, to_beat: float = 0.0) -> Lengths | None:
    if strategy.grid:
        return _next_of_grid(sweep)
    launches_left = strategy.budget(len(sweep.lengths), sweep.may_schedule) - len(sweep.trials)
    # A schedule is the search's last launch, unless the schedule came from a switching launch.
    if launches_left <= 0 or (any(map(is_schedule, sweep.measured)) and not sweep.survey):
        return None
    if sweep.measured_fixed:
        return _most_promising(sweep, launches_left, to_beat)
    return _first_untried(sweep, _openings(sweep))


def _openings(sweep: Sweep) -> tuple[int, int]:
    """Return the first length to try, and the one most likely to start if that fails.

    A schedule is chosen from the fitted curve, so it starts with the longest length, which shows the whole acceptance
    curve. A fixed length must be measured to win, so it starts with the middle one, which has a good chance.
    """
    return sweep.lengths[-1 if sweep.may_schedule else len(sweep.lengths) // 2], sweep.lengths[0]


def _most_promising(sweep: Sweep, launches_left: int, to_beat: float) -> Lengths | None:
    schedule = None
    if sweep.may_schedule and not any(map(is_schedule, sweep.trials)):
        belief = believe(sweep, for_schedule=True)
        schedule = _schedule(sweep, belief, to_beat)
    if schedule and launches_left == 1:
        return schedule
    if schedule:
        gains = gains_for_schedule(sweep, belief, _safe_lengths(sweep), to_beat)
    else:
        gains = gains_for_fixed(sweep, believe(sweep), _safe_lengths(sweep), to_beat)
    best = max(gains, key=gains.__getitem__, default=None)
    price = WORTH_REFINING_A_SCHEDULE if schedule else WORTH_A_LAUNCH
    return sweep.fixed(best) if best and gains[best] * len(sweep.batch_sizes) > price else schedule


def _next_of_grid(sweep: Sweep) -> Lengths | None:
    if untried := _first_untried(sweep, sweep.lengths):
        return untried
    if sweep.may_schedule and sweep.measured_fixed:
        return _schedule(sweep, believe(sweep, for_schedule=True), 0.0)
    return None


def _first_untried(sweep: Sweep, lengths: Iterable[int]) -> Lengths | None:
    return next((setting for setting in map(sweep.fixed, lengths) if setting not in sweep.trials), None)


def _safe_lengths(sweep: Sweep) -> list[int]:
    """Past the longest length that worked, go only halfway to the first that failed."""
    longest, failed = max(sweep.measured_fixed), sweep.failed_fixed
    reach = sweep.lengths[-1]
    if ceiling := min((length for length in failed if length > longest), default=None):
        between = [length for length in sweep.lengths if longest <= length < ceiling]
        reach = between[len(between) // 2]
    return [length for length in sweep.lengths if length <= reach and length not in failed]


def _schedule(sweep: Sweep, belief: Belief, to_beat: float) -> Lengths | None:
    """The best length at each load, if that beats every fixed length measured."""
    # A schedule gets only one launch. So once a length has failed, it uses nothing longer than what worked.
    reach = max(sweep.measured_fixed) if sweep.failed_fixed else sweep.lengths[-1]
    options = [0, *(length for length in _safe_lengths(sweep) if length <= reach)]
    batches = np.array(sweep.batch_sizes)
    # Loads that give an engine the same batch must share a row.
    lengths = tuple(_row(belief, batches == batch, options, sweep.columns(options)) for batch in batches)
    promise = belief.mean[np.arange(len(batches)), sweep.columns(lengths)]
    fixed = belief.mean[:, sweep.columns([0, *sweep.measured_fixed])]
    gain = promise - fixed[:, fixed.mean(axis=0).argmax()]
    worthwhile = gain.max() > WORTH_A_SCHEDULE and promise.mean() > to_beat
    return lengths if worthwhile and any(lengths) and lengths not in sweep.trials else None


def _row(belief: Belief, loads: np.ndarray, options: list[int], columns: list[int]) -> int:
    """The shortest length that ties with the best at these loads."""
    means = belief.mean[loads][:, columns].sum(axis=0)
    covariance = belief.covariance[loads].sum(axis=0)[np.ix_(columns, columns)]
    best = means.argmax()
    lead_variance = covariance[best, best] + covariance.diagonal() - 2 * covariance[best]
    ties = means[best] - means <= TIE * np.sqrt(np.maximum(lead_variance, 0))
    return options[int(ties.argmax())]

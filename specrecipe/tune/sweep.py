"""What the search knows about one contender: the lengths that it may try, and what each trial measured."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from specrecipe.tune.drift import Drift
from specrecipe.tune.step_cost import Array

Lengths = tuple[int, ...]
"""A setting: the proposal length at each load, 0 for no drafts. Unequal lengths are a schedule."""
FAR_SLOWER = 0.1
"""A survey is discarded if its best setting loses this much log speed, beyond noise, in its own launch."""


@dataclass(frozen=True)
class Reading:
    """One server at one load."""

    speed: float
    """Tokens per second, or any figure in proportion to it."""
    error: float = 0.0
    """The standard error of `speed`, as a fraction of it."""
    acceptance: tuple[float, ...] = ()
    """The share of drafts accepted up to each position, unconditionally."""


Readings = tuple[Reading, ...]
"""One for each load."""


@dataclass(frozen=True)
class Survey:
    """What one launch found by switching between all the lengths."""

    lengths: tuple[int, ...]
    log_speeds: Array
    """Indexed by [load, length], as are the variances."""
    variances: Array
    best: Lengths
    position: int

    def covers(self, setting: Lengths) -> bool:
        return {*setting} <= {*self.lengths}

    def of(self, setting: Lengths) -> tuple[Array, Array]:
        """The log speed at each load, and its variance."""
        cells = np.arange(len(setting)), list(map(self.lengths.index, setting))
        return self.log_speeds[cells], self.variances[cells]

    def is_belied_by(self, readings: Readings) -> bool:
        """Whether the best setting was far slower in its own launch than it was in the survey."""
        speeds, variances = self.of(self.best)
        error = np.sqrt(variances.sum() + sum(reading.error**2 for reading in readings)) / len(readings)
        return bool((speeds - log_speeds(readings)).mean() > FAR_SLOWER + 2 * error)


@dataclass
class Sweep:
    lengths: tuple[int, ...]
    """The lengths allowed, in rising order."""
    baseline: Readings
    batch_sizes: tuple[int, ...]
    """The batch that each load gives one engine, in rising order."""
    schedules_allowed: bool = True
    trials: dict[Lengths, Readings | None] = field(default_factory=dict)
    """None marks a setting that crashed or corrupted its output."""
    survey: Survey | None = None
    positions: dict[Lengths, int] = field(default_factory=dict)
    """Each trial's number among its lane's launches. Drift is allowed for only where that is known."""
    drift: Drift = field(default_factory=Drift)

    @property
    def sound_survey(self) -> Survey | None:
        """None once the survey's best setting has failed its own launch, or was far slower there."""
        survey = self.survey
        if survey is None or survey.best not in self.trials:
            return survey
        readings = self.trials[survey.best]
        return survey if readings and not survey.is_belied_by(readings) else None

    @property
    def may_schedule(self) -> bool:
        return self.schedules_allowed and len(set(self.batch_sizes)) > 1

    def fixed(self, length: int) -> Lengths:
        return (length,) * len(self.batch_sizes)

    def columns(self, lengths: Iterable[int]) -> list[int]:
        """Return the index of each length in an array whose column 0 is speculation off."""
        return [(0, *self.lengths).index(length) for length in lengths]

    @property
    def measured(self) -> dict[Lengths, Readings]:
        return {lengths: readings for lengths, readings in self.trials.items() if readings}

    @property
    def measured_fixed(self) -> dict[int, Readings]:
        return {s[0]: readings for s, readings in self.measured.items() if not is_schedule(s)}

    @property
    def failed_fixed(self) -> list[int]:
        return [s[0] for s, readings in self.trials.items() if not readings and not is_schedule(s)]


def is_schedule(lengths: Lengths) -> bool:
    return len(set(lengths)) > 1


def log_speeds(readings: Readings) -> Array:
    return np.log([reading.speed for reading in readings])

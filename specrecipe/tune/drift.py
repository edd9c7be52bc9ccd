"""A machine that gets faster or slower from one launch to the next, as when it warms up or fills its caches."""

from dataclasses import dataclass, field

import numpy as np

USUAL_RATE = 0.02
"""The standard deviation of the change in speed with each launch, until more is seen."""
AT_MOST = 3
"""Standard deviations."""
SUDDEN_CHANGE = 0.2
"""In log speed: what a cold first launch, or a run that resumes on another day, may add at once."""


@dataclass(frozen=True)
class DriftAllowance:
    """What drift may have done to one launch's log speedup."""

    error: float = 0.0
    most_gain: float = 0.0
    is_measured: bool = True
    """Whether a baseline ran after it, too."""


@dataclass
class Drift:
    """On one server's GPUs. A position counts the launches there, from the first baseline's 0."""

    baselines: dict[int, float] = field(default_factory=lambda: {0: 0.0})
    """By rising position: the baseline's mean log speed, less that of its first launch."""

    def shift(self, position: int) -> float:
        """What the baseline would have measured in this position."""
        return float(np.interp(position, list(self.baselines), list(self.baselines.values())))

    def allowance(self, position: int, seen_rate: float = 0.0) -> DriftAllowance:
        """`seen_rate` is the change with each launch between two measurements of one speculative setting."""
        before = max(each for each in self.baselines if each <= position)
        after = min((each for each in self.baselines if each > position), default=None)
        if after is None:
            rates = (USUAL_RATE, abs(seen_rate) / 2, abs(self.baselines[before]) / max(before, 1) / 2)
            error = max(rates) * (position - before)
            return DriftAllowance(error, AT_MOST * error, is_measured=False)
        # The change may have come all at once, before or after this launch.
        slower, faster = sorted((self.baselines[before], self.baselines[after]))
        return DriftAllowance((faster - slower) / AT_MOST, faster - self.shift(position))

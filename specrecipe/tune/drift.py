"""Drift: a machine gets faster or slower from one launch to the next, as when it warms up or fills its caches."""

from dataclasses import dataclass, field

import numpy as np

USUAL_RATE = 0.02
"""The assumed standard deviation of the change in speed per launch, unless a larger change is measured."""
AT_MOST = 3
"""The largest drift that is allowed for, in standard deviations."""
SUDDEN_CHANGE = 0.2
"""The jump in log speed that a cold first launch, or a run that resumes on another day, may cause."""


@dataclass(frozen=True)
class DriftAllowance:
    """How much drift may have changed the log speedup of one launch."""

    error: float = 0.0
    most_gain: float = 0.0
    is_measured: bool = True
    """Whether a baseline also ran after the launch."""


@dataclass
class Drift:
    """The drift on one server's GPUs. A position numbers the launches there; the first baseline has position 0."""

    baselines: dict[int, float] = field(default_factory=lambda: {0: 0.0})
    """For each position of a baseline, in order: its mean log speed minus that of the first baseline."""

    def shift(self, position: int) -> float:
        """Estimate how far the baseline's log speed had drifted at this position."""
        return float(np.interp(position, list(self.baselines), list(self.baselines.values())))

    def allowance(self, position: int, seen_rate: float = 0.0) -> DriftAllowance:
        """`seen_rate` is the change per launch between two measurements of one speculative setting."""
        before = max(each for each in self.baselines if each <= position)
        after = min((each for each in self.baselines if each > position), default=None)
        if after is None:
            rates = (USUAL_RATE, abs(seen_rate) / 2, abs(self.baselines[before]) / max(before, 1) / 2)
            error = max(rates) * (position - before)
            return DriftAllowance(error, AT_MOST * error, is_measured=False)
        # The change may have come all at once, before or after this launch.
        slower, faster = sorted((self.baselines[before], self.baselines[after]))
        return DriftAllowance((faster - slower) / AT_MOST, faster - self.shift(position))

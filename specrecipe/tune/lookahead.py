"""How much better the final choice is expected to be after one more launch: the knowledge gradient."""

import functools
from statistics import NormalDist

import numpy as np

from specrecipe.tune.belief import Belief
from specrecipe.tune.step_cost import Array
from specrecipe.tune.sweep import Sweep

OUTCOMES = 64
"""The number of possible results that are simulated for each launch."""


def gains_for_fixed(sweep: Sweep, belief: Belief, allowed: list[int], to_beat: float) -> dict[int, float]:
    """Return the expected gain from measuring each untried length, when one length must serve every load.

    Only a measured length can win.
    """
    measured = [0, *sweep.measured_fixed]

    def worth(means: Array, lengths: list[int]) -> float:
        over_loads = means[..., sweep.columns(lengths)].mean(axis=-2)
        return _expected_best(over_loads.max(axis=-1), to_beat)

    now = worth(belief.mean, measured)
    return {k: worth(means, [*measured, k]) - now for k, means in _outcomes(sweep, belief, allowed).items()}


def gains_for_schedule(sweep: Sweep, belief: Belief, allowed: list[int], to_beat: float) -> dict[int, float]:
    """Return the expected gain from measuring each untried length, when a schedule will follow.

    The schedule gets a launch of its own, so it may use lengths that were not measured.
    """
    columns = sweep.columns([0, *allowed])

    def worth(means: Array) -> float:
        best_at_each_load = means[..., columns].max(axis=-1)
        return _expected_best(best_at_each_load.mean(axis=-1), to_beat)

    now = worth(belief.mean)
    return {length: worth(means) - now for length, means in _outcomes(sweep, belief, allowed).items()}


def _expected_best(log_speedups: Array, to_beat: float) -> float:
    """Average over the outcomes. In one that is worse than `to_beat`, another contender is chosen instead."""
    return float(np.maximum(log_speedups, to_beat).mean())


def _outcomes(sweep: Sweep, belief: Belief, allowed: list[int]) -> dict[int, Array]:
    """For each untried length, simulate the means that measuring it could give, indexed by [outcome, load, column]."""
    untried = [length for length in allowed if length not in sweep.measured_fixed]
    outcomes = {}
    for length, column in zip(untried, sweep.columns(untried), strict=True):
        # A reading that is one standard deviation (`spread`) above its prediction moves every mean by `shift`.
        spread = np.sqrt(belief.covariance[:, column, column] + belief.noise)
        shift = belief.covariance[:, column] / spread[:, None]
        outcomes[length] = belief.mean + _surprises(len(spread))[:, :, None] * shift
    return outcomes


@functools.cache
def _surprises(loads: int) -> Array:
    """Return standard normal values, indexed by [outcome, load].

    They are evenly spaced quantiles, in a different order for each load, so the search needs no random numbers.
    """
    quantiles = [NormalDist().inv_cdf((i + 0.5) / OUTCOMES) for i in range(OUTCOMES)]
    strides = 1 + 26 * np.arange(loads)  # Odd, so that each visits every quantile.
    return np.asarray(np.array(quantiles)[np.outer(np.arange(OUTCOMES), strides) % OUTCOMES])

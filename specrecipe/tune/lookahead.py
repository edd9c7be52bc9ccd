"""How much better the final choice is expected to be after one more launch: the knowledge gradient."""

import functools
from statistics import NormalDist

import numpy as np

from specrecipe.tune.belief import Belief
from specrecipe.tune.step_cost import Array
from specrecipe.tune.sweep import Sweep

OUTCOMES = 64


def gains_for_fixed(sweep: Sweep, belief: Belief, allowed: list[int], to_beat: float) -> dict[int, float]:
    """By untried length, when one length must serve every load and must have been measured."""
    measured = [0, *sweep.measured_fixed]

    def worth(means: Array, lengths: list[int]) -> float:
        return float(np.maximum(means[..., sweep.columns(lengths)].mean(axis=-2).max(axis=-1), to_beat).mean())

    now = worth(belief.mean, measured)
    return {k: worth(means, [*measured, k]) - now for k, means in _outcomes(sweep, belief, allowed).items()}


def gains_for_schedule(sweep: Sweep, belief: Belief, allowed: list[int], to_beat: float) -> dict[int, float]:
    """By untried length, when a schedule follows: it gets a launch of its own, so it may hold any lengths."""
    columns = sweep.columns([0, *allowed])

    def worth(means: Array) -> float:
        return float(np.maximum(means[..., columns].max(axis=-1).mean(axis=-1), to_beat).mean())

    now = worth(belief.mean)
    return {length: worth(means) - now for length, means in _outcomes(sweep, belief, allowed).items()}


def _outcomes(sweep: Sweep, belief: Belief, allowed: list[int]) -> dict[int, Array]:
    """For each untried length, the means by [outcome, load, column] that measuring it could leave."""
    untried = [length for length in allowed if length not in sweep.measured_fixed]
    outcomes = {}
    for length, column in zip(untried, sweep.columns(untried), strict=True):
        spread = np.sqrt(belief.covariance[:, column, column] + belief.noise)
        shift = belief.covariance[:, column] / spread[:, None]
        outcomes[length] = belief.mean + _surprises(len(spread))[:, :, None] * shift
    return outcomes


@functools.cache
def _surprises(loads: int) -> Array:
    """Evenly spaced normal quantiles, in an order of its own for each load."""
    quantiles = [NormalDist().inv_cdf((i + 0.5) / OUTCOMES) for i in range(OUTCOMES)]
    strides = 1 + 26 * np.arange(loads)  # Odd, so that each visits every quantile.
    return np.asarray(np.array(quantiles)[np.outer(np.arange(OUTCOMES), strides) % OUTCOMES])

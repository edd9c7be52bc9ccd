"""The ways in which the cost of a decoding step may grow with the proposal length K.

A family is a formula with a grid of values for its parameters, and each point of the grid is one shape. The scale is
fitted later, so only the shape matters. Most grids are evenly spaced on a log scale. They run from "drafts are almost
free" to "each draft costs a step or more".
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Family:
    prior: float
    """The probability of this family before anything is measured."""
    log_costs: Array
    """Indexed by [load, shared choice, own choice, length].

    A choice is one set of the family's parameters. All loads have the same shared choice, and then each load has its
    own choice of the remaining parameters.
    """


@functools.lru_cache(maxsize=32)
def families(lengths: tuple[int, ...], batch_sizes: tuple[int, ...], *, finely: bool = False) -> tuple[Family, ...]:
    """List the families of shapes.

    A straight line is assumed until the trials show a bend. `finely` gives a denser grid, for readings that are precise
    enough to locate the bend.
    """
    k, batches = np.array(lengths, dtype=float), np.array(batch_sizes, dtype=float)

    def family(prior: float, costs: Array) -> Family:
        return Family(prior, np.broadcast_to(np.log(costs), (len(batches), *costs.shape[1:])))

    return (
        family(0.85, _linear(k)),
        family(0.05, _saturating(k)),
        family(0.05, _bent(k, finely)),
        family(0.05, _roofline(k, batches)),
    )


def _linear(k: Array) -> Array:
    """The cost is 1 + slope·K, with a slope for each load."""
    slopes = np.geomspace(0.003, 3, 60)[:, None]
    return (1 + slopes * k)[None, None]


def _saturating(k: Array) -> Array:
    """The cost rises steeply and then flattens, as when further tokens mostly use experts that are already active."""
    slopes = np.geomspace(0.01, 10, 40)[:, None]
    return (1 + slopes * np.sqrt(k))[None, None]


def _bent(k: Array, finely: bool) -> Array:
    """The cost is nearly flat up to a knee and then steeper, with a knee and a slope for each load."""
    slopes, last = np.geomspace(0.02, 1, 24 if finely else 14)[:, None], max(k[-1] - 1, 1)
    knees = (np.linspace(1, last, 43) if finely else np.geomspace(1, last, 14))[:, None, None]
    drafting = np.array([0, 0.02, 0.06])[:, None, None, None]
    costs = 1 + drafting * k + slopes * np.maximum(k - knees, 0)
    return np.asarray(costs.reshape(1, len(drafting), -1, len(k)))


def _roofline(k: Array, batches: Array) -> Array:
    """The cost is flat while memory bandwidth limits the step, and then grows with the tokens verified.

    That happens at the same number of tokens (the ridge) for every load, so each load helps to locate the knees of the
    others.
    """
    tokens = batches[:, None] * (k + 1)
    ridges = np.geomspace(tokens.min(), tokens.max(), 64)[:, None, None]
    drafting = np.array([0, *np.geomspace(0.01, 0.2, 5)])[:, None, None, None]
    overheads = np.array([0, 0.2, 0.6])[:, None, None, None, None]
    costs = overheads + drafting * k + np.maximum(1, tokens / ridges)
    return np.asarray(costs.reshape(-1, len(batches), 1, len(k)).swapaxes(0, 1))

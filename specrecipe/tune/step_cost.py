"""The ways in which the cost of a decoding step may grow with the proposal length K.

Only shapes are listed, since the scale is fitted. Their grids are even on a log scale, and run from "drafts are all
but free" to "each draft costs a step or more".
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Family:
    prior: float
    log_costs: Array
    """By [load, shared choice, own choice, length]: all loads make one shared choice, and then each makes its own."""


@functools.lru_cache(maxsize=32)
def families(lengths: tuple[int, ...], batch_sizes: tuple[int, ...], *, finely: bool = False) -> tuple[Family, ...]:
    """A straight line is presumed until the trials show a bend. `finely` is for readings that can place it exactly."""
    k, batches = np.array(lengths, dtype=float), np.array(batch_sizes, dtype=float)
    shapes = ((0.85, _linear(k)), (0.05, _saturating(k)), (0.05, _bent(k, finely)), (0.05, _roofline(k, batches)))
    return tuple(Family(prior, np.broadcast_to(np.log(c), (len(batches), *c.shape[1:]))) for prior, c in shapes)


def _linear(k: Array) -> Array:
    """a + b·K, with a slope for each load."""
    slopes = np.geomspace(0.003, 3, 60)[:, None]
    return (1 + slopes * k)[None, None]


def _saturating(k: Array) -> Array:
    """Steep and then flatter, as when further tokens wake few experts that were not already awake."""
    slopes = np.geomspace(0.01, 10, 40)[:, None]
    return (1 + slopes * np.sqrt(k))[None, None]


def _bent(k: Array, finely: bool) -> Array:
    """Nearly flat up to a knee and then steeper, with a knee and a slope for each load."""
    slopes, last = np.geomspace(0.02, 1, 24 if finely else 14)[:, None], max(k[-1] - 1, 1)
    knees = (np.linspace(1, last, 43) if finely else np.geomspace(1, last, 14))[:, None, None]
    drafting = np.array([0, 0.02, 0.06])[:, None, None, None]
    costs = 1 + drafting * k + slopes * np.maximum(k - knees, 0)
    return np.asarray(costs.reshape(1, len(drafting), -1, len(k)))


def _roofline(k: Array, batches: Array) -> Array:
    """Flat while memory bounds the step, then in proportion to the tokens verified.

    The loads share the number of tokens at which that happens, so each tells of the others' knees.
    """
    tokens = batches[:, None] * (k + 1)
    ridges = np.geomspace(tokens.min(), tokens.max(), 64)[:, None, None]
    drafting = np.array([0, *np.geomspace(0.01, 0.2, 5)])[:, None, None, None]
    overheads = np.array([0, 0.2, 0.6])[:, None, None, None, None]
    costs = overheads + drafting * k + np.maximum(1, tokens / ridges)
    return np.asarray(costs.reshape(-1, len(batches), 1, len(k)).swapaxes(0, 1))

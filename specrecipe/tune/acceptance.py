"""Predict the accepted length at every proposal length, from the acceptance measured at a few lengths."""

from collections.abc import Mapping, Sequence

import numpy as np

from specrecipe.tune.step_cost import Array


def accepted_lengths(curves: Mapping[int, Sequence[float]], lengths: Sequence[int]) -> Array:
    """Truncate the longest acceptance curve at each length, then correct it to agree with the shorter curves."""
    measured = sorted(curves)
    rates = _extended(curves[measured[-1]], max(lengths[-1], measured[-1]))
    cut = 1 + np.concatenate(([0.0], np.cumsum(rates)))
    corrections = [(1 + sum(curves[length])) / cut[length] for length in measured]
    return np.asarray(cut[list(lengths)] * np.interp(lengths, measured, corrections))


def _extended(curve: Sequence[float], length: int) -> list[float]:
    """Continue a curve at the rate at which its second half fell."""
    rates = [1.0, *curve[:length]] if curve else [1.0, 0.0]
    middle = (len(rates) - 1) // 2
    decay = min(1.0, rates[-1] / rates[middle]) ** (1 / (len(rates) - 1 - middle)) if rates[middle] else 0.0
    while len(rates) <= length:
        rates.append(rates[-1] * decay)
    return rates[1:]

"""Estimate the speedup at every proposal length, from the launches of a few fixed lengths."""

from dataclasses import dataclass

import numpy as np

from specrecipe.tune.acceptance import accepted_lengths
from specrecipe.tune.curves import Curves, Observed, fit_curves
from specrecipe.tune.step_cost import Array, families
from specrecipe.tune.sweep import Reading, Readings, Sweep, log_speeds

LAUNCH_NOISE = 0.01
"""How much two launches of one setting are taken to differ, beyond the error that each reports."""


@dataclass(frozen=True)
class Belief:
    """The estimated log speedups. Column 0 is speculation off, and the sweep's lengths follow."""

    mean: Array  # loads x columns
    covariance: Array  # loads x columns x columns
    noise: Array  # for each load, the variance to expect of one more reading
    quirk: float  # how far a single length typically is from the smooth curve


def believe(sweep: Sweep, *, for_schedule: bool = False) -> Belief:
    """Fit a curve to the fixed lengths that were measured. At least one must have been.

    A length may be unusually fast or slow in its own launch (a quirk), and not be so as a row of a schedule. So
    `for_schedule` counts quirks as noise.
    """
    trials = dict(sorted(sweep.measured_fixed.items()))
    noise = _reading_variances(trials)
    curves = fit_curves(
        sweep.lengths,
        families(sweep.lengths, sweep.batch_sizes),
        _accepted_at_every_length(sweep, trials),
        _observed_speedups(sweep, trials, noise),
        quirks_last=not for_schedule,
    )
    mean, covariance = _with_speculation_off(curves, sweep.baseline)
    quirk_noise = curves.quirk**2 if for_schedule else 0.0
    return Belief(mean, covariance, noise.mean(axis=1) + quirk_noise, curves.quirk)


def variance_of(reading: Reading) -> float:
    return reading.error**2 + LAUNCH_NOISE**2


def _reading_variances(trials: dict[int, Readings]) -> Array:
    """The variance of each reading (loads x trials)."""
    by_load = zip(*trials.values(), strict=True)
    return np.array([[variance_of(reading) for reading in readings] for readings in by_load])


def _accepted_at_every_length(sweep: Sweep, trials: dict[int, Readings]) -> Array:
    """The predicted accepted length, also where it was not measured (loads x lengths)."""
    rows = []
    for load in range(len(sweep.batch_sizes)):
        acceptance = {length: readings[load].acceptance for length, readings in trials.items()}
        rows.append(accepted_lengths(acceptance, sweep.lengths))
    return np.array(rows)


def _observed_speedups(sweep: Sweep, trials: dict[int, Readings], variances: Array) -> Observed:
    """Each trial was a separate launch, so their errors are independent and the covariance is diagonal."""
    baseline = log_speeds(sweep.baseline)
    return Observed(
        columns=[sweep.lengths.index(length) for length in trials],
        log_speeds=np.array([log_speeds(readings) - baseline for readings in trials.values()]).T,
        noise=variances[:, :, None] * np.eye(len(trials)),
    )


def _with_speculation_off(curves: Curves, baseline: Readings) -> tuple[Array, Array]:
    """Add column 0 to the mean and the covariance.

    The baseline's noise goes there alone. It then affects a comparison with speculation off, but not one between two
    lengths.
    """
    mean = np.pad(curves.mean, ((0, 0), (1, 0)))
    covariance = np.pad(curves.covariance, ((0, 0), (1, 0), (1, 0)))
    covariance[:, 0, 0] = [variance_of(reading) for reading in baseline]
    return mean, covariance

"""What the launches of fixed lengths say about the speedup at every length."""

from dataclasses import dataclass

import numpy as np

from specrecipe.tune.acceptance import accepted_lengths
from specrecipe.tune.curves import Observed, fit_curves
from specrecipe.tune.step_cost import Array, families
from specrecipe.tune.sweep import Reading, Sweep, log_speeds

LAUNCH_NOISE = 0.01
"""How much two launches of one setting are taken to differ, beyond the error that each reports."""


@dataclass(frozen=True)
class Belief:
    """Log speedups by [load, column]. Column 0 is no speculation; the sweep's lengths follow."""

    mean: Array
    covariance: Array
    """Between columns. The baseline's noise is in column 0, so only differences carry it."""
    noise: Array
    """The variance to expect of one more reading, at each load."""
    quirk: float


def believe(sweep: Sweep, *, for_schedule: bool = False) -> Belief:
    """Fit the fixed lengths measured, of which there must be one.

    A fixed length's quirk need not carry over to a schedule's row, so `for_schedule` counts quirks as noise.
    """
    trials = dict(sorted(sweep.measured_fixed.items()))
    loads = range(len(sweep.batch_sizes))
    acceptance = [{length: readings[load].acceptance for length, readings in trials.items()} for load in loads]
    accepted = np.array([accepted_lengths(curves, sweep.lengths) for curves in acceptance])
    speedups = np.array([log_speeds(readings) - log_speeds(sweep.baseline) for readings in trials.values()]).T
    noise = np.array([[variance_of(readings[load]) for readings in trials.values()] for load in loads])
    seen = Observed(list(map(sweep.lengths.index, trials)), speedups, noise[:, :, None] * np.eye(len(trials)))

    shapes = families(sweep.lengths, sweep.batch_sizes)
    curves = fit_curves(sweep.lengths, shapes, accepted, seen, quirks_last=not for_schedule)

    mean, covariance = np.pad(curves.mean, ((0, 0), (1, 0))), np.pad(curves.covariance, ((0, 0), (1, 0), (1, 0)))
    covariance[:, 0, 0] = [variance_of(reading) for reading in sweep.baseline]
    return Belief(mean, covariance, noise.mean(axis=1) + for_schedule * curves.quirk**2, curves.quirk)


def variance_of(reading: Reading) -> float:
    return reading.error**2 + LAUNCH_NOISE**2

"""What the trials say about the speed at every length: a mean and a covariance for each load.

log speed = log accepted length - log step cost + scale + drift + quirk + noise

Drift is a smooth departure from the step cost's shape. A quirk belongs to one fixed length, as when a kernel
suits it. Every shape, size of drift and size of quirk is weighed by how well it explains the trials, so a clean
line is trusted over one noisy reading, and a well-measured bump over the line.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from specrecipe.tune.acceptance import accepted_lengths
from specrecipe.tune.step_cost import Array, families
from specrecipe.tune.sweep import Reading, Sweep

LAUNCH_NOISE = 0.01
"""How much two launches of one setting are taken to differ, beyond the error that each reports."""
DRIFTS = (0.002, 0.03)
QUIRKS = (0.005, 0.02, 0.06)
DRIFT_REACH = 0.7
"""Lengths drift together within about this distance in log(K + 1)."""
SCALE_VARIANCE = 100.0
"""Wide enough to say nothing."""


@dataclass(frozen=True)
class Belief:
    """Log speedups by [load, column]. Column 0 is no speculation; the sweep's lengths follow."""

    mean: Array
    covariance: Array
    """Between columns. The baseline's noise is in column 0, so only differences carry it."""
    noise: Array
    """The variance to expect of one more reading, at each load."""
    quirk: float
    """The typical size of what neither shape nor noise explains."""


@dataclass(frozen=True)
class _Fit:
    """One family of shapes at one size of drift and quirk."""

    log_evidence: float
    mean: Array
    second_moment: Array


def believe(sweep: Sweep, *, for_schedule: bool = False) -> Belief:
    """Fit the fixed lengths measured, of which there must be one.

    A fixed length's quirk need not carry over to a schedule's row, so `for_schedule` counts quirks as noise.
    """
    trials = dict(sorted(sweep.measured_fixed.items()))
    seen = [sweep.lengths.index(length) for length in trials]
    by_load = list(zip(*trials.values(), strict=True))
    gains = np.log([_accepted(dict(zip(trials, row, strict=True)), sweep) for row in by_load])
    speeds = np.log([[reading.speed for reading in row] for row in by_load])
    speeds -= np.log([[reading.speed] for reading in sweep.baseline])
    noise = np.array([[variance_of(reading) for reading in row] for row in by_load])

    fits, quirks, priors = [], [], []
    for family, drift, quirk in itertools.product(families(sweep.lengths, sweep.batch_sizes), DRIFTS, QUIRKS):
        passing, lasting = (quirk**2, 0.0) if for_schedule else (0.0, quirk**2)
        prior = SCALE_VARIANCE + _drift_covariance(sweep, drift) + lasting * np.eye(len(sweep.lengths))
        fits.append(_fit(gains[:, None, None] - family.log_costs, prior, seen, speeds, noise + passing))
        quirks.append(quirk)
        priors.append(family.prior)

    weights, _ = _normalise(np.log(priors) + [fit.log_evidence for fit in fits])
    mean, covariance = _blend(fits, weights)
    covariance[:, 0, 0] = [variance_of(reading) for reading in sweep.baseline]
    quirk = float(np.exp(weights @ np.log(quirks)))
    return Belief(mean, covariance, noise.mean(axis=1) + for_schedule * quirk**2, quirk)


def variance_of(reading: Reading) -> float:
    return reading.error**2 + LAUNCH_NOISE**2


def _accepted(readings: dict[int, Reading], sweep: Sweep) -> Array:
    return accepted_lengths({length: each.acceptance for length, each in readings.items()}, sweep.lengths)


def _drift_covariance(sweep: Sweep, size: float) -> Array:
    places = np.log1p(sweep.lengths)
    return np.asarray(size**2 * np.exp(-0.5 * ((places[:, None] - places) / DRIFT_REACH) ** 2))


def _fit(shapes: Array, prior: Array, seen: list[int], speeds: Array, noise: Array) -> _Fit:
    """Gaussian-process regression around each of `shapes`, which go by [load, shared choice, own choice, length]."""
    observed = prior[np.ix_(seen, seen)] + noise[:, :, None] * np.eye(len(seen))
    precision = np.linalg.inv(observed)
    pull = precision @ prior[seen]
    loads, lengths = len(speeds), len(prior)
    flat = shapes.reshape(loads, -1, lengths)
    residuals = speeds[:, None] - flat[..., seen]
    log_likelihoods = -0.5 * ((residuals @ precision) * residuals).sum(axis=-1)

    own, own_evidence = _normalise(log_likelihoods.reshape(shapes.shape[:3]))
    shared, evidence = _normalise(own_evidence.sum(axis=0))
    weights = (shared[:, None] * own).reshape(loads, -1, 1)
    curves = flat + residuals @ pull
    weighted = weights * curves
    return _Fit(
        log_evidence=float(evidence - 0.5 * np.linalg.slogdet(observed)[1].sum()),
        mean=weighted.sum(axis=1),
        second_moment=weighted.swapaxes(1, 2) @ curves + prior - prior[:, seen] @ pull,
    )


def _normalise(log_likelihoods: Array) -> tuple[Array, Array]:
    """Along the last axis, with an even prior: the posterior weights and the log evidence."""
    top = log_likelihoods.max(axis=-1, keepdims=True)
    odds = np.exp(log_likelihoods - top)
    return odds / odds.sum(axis=-1, keepdims=True), np.log(odds.mean(axis=-1)) + top[..., 0]


def _blend(fits: list[_Fit], weights: Array) -> tuple[Array, Array]:
    """The mixture's mean and covariance, with an empty column in front for speculation off."""
    mean = np.tensordot(weights, np.array([fit.mean for fit in fits]), 1)
    second_moment = np.tensordot(weights, np.array([fit.second_moment for fit in fits]), 1)
    covariance = second_moment - mean[:, :, None] * mean[:, None, :]
    return np.pad(mean, ((0, 0), (1, 0))), np.pad(covariance, ((0, 0), (1, 0), (1, 0)))

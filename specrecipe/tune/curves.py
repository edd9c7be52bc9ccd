"""Fit speed against proposal length, from noisy readings at some of the lengths.

log speed = log accepted length - log step cost + scale + wave + quirk + noise

A wave is a smooth departure from the step cost's shape. A quirk belongs to one length, as when a kernel suits it.
Every shape, size of wave and size of quirk is weighed by how well it explains the readings, so a clean line is
trusted over one noisy reading, and a well-measured bump over the line.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from specrecipe.tune.step_cost import Array, families

WAVES = (0.002, 0.03)
QUIRKS = (0.005, 0.02, 0.06)
WAVE_REACH = 0.7
"""Lengths depart from the shape together within about this distance in log(K + 1)."""
UNKNOWN = 100.0
"""A variance that is wide enough to say nothing."""


@dataclass(frozen=True)
class Observed:
    columns: list[int]
    """Which of the lengths were read."""
    log_speeds: Array
    """By [load, reading]."""
    noise: Array
    """Their covariance, by [load, reading, reading]."""


@dataclass(frozen=True)
class Curves:
    mean: Array
    """Log speeds by [load, length]."""
    covariance: Array
    """By [load, length, length]."""
    quirk: float
    """The typical size of what neither shape nor noise explains."""


@dataclass(frozen=True)
class _Fit:
    """One family of shapes, at one size of wave and quirk."""

    log_evidence: float
    mean: Array
    second_moment: Array


def fit_curves(
    lengths: tuple[int, ...], batch_sizes: tuple[int, ...], accepted: Array, seen: Observed, *, quirks_last: bool = True
) -> Curves:
    """`accepted` goes by [load, length]. A quirk that does not last counts as noise."""
    fits, quirks, priors = [], [], []
    for family, wave, quirk in itertools.product(families(lengths, batch_sizes), WAVES, QUIRKS):
        lasting, passing = (quirk, 0.0) if quirks_last else (0.0, quirk)
        shapes = np.log(accepted)[:, None, None] - family.log_costs
        fits.append(_regress(shapes, _departures(lengths, wave, lasting), seen, passing))
        quirks.append(quirk)
        priors.append(family.prior)
    weights, _ = _normalise(np.log(priors) + [fit.log_evidence for fit in fits])
    mean = np.tensordot(weights, np.array([fit.mean for fit in fits]), 1)
    second_moment = np.tensordot(weights, np.array([fit.second_moment for fit in fits]), 1)
    return Curves(mean, second_moment - mean[:, :, None] * mean[:, None, :], float(np.exp(weights @ np.log(quirks))))


def _departures(lengths: tuple[int, ...], wave: float, quirk: float) -> Array:
    """How log speeds may depart from a shape, as a covariance. A step without drafts follows no shape."""
    places = np.log1p(lengths)
    smooth = wave**2 * np.exp(-0.5 * ((places[:, None] - places) / WAVE_REACH) ** 2)
    return np.asarray(UNKNOWN + smooth + np.diag([quirk**2 if length else UNKNOWN for length in lengths]))


def _regress(shapes: Array, prior: Array, seen: Observed, more_noise: float) -> _Fit:
    """Gaussian-process regression around each of `shapes`, which go by [load, shared choice, own choice, length]."""
    columns = seen.columns
    covariance = prior[np.ix_(columns, columns)] + seen.noise + more_noise**2 * np.eye(len(columns))
    precision = np.linalg.inv(covariance)
    pull = precision @ prior[columns]
    loads = len(shapes)
    flat = shapes.reshape(loads, -1, len(prior))
    residuals = seen.log_speeds[:, None] - flat[..., columns]
    log_likelihoods = -0.5 * ((residuals @ precision) * residuals).sum(axis=-1)

    own, own_evidence = _normalise(log_likelihoods.reshape(shapes.shape[:3]))
    shared, evidence = _normalise(own_evidence.sum(axis=0))
    weights = (shared[:, None] * own).reshape(loads, -1, 1)
    curves = flat + residuals @ pull
    weighted = weights * curves
    return _Fit(
        log_evidence=float(evidence - 0.5 * np.linalg.slogdet(covariance)[1].sum()),
        mean=weighted.sum(axis=1),
        second_moment=weighted.swapaxes(1, 2) @ curves + prior - prior[:, columns] @ pull,
    )


def _normalise(log_likelihoods: Array) -> tuple[Array, Array]:
    """Along the last axis, with an even prior: the posterior weights and the log evidence."""
    top = log_likelihoods.max(axis=-1, keepdims=True)
    odds = np.exp(log_likelihoods - top)
    return odds / odds.sum(axis=-1, keepdims=True), np.log(odds.mean(axis=-1)) + top[..., 0]

"""Fit speed against proposal length, from noisy readings at some of the lengths.

log speed = log accepted length - log step cost + scale + wave + quirk + noise

The step cost has one of the shapes in step_cost.py. A wave is a smooth departure from that shape, shared by nearby
lengths. A quirk is a departure at a single length, as when a kernel suits it. Every shape, size of wave and size of
quirk is weighted by how well it explains the readings. So the fit ignores one noisy reading that is off a clean line,
but follows a bump that was measured precisely.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specrecipe.tune.step_cost import Array, Family

WAVES = (0.002, 0.03)
QUIRKS = (0.005, 0.02, 0.06)
WAVE_REACH = 0.7
"""The width of a wave: lengths within about this distance in log(K + 1) depart from the shape together."""
UNKNOWN = 100.0
"""A variance so large that it assumes nothing about the value."""
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Observed:
    columns: list[int]
    """The indices of the lengths that were measured."""
    log_speeds: Array
    """Indexed by [load, reading]."""
    noise: Array
    """The covariance of the readings, indexed by [load, reading, reading]."""


@dataclass(frozen=True)
class Curves:
    mean: Array
    """The log speeds, indexed by [load, length]."""
    covariance: Array
    """Indexed by [load, length, length]."""
    quirk: float
    """The typical size of what neither shape nor noise explains."""


def fit_curves(
    lengths: tuple[int, ...], shapes: Sequence[Family], accepted: Array, seen: Observed, *, quirks_last: bool = True
) -> Curves:
    """Fit every combination of family, wave and quirk, and average the fits by how probable each is.

    `accepted` is the accepted length, indexed by [load, length]. With `quirks_last`, a quirk is a lasting property of
    its length. Otherwise it counts as noise.
    """
    measured = np.zeros(accepted.shape)
    measured[:, seen.columns] = seen.log_speeds
    fits, quirks, log_odds = [], [], []
    for family in shapes:
        residuals = (measured - np.log(accepted))[:, None, None] + family.log_costs
        for wave, quirk in itertools.product(WAVES, QUIRKS):
            lasting_quirk, extra_noise = (quirk, 0.0) if quirks_last else (0.0, quirk)
            fit = _Regression(residuals, _departures(lengths, wave, lasting_quirk), seen, extra_noise)
            fits.append(fit)
            quirks.append(quirk)
            log_odds.append(np.log(family.prior) + fit.log_evidence)
    weights, _ = _normalise(np.array(log_odds))
    correction, covariance = _mixture(fits, weights, measured.shape)
    return Curves(measured + correction, covariance, quirk=float(np.exp(weights @ np.log(quirks))))


def _mixture(fits: "list[_Regression]", weights: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the mean and covariance of the weighted fits. `shape` is (loads, lengths)."""
    mean, second_moment = np.zeros(shape), np.zeros((*shape, shape[-1]))
    for weight, fit in zip(weights, fits, strict=True):
        if weight > _NEGLIGIBLE:
            first, second = fit.moments()
            mean += weight * first
            second_moment += weight * second
    return mean, second_moment - mean[:, :, None] * mean[:, None, :]


def _departures(lengths: tuple[int, ...], wave: float, quirk: float) -> Array:
    """Return the covariance of the departures from a shape. Length 0 has no drafts, so it follows no shape."""
    places = np.log1p(lengths)
    smooth = wave**2 * np.exp(-0.5 * ((places[:, None] - places) / WAVE_REACH) ** 2)
    return np.asarray(UNKNOWN + smooth + np.diag([quirk**2 if length else UNKNOWN for length in lengths]))


class _Regression:
    """Gaussian-process regression around every shape of one family, at one size of wave and quirk."""

    def __init__(self, residuals: Array, prior: Array, seen: Observed, more_noise: float) -> None:
        """`residuals` are the readings minus the shapes, indexed by [load, shared choice, own choice, length]."""
        loads, columns = len(residuals), np.array(seen.columns)
        covariance = prior[np.ix_(columns, columns)] + seen.noise + more_noise**2 * np.eye(len(columns))
        # A length that was not measured has zero precision, so its residual is ignored.
        self._precision = np.zeros((loads, *prior.shape))
        self._precision[:, columns[:, None], columns] = np.linalg.inv(covariance)
        self._prior, self._residuals = prior, residuals.reshape(loads, -1, len(prior))
        log_likelihoods = -0.5 * np.einsum("lsk,lsk->ls", self._residuals @ self._precision, self._residuals)
        # Each load weighs its own choices. The evidence of all loads together then weighs the shared choices.
        own, own_evidence = _normalise(log_likelihoods.reshape(residuals.shape[:3]))
        shared, evidence = _normalise(own_evidence.sum(axis=0))
        self._weights = (shared[:, None] * own).reshape(loads, 1, -1)
        self.log_evidence = float(evidence - 0.5 * np.linalg.slogdet(covariance)[1].sum())

    def moments(self) -> tuple[Array, Array]:
        """Return the first and second moments of the true log speeds minus the readings."""
        residuals, prior = self._residuals, self._prior
        # `gain` predicts the departure at every length from the residuals at the measured lengths.
        gain = self._precision @ prior
        correction = gain - np.eye(len(prior))
        spread = (residuals.swapaxes(1, 2) * self._weights) @ residuals
        mean = (self._weights @ residuals @ correction)[:, 0]
        return mean, correction.swapaxes(1, 2) @ spread @ correction + prior - prior @ gain


def _normalise(log_likelihoods: Array) -> tuple[Array, Array]:
    """Return the posterior weights and the log evidence along the last axis, with a uniform prior."""
    top = log_likelihoods.max(axis=-1, keepdims=True)
    odds = np.exp(log_likelihoods - top)
    return odds / odds.sum(axis=-1, keepdims=True), np.log(odds.mean(axis=-1)) + top[..., 0]

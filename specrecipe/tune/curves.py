"""Fit speed against proposal length, from noisy readings at some of the lengths.

log speed = log accepted length - log step cost + scale + wave + quirk + noise

A wave is a smooth departure from the step cost's shape. A quirk belongs to one length, as when a kernel suits it.
Every shape, size of wave and size of quirk is weighed by how well it explains the readings, so a clean line is
trusted over one noisy reading, and a well-measured bump over the line.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specrecipe.tune.step_cost import Array, Family

WAVES = (0.002, 0.03)
QUIRKS = (0.005, 0.02, 0.06)
WAVE_REACH = 0.7
"""Lengths depart from the shape together within about this distance in log(K + 1)."""
UNKNOWN = 100.0
"""A variance that is wide enough to say nothing."""
_NEGLIGIBLE = 1e-9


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


def fit_curves(
    lengths: tuple[int, ...], shapes: Sequence[Family], accepted: Array, seen: Observed, *, quirks_last: bool = True
) -> Curves:
    """`accepted` goes by [load, length]. A quirk that does not last counts as noise."""
    read = np.zeros(accepted.shape)
    read[:, seen.columns] = seen.log_speeds
    fits, quirks, odds = [], [], []
    for family in shapes:
        residuals = (read - np.log(accepted))[:, None, None] + family.log_costs
        for wave, quirk in itertools.product(WAVES, QUIRKS):
            lasting, passing = (quirk, 0.0) if quirks_last else (0.0, quirk)
            fits.append(_Regression(residuals, _departures(lengths, wave, lasting), seen, passing))
            quirks.append(quirk)
            odds.append(np.log(family.prior) + fits[-1].log_evidence)
    weights, _ = _normalise(np.array(odds))
    mean, second_moment = np.zeros(read.shape), np.zeros((*read.shape, len(lengths)))
    for weight, fit in zip(weights, fits, strict=True):
        if weight > _NEGLIGIBLE:
            first, second = fit.moments()
            mean, second_moment = mean + weight * first, second_moment + weight * second
    covariance = second_moment - mean[:, :, None] * mean[:, None, :]
    return Curves(read + mean, covariance, float(np.exp(weights @ np.log(quirks))))


def _departures(lengths: tuple[int, ...], wave: float, quirk: float) -> Array:
    """How log speeds may depart from a shape, as a covariance. A step without drafts follows no shape."""
    places = np.log1p(lengths)
    smooth = wave**2 * np.exp(-0.5 * ((places[:, None] - places) / WAVE_REACH) ** 2)
    return np.asarray(UNKNOWN + smooth + np.diag([quirk**2 if length else UNKNOWN for length in lengths]))


class _Regression:
    """Gaussian-process regression around every shape of one family, at one size of wave and quirk."""

    def __init__(self, residuals: Array, prior: Array, seen: Observed, more_noise: float) -> None:
        """`residuals` are the readings less the shapes, by [load, shared choice, own choice, length]."""
        loads, columns = len(residuals), np.array(seen.columns)
        covariance = prior[np.ix_(columns, columns)] + seen.noise + more_noise**2 * np.eye(len(columns))
        # A length that was not read has no precision, so its residual counts for nothing.
        self._precision = np.zeros((loads, *prior.shape))
        self._precision[:, columns[:, None], columns] = np.linalg.inv(covariance)
        self._prior, self._residuals = prior, residuals.reshape(loads, -1, len(prior))
        log_likelihoods = -0.5 * np.einsum("lsk,lsk->ls", self._residuals @ self._precision, self._residuals)
        own, own_evidence = _normalise(log_likelihoods.reshape(residuals.shape[:3]))
        shared, evidence = _normalise(own_evidence.sum(axis=0))
        self._weights = (shared[:, None] * own).reshape(loads, 1, -1)
        self.log_evidence = float(evidence - 0.5 * np.linalg.slogdet(covariance)[1].sum())

    def moments(self) -> tuple[Array, Array]:
        """The first and the second, of the true log speeds less the readings."""
        residuals, prior = self._residuals, self._prior
        pull = self._precision @ prior
        correction = pull - np.eye(len(prior))
        spread = (residuals.swapaxes(1, 2) * self._weights) @ residuals
        mean = (self._weights @ residuals @ correction)[:, 0]
        return mean, correction.swapaxes(1, 2) @ spread @ correction + prior - prior @ pull


def _normalise(log_likelihoods: Array) -> tuple[Array, Array]:
    """Along the last axis, with an even prior: the posterior weights and the log evidence."""
    top = log_likelihoods.max(axis=-1, keepdims=True)
    odds = np.exp(log_likelihoods - top)
    return odds / odds.sum(axis=-1, keepdims=True), np.log(odds.mean(axis=-1)) + top[..., 0]

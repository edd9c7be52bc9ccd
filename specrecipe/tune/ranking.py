"""Rank the settings that were measured, allowing for noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from specrecipe.tune.belief import believe, variance_of
from specrecipe.tune.drift import DriftAllowance
from specrecipe.tune.step_cost import Array
from specrecipe.tune.sweep import Lengths, Readings, Survey, Sweep, is_schedule, log_speeds

Z_95 = 1.96
TIE = 0.43
"""A lead under this many standard errors is a tie, because the odds that it is real are under two to one."""
NEGLIGIBLE = 0.005
"""A lead in speed that is a tie however certain it is."""
MISFIT = 0.03
"""How far a setting's log speed is assumed to be from what other launches predict, unless it measures further off."""


@dataclass(frozen=True, eq=False)
class Standing:
    """A measured setting's log speedup at each load. No drafter means speculation off."""

    drafter: str | None
    lengths: Lengths
    mean: Array
    errors: Array
    """Each load's error as a sum of independent unit errors, which a sweep's settings share."""
    quirk: float = 0.0
    drift: DriftAllowance = field(default_factory=DriftAllowance)
    was_launched: bool = True
    """False for a setting that was measured only on a switching server."""

    def overall(self, loads: slice = slice(None)) -> float:
        return float(self.mean[loads].mean())

    def standard_error(self, loads: slice = slice(None)) -> float:
        """The error to show the user. It is cautious: the loads may err together, and a quirk may not recur."""
        variances = (self.errors[loads] ** 2).sum(axis=1) + 2 * self.quirk**2 + self.drift.error**2
        return float(np.sqrt(variances).mean())

    def lead_error(self, other: "Standing", loads: slice = slice(None)) -> float:
        """The standard error of the difference from `other`."""
        if self.drafter == other.drafter:
            return _standard_error(self.errors[loads] - other.errors[loads])
        return float(np.hypot(_standard_error(self.errors[loads]), _standard_error(other.errors[loads])))


def standings(sweeps: Mapping[str, Sweep]) -> list[Standing]:
    """List speculation off and every setting that ran without a fault.

    Of the settings that were measured only on a switching server, just the best is listed.
    """
    loads = len(next(iter(sweeps.values())).batch_sizes)
    found = [Standing(None, (0,) * loads, np.zeros(loads), np.zeros((loads, 1)))]
    for drafter, sweep in sweeps.items():
        if survey := sweep.sound_survey:
            found += _surveyed(drafter, _without_drift(sweep), survey)
        elif sweep.measured_fixed:
            found += _searched(drafter, _without_drift(sweep))
        elif sweep.survey and sweep.survey.best in sweep.measured:
            found += _surveyed(drafter, _without_drift(sweep), sweep.survey)
    return found


def leaders(among: Sequence[Standing], loads: slice = slice(None)) -> list[Standing]:
    """The fastest setting and those that tie with it, over some loads or all of them equally."""
    fastest = max(among, key=lambda each: each.overall(loads))
    leads = ((each, fastest.overall(loads) - each.overall(loads)) for each in among)
    return [each for each, lead in leads if lead <= max(NEGLIGIBLE, TIE * fastest.lead_error(each, loads))]


def winner(among: Sequence[Standing], loads: slice = slice(None)) -> Standing:
    """Pick the simplest leader: off first, then fixed lengths from short to long, then schedules."""

    def complexity(each: Standing) -> tuple[bool, int, float]:
        return is_schedule(each.lengths), max(each.lengths[loads]), -each.overall(loads)

    return min(leaders(among, loads), key=complexity)


def _without_drift(sweep: Sweep) -> Sweep:
    """Correct the readings as if every trial had run at the time of the first baseline."""

    def corrected(lengths: Lengths, readings: Readings) -> Readings:
        factor = np.exp(-sweep.drift.shift(sweep.positions.get(lengths, 0)))
        return tuple(replace(reading, speed=reading.speed * factor) for reading in readings)

    return replace(sweep, trials={lengths: corrected(lengths, each) for lengths, each in sweep.measured.items()})


def _surveyed(drafter: str, sweep: Sweep, survey: Survey) -> list[Standing]:
    launched = {lengths: readings for lengths, readings in sweep.measured.items() if survey.covers(lengths)}
    settings = list(dict.fromkeys([survey.best, *launched]))
    baseline = log_speeds(sweep.baseline)
    found = []
    for number, lengths in enumerate(settings):
        speeds, variances = survey.of(lengths)
        speeds = speeds - sweep.drift.shift(survey.position)
        # All settings share the baseline's error. Each also has one error from the survey and one from its launch.
        errors, slot = np.zeros((len(speeds), 1 + 2 * len(settings))), 1 + 2 * number
        errors[:, slot] = np.sqrt(np.maximum(variances, 0))
        mean, position, seen_rate = speeds - baseline, survey.position, 0.0
        if readings := launched.get(lengths):
            mean, errors = _with_own_reading(mean, errors, sweep, readings, slot + 1)
            position = sweep.positions.get(lengths, position)
            seen_rate = (log_speeds(readings) - speeds).mean() / max(abs(position - survey.position), 1)
        else:
            errors[:, slot + 1] = MISFIT
        errors[:, 0] = np.sqrt([variance_of(reading) for reading in sweep.baseline])
        drift = sweep.drift.allowance(max(position, survey.position), seen_rate)
        found.append(Standing(drafter, lengths, mean, errors, drift=drift, was_launched=lengths in launched))
    return found


def _searched(drafter: str, sweep: Sweep) -> list[Standing]:
    belief = believe(sweep)
    # Each speedup is blended with the fit, and so carries the drift of every launch up to the last.
    drift = (
        sweep.drift.allowance(max(sweep.positions[each] for each in sweep.measured))
        if sweep.positions
        else DriftAllowance()
    )
    spread, directions = np.linalg.eigh(belief.covariance)
    unit_errors = directions * np.sqrt(np.maximum(spread, 0))[:, None, :]
    # One more independent error for each trial: a schedule's own reading needs it.
    unit_errors = np.pad(unit_errors, ((0, 0), (0, 0), (0, len(sweep.measured))))
    loads = np.arange(len(sweep.batch_sizes))
    found = []
    for trial, (lengths, readings) in enumerate(sweep.measured.items(), start=1):
        columns = sweep.columns(lengths)
        mean, errors = belief.mean[loads, columns], unit_errors[loads, columns]
        if is_schedule(lengths):
            mean, errors = _with_own_reading(mean, errors, sweep, readings, -trial)
        found.append(Standing(drafter, lengths, mean, errors - unit_errors[:, 0], belief.quirk, drift))
    return found


def _with_own_reading(mean: Array, errors: Array, sweep: Sweep, readings: Readings, slot: int) -> tuple[Array, Array]:
    """Move a setting from what other launches predict towards what it measured.

    The two can differ for good: vLLM still runs the drafter in a row of length 0, and a switching server is not quite
    the one that is deployed.
    """
    surprise = log_speeds(readings) - log_speeds(sweep.baseline) - mean
    noise = np.array([variance_of(reading) for reading in readings])
    predicted = (errors**2).sum(axis=1)
    misfit = np.maximum(MISFIT**2, surprise**2 - predicted - noise)
    trust = (predicted + misfit) / (predicted + misfit + noise)
    errors = errors * (1 - trust)[:, None]
    errors[:, slot] = np.sqrt(trust**2 * noise + (1 - trust) ** 2 * misfit)
    return mean + trust * surprise, errors


def _standard_error(errors: Array) -> float:
    """Of the mean over loads, whose errors are taken to be independent."""
    return float(np.sqrt((errors**2).sum()) / len(errors))

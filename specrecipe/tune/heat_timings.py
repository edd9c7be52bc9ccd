"""Turn the timings of a switching launch into a curve of speed against length at each load.

A heat times several lengths one after another, at one load and on the same prompts. Each heat gets its own offset,
which absorbs how hard its prompts were and how fast the machine was at the time. So only the differences within a heat
say which length is faster.
"""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from specrecipe.tune.acceptance import accepted_lengths
from specrecipe.tune.belief import LAUNCH_NOISE
from specrecipe.tune.curves import Curves, Observed, fit_curves
from specrecipe.tune.step_cost import Array, families
from specrecipe.tune.sweep import Readings, log_speeds
from specrecipe.verify.switching.heats import Heat

LEAST_NOISE = 0.02
"""The least noise that is assumed for a full round of requests, until lengths have been timed twice."""
PRESUMPTION = 3
"""The weight of the assumed noise, as a number of repeated timings."""
UNSTEADY = 0.1
"""How far the log speed may be from that of a full round, in a heat too short to keep the load steady."""


@dataclass(frozen=True)
class Timing:
    heat: Heat
    readings: Readings
    """One reading for each length of the heat."""


@dataclass(frozen=True)
class Course:
    """One load of the smoke test. `full_round` is the number of requests in a round at that load."""

    concurrency: int
    batch_size: int
    full_round: int

    @property
    def steady_round(self) -> int:
        """The fewest requests that time like a full round: two for each stream, unless a full round has fewer."""
        return min(self.full_round, max(2 * self.concurrency, 4))


def curves_of(timings: list[Timing], lengths: tuple[int, ...], courses: tuple[Course, ...]) -> Curves:
    """Every length must have been timed at every load."""
    loads = [_LoadTimings(timings, lengths, course) for course in courses]
    squares, repeats = np.sum([load.disagreement() for load in loads], axis=0)
    noise_factor = (squares + PRESUMPTION) / (repeats + PRESUMPTION)
    speeds, noise = zip(*(load.estimate(noise_factor) for load in loads), strict=True)
    seen = Observed(list(range(len(lengths))), np.array(speeds), np.array(noise))
    accepted = np.array([accepted_lengths({lengths[-1]: load.acceptance()}, lengths) for load in loads])
    shapes = families(lengths, tuple(course.batch_size for course in courses), finely=True)
    return fit_curves(lengths, shapes, accepted, seen)


class _LoadTimings:
    def __init__(self, timings: list[Timing], lengths: tuple[int, ...], course: Course) -> None:
        self._course, self._lengths = course, lengths
        self._timings = [each for each in timings if each.heat.concurrency == course.concurrency]
        reported = [reading.error**2 * each.heat.requests for each in self._timings for reading in each.readings]
        self._variance_of_a_request = max(float(np.mean(reported)), LEAST_NOISE**2 * course.full_round)

    def disagreement(self) -> tuple[float, int]:
        """How far the heats disagree: the sum of squares in units of the assumed noise, and its degrees of freedom."""
        precision, weighted, squares = self._normal_equations(1.0, free_offsets=True)
        fitted, _, rank, _ = np.linalg.lstsq(precision, weighted, rcond=1e-9)
        differences = sum(len(each.readings) - 1 for each in self._timings)
        return max(squares - float(weighted @ fitted), 0.0), differences - int(rank)

    def estimate(self, noise_factor: float) -> tuple[Array, Array]:
        """The log speed at each length, and their covariance."""
        precision, weighted, _ = self._normal_equations(noise_factor, free_offsets=False)
        covariance = np.linalg.inv(precision)
        return covariance @ weighted, np.asarray(covariance, dtype=float)

    def acceptance(self) -> list[float]:
        """The acceptance at each draft position, averaged over all the lengths that reach it."""
        curves = [(reading.acceptance, each.heat.requests) for each in self._timings for reading in each.readings]
        rates = np.array(list(zip_longest(*(curve for curve, _ in curves), fillvalue=np.nan)))
        weights = np.array([requests for _, requests in curves]) * ~np.isnan(rates)
        return list(np.nansum(rates * weights, axis=1) / weights.sum(axis=1))

    def _normal_equations(self, noise_factor: float, *, free_offsets: bool) -> tuple[Array, Array, float]:
        """The normal equations of weighted least squares, with each heat's offset integrated out."""
        count = len(self._lengths)
        precision, weighted, squares = np.zeros((count, count)), np.zeros(count), 0.0
        for each in self._timings:
            heat, speeds = each.heat, log_speeds(each.readings)
            presumed = self._variance_of_a_request / heat.requests
            noise = noise_factor * presumed
            offset = presumed + LAUNCH_NOISE**2 + (heat.requests < self._course.steady_round) * UNSTEADY**2
            shared = 1 / (len(speeds) + (0 if free_offsets else noise / offset))
            within = (np.eye(len(speeds)) - shared) / noise
            columns = list(map(self._lengths.index, heat.lengths))
            precision[np.ix_(columns, columns)] += within
            weighted[columns] += within @ speeds
            squares += float(speeds @ within @ speeds)
        return precision, weighted, squares

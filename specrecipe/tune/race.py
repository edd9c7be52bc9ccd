"""Choose what a switching server times next, and finally its best setting. Both depend on the timings alone.

A switching server changes its proposal length while it runs. The race between the lengths is run in passes. Each pass
is a list of heats, and a heat times several lengths at one load on the same prompts.
"""

import math
import random
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from specrecipe.tune.curves import Curves
from specrecipe.tune.heat_timings import Course, Timing, curves_of
from specrecipe.tune.search import WORTH_A_SCHEDULE
from specrecipe.tune.step_cost import Array
from specrecipe.tune.sweep import Lengths, Survey
from specrecipe.verify.switching.heats import Heat

ROUNDS = 7.5
"""The budget of requests, in full rounds at every load."""
OPENING_ROUNDS, DEAREST_OPENING = 2.0, 5.0
"""The rounds that the first pass uses at each load, and the most that it may use to keep the load steady."""
PASS_ROUNDS = 0.8
"""The rounds that each later pass uses."""
TIED = 0.001
"""A lead in speed up to this size is a tie, and the shorter length wins."""
WORTH_A_PASS = 0.0001
"""A load needs no further pass once the other lengths are expected to gain less speed than this."""
CONTENDING, MOST_CONTENDERS = 0.1, 5
"""A length is timed again if its expected gain is at least this share of the largest expected gain."""


@dataclass
class Race:
    lengths: tuple[int, ...]
    """In rising order, from 0 if a schedule is allowed."""
    courses: tuple[Course, ...]
    timings: list[Timing] = field(default_factory=list)

    def next_heats(self) -> list[Heat]:
        """Return the heats of the next pass, or none once the best lengths are clear or the budget is spent."""
        if not self.timings:
            return list(map(self._opening, self.courses))
        left = self._budget() - sum(_requests(each.heat) for each in self.timings)
        curves = self._curves()
        doubts = [(loads, *self._contenders(curves, loads)) for loads in self._groups()]
        doubts = sorted((doubt for doubt in doubts if doubt[1] > WORTH_A_PASS), key=lambda doubt: -doubt[1])
        per_weight = min(left, PASS_ROUNDS * self._round()) / (sum(math.sqrt(doubt[1]) for doubt in doubts) or 1)
        heats: list[Heat] = []
        for loads, promise, contenders in doubts:
            more = self._rematch([self.courses[load] for load in loads], contenders, per_weight * math.sqrt(promise))
            if sum(map(_requests, [*heats, *more])) <= left:
                heats += more
        return heats

    def survey(self, position: int) -> Survey:
        curves = self._curves()
        variances = np.diagonal(curves.covariance, axis1=1, axis2=2)
        return Survey(self.lengths, curves.mean, variances, self._best(curves), position)

    def _curves(self) -> Curves:
        return curves_of(self.timings, self.lengths, self.courses)

    def _round(self) -> int:
        return sum(course.full_round for course in self.courses)

    def _budget(self) -> float:
        """The requests to spend. Even if the first pass takes most of them, the best lengths are timed again."""
        opening = sum(_requests(self._opening(course)) for course in self.courses)
        return max(min(ROUNDS, 1.5 * len(self.lengths)) * self._round(), opening + 2 * self._round())

    def _opening(self, course: Course) -> Heat:
        """Time every length, in a shuffled order, so that drift looks like noise and not like a trend."""
        count = len(self.lengths)
        is_affordable = course.steady_round * count <= DEAREST_OPENING * course.full_round
        fewest = course.steady_round if is_affordable else max(course.concurrency, 2)
        requests = max(fewest, int(OPENING_ROUNDS * course.full_round / count))
        order = random.Random(course.concurrency).sample(self.lengths, count)
        return Heat(concurrency=course.concurrency, lengths=tuple(order), requests=requests)

    def _rematch(self, courses: list[Course], contenders: list[int], requests: float) -> list[Heat]:
        """Time the best lengths again: forwards and then backwards if the budget allows, which cancels steady drift."""
        affordable = int(requests / sum(course.steady_round for course in courses))
        order = tuple(contenders[: max(affordable, 2)])
        orders = [order, order[::-1]] if affordable >= 2 * len(order) else [order]
        share = requests / (len(orders) * len(order) * sum(course.full_round for course in courses))
        heats = []
        for course in courses:
            earlier = [each.heat.requests for each in self.timings if each.heat.concurrency == course.concurrency]
            size = min(max(course.steady_round, int(share * course.full_round)), course.full_round)
            heats += [
                Heat(
                    concurrency=course.concurrency,
                    lengths=lengths[:: -1 if len(earlier) % 2 else 1],
                    requests=size,
                    first_prompt=(sum(earlier) + number * size) % course.full_round,
                )
                for number, lengths in enumerate(orders)
            ]
        return heats

    def _groups(self) -> list[list[int]]:
        """Group the loads that must share a length: those of one batch size, or all if there is no schedule."""
        batches = [course.batch_size if 0 in self.lengths else 0 for course in self.courses]
        return [[load for load, each in enumerate(batches) if each == batch] for batch in dict.fromkeys(batches)]

    def _contenders(self, curves: Curves, loads: list[int]) -> tuple[float, list[int]]:
        """Return the gain expected from the other lengths over the leader, and the lengths to time again.

        Those are the leader and its most promising rivals.
        """
        means, covariance = curves.mean[loads].mean(axis=0), curves.covariance[loads].sum(axis=0) / len(loads) ** 2
        leader = int(means.argmax())
        variances = covariance[leader, leader] + covariance.diagonal() - 2 * covariance[leader]
        promises = [_expected_gain(*pair) for pair in zip(means - means[leader], variances, strict=True)]
        promises[leader] = 0.0
        rivals = sorted((i for i in range(len(means)) if i != leader), key=lambda i: -promises[i])
        rivals = [i for i in rivals if promises[i] >= CONTENDING * max(promises)]
        return sum(promises), [self.lengths[i] for i in [leader, *rivals][:MOST_CONTENDERS]]

    def _best(self, curves: Curves) -> Lengths:
        """Return the best setting. It is a schedule only if that clearly beats the best fixed length at some load."""
        loads, first_drafting = list(range(len(self.courses))), int(0 in self.lengths)
        fixed = first_drafting + _shortest_best(curves.mean[:, first_drafting:])
        best = {load: _shortest_best(curves.mean[group]) for group in self._groups() for load in group}
        rows = [best[load] for load in loads]
        gain = (curves.mean[loads, rows] - curves.mean[:, fixed]).max()
        schedule = tuple(self.lengths[row] for row in rows)
        return schedule if gain > WORTH_A_SCHEDULE and any(schedule) else (self.lengths[fixed],) * len(loads)


def _requests(heat: Heat) -> int:
    return heat.requests * len(heat.lengths)


def _shortest_best(log_speeds: Array) -> int:
    """Return the column of the shortest length that ties with the best, on average over these loads."""
    means = log_speeds.mean(axis=0)
    return int((means >= means.max() - TIED).argmax())


def _expected_gain(lead: float, variance: float) -> float:
    """The mean of max(0, x), where x is normal."""
    error, normal = math.sqrt(max(variance, 1e-12)), NormalDist()
    return lead * normal.cdf(lead / error) + error * normal.pdf(lead / error)

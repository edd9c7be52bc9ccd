"""Whether another proposal length would be faster, from one curve of acceptance and published step costs.

A step at length K is taken to cost 1 + slope × K. One server's counters cannot give its slope, so a shorter length is
advised only if it wins even where drafts are among the cheapest known.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import linear_regression, median, quantiles

from specrecipe.base.methods import Method, method_named
from specrecipe.facts.published import DATASETS, LENGTH_TOLERANCE, PublishedPair

_WORTH_A_TRIAL = 0.05


@dataclass(frozen=True)
class Slopes:
    cheap: float
    """A low slope: 19 in 20 published sweeps are steeper."""
    typical: float

    @classmethod
    def published(cls, pairs: Sequence[PublishedPair], method: Method | None) -> "Slopes":
        """Return the slopes for a method. If the study did not measure it, use the values that give the least advice.

        The slope of a drafter that drafts in blocks is nearly all verification, which every method pays for.
        """
        in_blocks, one_by_one = (
            cls._of(pair for pair in pairs if method_named(pair.method).in_blocks is kind) for kind in (True, False)
        )
        if method and method.in_blocks:
            return in_blocks
        if method and method.loads_weights:
            return one_by_one
        return cls(min(in_blocks.cheap, one_by_one.cheap), max(in_blocks.typical, one_by_one.typical))

    @classmethod
    def _of(cls, pairs: Iterable[PublishedPair]) -> "Slopes":
        slopes = [_slope(pair, dataset) for pair in pairs for dataset in range(len(DATASETS))]
        return cls(quantiles(slopes, n=20, method="inclusive")[0], median(slopes))


def _slope(pair: PublishedPair, dataset: int) -> float:
    costs = [point.accepted_lengths[dataset] / point.speedups[dataset] for point in pair.points]
    line = linear_regression([point.length for point in pair.points], costs)
    return line.slope / line.intercept


def kept_share(curve: Sequence[float], length: int) -> float:
    """The share of the accepted length that a shorter proposal keeps.

    At least that share of the speed is kept, since no step costs more.
    """
    return (1 + sum(curve[:length])) / (1 + sum(curve))


def gain_at(curve: Sequence[float], length: int, slope: float) -> float:
    return kept_share(curve, length) * (1 + slope * len(curve)) / (1 + slope * length) - 1


def shorter_length(curves: Sequence[Sequence[float]], slopes: Slopes, most_at_risk: float = 1) -> int | None:
    """Return the shortest length that gains speed on every curve, and gains about as much as the best length."""
    gains = {
        length: min(gain_at(curve, length, slopes.cheap) for curve in curves)
        for length in range(1, len(curves[0]))
        if all(1 - kept_share(curve, length) <= most_at_risk for curve in curves)
    }
    enough = max(max(gains.values(), default=0) - LENGTH_TOLERANCE, LENGTH_TOLERANCE)
    return min((length for length, gain in gains.items() if gain > enough), default=None)


def longer_length(curve: Sequence[float], slopes: Slopes) -> int | None:
    """Guess a better length, up to twice the present one.

    Acceptance is assumed to keep falling as it did at the last position.
    """
    before_last, last = [1.0, *curve][-2:]
    decay = min(last / before_last, 1) if before_last else 0
    extended = [*curve, *(last * decay**further for further in range(1, len(curve) + 1))]
    speeds = {k: 1 + gain_at(extended, k, slopes.typical) for k in range(len(curve), len(extended) + 1)}
    best = min(k for k, speed in speeds.items() if speed >= max(speeds.values()) * (1 - LENGTH_TOLERANCE))
    return best if speeds[best] > speeds[len(curve)] * (1 + _WORTH_A_TRIAL) else None

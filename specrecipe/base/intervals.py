"""95% intervals from the jackknife: each request is left out in turn.

It needs no random numbers, so a saved result always gives the same interval again.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence

from .record import Record

_T_FOR_FEW_DEGREES = (12.706, 4.303, 3.182, 2.776)
_WIDEST_EXPONENT = 20


class Estimate(Record):
    value: float
    low: float
    high: float
    standard_error: float = 0
    count: int = 0

    def plus(self, offset: float) -> "Estimate":
        moved = {name: getattr(self, name) + offset for name in ("value", "low", "high")}
        return self.model_copy(update=moved)

    def at_most(self, ceiling: float) -> "Estimate":
        return self.model_copy(update={"high": max(self.value, min(self.high, ceiling))})


def jackknife(rows: Sequence[Sequence[float]], statistic: Callable[..., float]) -> tuple[float, float]:
    """A function of the columns' sums, and its standard error."""
    count = len(rows)
    totals = [math.fsum(column) for column in zip(*rows, strict=True)]
    left_out = [statistic(*map(operator.sub, totals, row)) for row in rows]
    centre = math.fsum(left_out) / count
    variance = math.fsum((value - centre) ** 2 for value in left_out) * (count - 1) / count
    return statistic(*totals), math.sqrt(variance)


def ratio_of_sums(pairs: Iterable[tuple[float, float]]) -> Estimate | None:
    """Σx / Σy over requests, or None unless at least two have a positive y."""
    used = [(x, y) for x, y in pairs if y > 0]
    return estimate_from(*jackknife(used, operator.truediv), len(used)) if len(used) > 1 else None


def quotient(top: Estimate | None, bottom: Estimate | None) -> Estimate | None:
    """The ratio of two independent estimates."""
    if top is None or bottom is None or bottom.value <= 0:
        return None
    value = top.value / bottom.value
    error = math.hypot(top.standard_error, value * bottom.standard_error) / bottom.value
    return estimate_from(value, error, min(top.count, bottom.count))


def estimate_from(value: float, standard_error: float, count: int) -> Estimate:
    # Symmetric on a log scale, since rates and times are positive and skewed.
    spread = student_t(count - 1) * standard_error / value if value > 0 else 0
    factor = math.exp(min(spread, _WIDEST_EXPONENT))
    return Estimate(value=value, low=value / factor, high=value * factor, standard_error=standard_error, count=count)


def student_t(degrees: int) -> float:
    """The 97.5th percentile; past the table, its Cornish-Fisher series."""
    if degrees <= len(_T_FOR_FEW_DEGREES):
        return _T_FOR_FEW_DEGREES[max(degrees, 1) - 1]
    return 1.96 + 2.3723 / degrees + 2.8225 / degrees**2 + 2.556 / degrees**3


def chance_of_at_least(count: int, expected: float) -> float:
    """The upper tail of Poisson's distribution, which bounds that of any sum of independent chances."""
    if count <= 0 or expected <= 0:
        return float(count <= 0)
    reach = int(10 * math.sqrt(expected)) + 20
    counts = range(max(count, int(expected) - reach), max(count, int(expected)) + reach)
    return min(1, math.fsum(math.exp(k * math.log(expected) - expected - math.lgamma(k + 1)) for k in counts))

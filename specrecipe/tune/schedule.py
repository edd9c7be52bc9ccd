"""Turn the length for each measured batch size into vLLM's table of lengths by batch size."""

import math
from collections.abc import Sequence
from itertools import pairwise

from specrecipe.tune.sweep import Lengths


def schedule_rows(batch_sizes: tuple[int, ...], lengths: Lengths, ranges: Sequence[range] = ()) -> list[list[int]]:
    """Rows of [from, to, length]. A row ends at the geometric mean of two measured batch sizes.

    The last ends at the largest one measured; vLLM keeps its length for larger batches. `ranges` are the sizes that
    each of `batch_sizes` stands for in a pipeline.
    """
    measured = sorted(dict(zip(batch_sizes, lengths, strict=True)).items())
    rows, first = [], 1
    for (batch, length), (next_batch, next_length) in pairwise(measured):
        if length != next_length:
            last = _between_ranges(math.isqrt(batch * next_batch), batch_sizes, ranges)
            rows.append([first, last, length])
            first = last + 1
    return [*rows, [first, *measured[-1]]]


def _between_ranges(last: int, batch_sizes: tuple[int, ...], ranges: Sequence[range]) -> int:
    """Return the nearest end for a row that splits none of the ranges, if there is one."""
    if not ranges:
        return last
    measured = list(zip(batch_sizes, ranges, strict=True))
    earliest = max(sizes[-1] for batch, sizes in measured if batch <= last)
    latest = min(sizes[0] for batch, sizes in measured if batch > last) - 1
    return min(max(last, earliest), latest) if earliest <= latest else last

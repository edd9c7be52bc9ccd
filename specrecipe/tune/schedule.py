"""From a length at each measured batch size to vLLM's table of lengths by batch size."""

import math
from itertools import pairwise

from specrecipe.tune.sweep import Lengths


def schedule_rows(batch_sizes: tuple[int, ...], lengths: Lengths) -> list[list[int]]:
    """Rows of [from, to, length]. A row ends at the geometric mean of two measured batch sizes.

    The last ends at the largest one measured; vLLM keeps its length for larger batches.
    """
    measured = sorted(dict(zip(batch_sizes, lengths, strict=True)).items())
    rows, first = [], 1
    for (batch, length), (next_batch, next_length) in pairwise(measured):
        if length != next_length:
            last = math.isqrt(batch * next_batch)
            rows.append([first, last, length])
            first = last + 1
    return [*rows, [first, *measured[-1]]]

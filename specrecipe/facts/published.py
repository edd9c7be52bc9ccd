"""Other people's measurements of the catalogue's pairs, and what the recipes derive from them."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

STUDY_TITLE = "Exploring Speculative Decoding in vLLM on AMD GPUs"
STUDY_AUTHORS = "AMD and Embedded LLM"
STUDY_URL = "https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus"
DATASETS = ("GSM8K", "MATH500", "HumanEval")

PUBLISHED_FILE = Path(__file__).parent / "data" / "published.json"

# A longer proposal wastes more under load, so it has to win by more than this.
LENGTH_TOLERANCE = 0.01
# The study's own datasets differ in accepted length by 10% at the median and 27% at worst, and the
# margin starts from the lowest of them.
FLOOR_MARGIN = 0.25


class PublishedLength(NamedTuple):
    """One proposal length of a sweep, with a figure for each of DATASETS."""

    length: int
    speedups: tuple[float, ...]
    accepted_lengths: tuple[float, ...]

    @property
    def mean_speedup(self) -> float:
        return sum(self.speedups) / len(self.speedups)

    @property
    def accepted_length_floor(self) -> float:
        tenths = min(self.accepted_lengths) * (1 - FLOOR_MARGIN) * 10
        return math.floor(round(tenths, 6)) / 10


class PublishedPair(NamedTuple):
    """One target and drafter pair, measured at several proposal lengths."""

    recipe: str  # its name in the catalogue
    target: str
    label: str  # the method as the study calls it
    method: str
    drafter: str | None
    gpu: str
    tensor_parallel: int
    points: tuple[PublishedLength, ...]

    @property
    def best(self) -> PublishedLength:
        """The shortest length whose mean speedup is within LENGTH_TOLERANCE of the highest."""
        enough = max(point.mean_speedup for point in self.points) * (1 - LENGTH_TOLERANCE)
        return min(point for point in self.points if point.mean_speedup >= enough)


@cache
def sweeps() -> tuple[PublishedPair, ...]:
    records = json.loads(PUBLISHED_FILE.read_bytes())
    return tuple(_sweep(recipe, **record) for recipe, record in records.items())


def sweeps_for(target: str) -> list[PublishedPair]:
    """The target's pairs, the fastest first."""
    found = [sweep for sweep in sweeps() if sweep.target == target]
    return sorted(found, key=lambda sweep: -sweep.best.mean_speedup)


def sweep_of_drafter(drafter: str | None) -> PublishedPair | None:
    """The study's sweep shows which method and target a drafter was made for, even if its config does not."""
    return next((sweep for sweep in sweeps() if drafter and sweep.drafter == drafter), None)


def _sweep(
    recipe: str,
    speedups: dict[str, list[float]],
    accepted_lengths: dict[str, list[float]],
    **pair: Any,
) -> PublishedPair:
    points = tuple(
        PublishedLength(int(length), tuple(speedups[length]), tuple(accepted_lengths[length])) for length in speedups
    )
    return PublishedPair(recipe, points=points, **pair)

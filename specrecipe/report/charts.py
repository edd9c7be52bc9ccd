"""The geometry of the HTML page's charts."""

import math
from dataclasses import dataclass

from specrecipe.base.intervals import Estimate
from specrecipe.report.comparison import Comparison, Entry
from specrecipe.report.figures import as_factor, has_interval

WIDTH, HEIGHT = 520, 300
LEFT, RIGHT, TOP, BOTTOM = 46, 506, 12, 258
COLOURS = 6
_DODGE = 5
_STEPS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float
    high: float
    has_interval: bool
    label: str
    scheduled: bool
    recommended: bool


@dataclass(frozen=True)
class Series:
    name: str
    colour: int
    points: list[Point]

    @property
    def line(self) -> str:
        return " ".join(f"{x},{y}" for x, y in sorted((p.x, p.y) for p in self.points if not p.scheduled))


@dataclass(frozen=True)
class SpeedupChart:
    series: list[Series]
    lengths: dict[int, float]
    speedups: dict[str, float]
    baseline: float


@dataclass(frozen=True)
class Heatmap:
    positions: int
    groups: list[tuple[str, int, list[tuple[Entry, list[float]]]]]
    """Each series' name and colour, and its entries with their acceptance by position."""


def speedup_chart(comparison: Comparison, concurrency: int) -> SpeedupChart | None:
    found = [
        (entry, level.proposal_length, speedup)
        for entry, level in comparison.at(concurrency)
        if (speedup := comparison.speedup(entry, level))
    ]
    if not found:
        return None
    lengths = [length for _, length, _ in found]
    first, last = min(1, *lengths), max(2, *lengths)
    ticks = _speedup_ticks([speedup for *_, speedup in found])
    colours = _colours(comparison)

    def x(length: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (length - first + 0.5) / (last - first + 1), 1)

    def y(speedup: float) -> float:
        share = (speedup - ticks[0]) / (ticks[-1] - ticks[0])
        return round(BOTTOM - (BOTTOM - TOP) * min(max(share, 0), 1), 1)

    def point(entry: Entry, length: int, speedup: Estimate) -> Point:
        # Shift the series sideways, so that two intervals at one length can both be read.
        dodge = _DODGE * (colours[entry.series] - (len(colours) - 1) / 2 + entry.scheduled)
        label = f"{entry.name}: {as_factor(speedup)}"
        middle, low, high = map(y, (speedup.value, speedup.low, speedup.high))
        return Point(
            x(length) + dodge, middle, low, high, has_interval(speedup), label, entry.scheduled, entry.recommended
        )

    series = [
        Series(name, colour % COLOURS, [point(*each) for each in found if each[0].series == name])
        for name, colour in colours.items()
    ]
    return SpeedupChart(
        series=[each for each in series if each.points],
        lengths={length: x(length) for length in range(first, last + 1, math.ceil(last / 16))},
        speedups={f"{tick:g}×": y(tick) for tick in ticks},
        baseline=y(1),
    )


def heatmap(comparison: Comparison, concurrency: int) -> Heatmap | None:
    rows = [
        (entry, rates)
        for entry, level in comparison.at(concurrency)
        if (rates := level.acceptance_by_position[: level.proposal_length])
    ]
    groups = [
        (name, colour % COLOURS, own)
        for name, colour in _colours(comparison).items()
        if (own := [row for row in rows if row[0].series == name])
    ]
    return Heatmap(max(len(rates) for _, rates in rows), groups) if rows else None


def _colours(comparison: Comparison) -> dict[str, int]:
    names = dict.fromkeys(entry.series for entry in comparison.entries if entry.speculates and not entry.failure)
    return {name: index for index, name in enumerate(names)}


def _speedup_ticks(speedups: list[Estimate]) -> list[float]:
    """The ticks always include 1. A very wide interval is cut off, so that it does not flatten the other points."""
    low = min(0.95, *(max(each.low, each.value / 2) for each in speedups))
    high = max(1.05, *(min(each.high, each.value * 1.5) for each in speedups))
    step = next((step for step in _STEPS if (high - low) / step <= 7), math.ceil((high - low) / 7))
    return [round(step * count, 2) for count in range(math.floor(low / step), math.ceil(high / step) + 1)]

"""Replay the search on published sweeps, revealing only the points that it asks for.

    python benchmarks/tune_replay.py FILE.csv

The file has a row for each measurement, with the columns target, method, drafter, dataset,
num_speculative_tokens, output_tok_s, baseline_tok_s and per_position (rates joined by `;`).
Regret is the throughput lost against the best in the sweep, baseline included. The peer walks down from the
longest length until a launch is slower than the one before. The last line is JSON.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from specrecipe.tune.ranking import standings, winner
from specrecipe.tune.search import search
from specrecipe.tune.sweep import Reading, Sweep

SWEEP_COLUMNS = ("target", "method", "drafter", "dataset")


def read_sweeps(path: Path) -> dict[tuple[str, ...], dict[int, Reading]]:
    """Each sweep's readings by proposal length, with the baseline at 0."""
    sweeps: dict[tuple[str, ...], dict[int, Reading]] = defaultdict(dict)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            points = sweeps[tuple(row[column] for column in SWEEP_COLUMNS)]
            length = int(row["num_speculative_tokens"])
            points[0] = Reading(float(row["baseline_tok_s"]))
            points[length] = Reading(float(row["output_tok_s"]), acceptance=_curve(row, length))
    return sweeps


def _curve(row: dict[str, str], length: int) -> tuple[float, ...]:
    rates = row["per_position"].split(";") if row["per_position"] else []
    return tuple(map(float, rates)) or (float(row["acceptance_rate"]),) * length


def replay(points: dict[int, Reading]) -> tuple[Sweep, int]:
    """The trials that the search asked for, and the length that it recommends."""
    sweep = Sweep(tuple(sorted(points))[1:], baseline=(points[0],), batch_sizes=(1,))
    search(sweep, lambda lengths: (points[lengths[0]],))
    return sweep, winner(standings({"drafter": sweep})).lengths[0]


def walk_down(points: dict[int, Reading]) -> tuple[int, int]:
    """The peer: how many launches it takes, and the length that it recommends."""
    tried: list[int] = []
    for length in sorted(points, reverse=True)[:-1]:
        tried.append(length)
        if len(tried) > 1 and points[length].speed < points[tried[-2]].speed:
            break
    return len(tried), max([0, *tried], key=lambda length: points[length].speed)


def regret_of(points: dict[int, Reading], length: int) -> float:
    return 1 - points[length].speed / max(each.speed for each in points.values())


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay the search on published sweeps.")
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    try:
        sweeps = read_sweeps(path)
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"cannot read sweeps from {path}: {error!r}")
    if not sweeps:
        parser.error(f"{path} has no measurements")
    regrets, launches = [], []
    for name, points in sweeps.items():
        sweep, chosen = replay(points)
        regrets.append(regret_of(points, chosen))
        launches.append(len(sweep.trials))
        tried = [lengths[0] for lengths in sweep.trials]
        print(*name, f"tried {tried}", f"chose {chosen}", f"regret {regrets[-1]:.4f}", sep="  ")
    walks = [(points, *walk_down(points)) for points in sweeps.values()]
    walk_regrets = [regret_of(points, chosen) for points, _, chosen in walks]
    figures = {
        "sweeps": len(sweeps),
        "mean_regret": fmean(regrets),
        "worst_regret": max(regrets),
        "mean_launches": fmean(launches),
        "walk_down_mean_regret": fmean(walk_regrets),
        "walk_down_worst_regret": max(walk_regrets),
        "walk_down_mean_launches": fmean(count for _, count, _ in walks),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

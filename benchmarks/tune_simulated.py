"""Run the search on simulated servers, whose true best setting is known.

    python benchmarks/tune_simulated.py [--runs N] [--seed N]

Each server has lengths 1 to 16 and four loads, at the highest of which "off" wins. Every speed
carries 3% noise, the baseline's included. A run counts if the one setting recommended is, without
noise, within 2% of the best at every load. The last line is JSON.
"""

import argparse
import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from numpy.polynomial import Polynomial

from specrecipe.tune.ranking import standings, winner
from specrecipe.tune.search import search
from specrecipe.tune.sweep import Lengths, Reading, Readings, Sweep

LENGTHS = tuple(range(1, 17))
LOADS = (1, 8, 32, 128)
NOISE, ACCEPTANCE_NOISE, TOLERANCE = 0.03, 0.01, 0.02

StepCost = Callable[[int, int], float]
"""The cost of a speculative step at a load and a length, in baseline steps."""


def linear(rng: random.Random) -> StepCost:
    """a + b·K, where b grows with the load."""
    a, drafting, verifying = rng.uniform(1, 1.3), rng.uniform(0.02, 0.1), rng.uniform(0.7, 1)
    return lambda load, length: a + (drafting + verifying * load / LOADS[-1]) * length


def roofline(rng: random.Random) -> StepCost:
    """Flat until a step holds a certain number of tokens, then in proportion to them."""
    overhead, drafting, ridge = rng.uniform(0, 0.3), rng.uniform(0, 0.04), rng.uniform(48, 160)

    def cost(load: int, length: int) -> float:
        verifying = max(1, load * (length + 1) / ridge) / max(1, load / ridge)
        return overhead + verifying + drafting * length

    return cost


def unrelated_knees(rng: random.Random) -> StepCost:
    """Flat and then linear, with a knee at each load that says nothing of the others."""
    a = rng.uniform(1, 1.3)
    bends = {load: (rng.uniform(1, 12), rng.uniform(0.05, 0.4)) for load in LOADS[:-1]}
    bends[LOADS[-1]] = (0, rng.uniform(0.7, 1))
    return lambda load, length: a + bends[load][1] * max(0, length - bends[load][0])


@dataclass
class Server:
    cost: StepCost
    curve: list[float]
    rng: random.Random
    reported_error: float

    def speedup(self, load: int, length: int) -> float:
        return (1 + sum(self.curve[:length])) / self.cost(load, length) if length else 1.0

    def best(self, load: int) -> float:
        return max(self.speedup(load, length) for length in (0, *LENGTHS))

    def close_to_best(self, lengths: Lengths) -> list[bool]:
        pairs = zip(LOADS, lengths, strict=True)
        return [self.speedup(load, length) >= (1 - TOLERANCE) * self.best(load) for load, length in pairs]

    def measure(self, lengths: Lengths) -> Readings:
        return tuple(map(self._read, LOADS, lengths))

    def _read(self, load: int, length: int) -> Reading:
        luck = self.rng.gauss(1, ACCEPTANCE_NOISE)
        curve = tuple(min(1, rate * luck) for rate in self.curve[:length])
        speed = self.speedup(load, length) * self.rng.gauss(1, NOISE)
        return Reading(speed, self.reported_error, curve)


def draw_server(shape: Callable[[random.Random], StepCost], seed: str, error: float) -> Server:
    rng = random.Random(seed)
    while True:
        # The bend keeps the curve from being geometric, which the search would extend too well.
        first, decay, bend = rng.uniform(0.6, 0.95), rng.uniform(0.65, 0.92), rng.uniform(0.8, 1.2)
        server = Server(shape(rng), [first * decay**i**bend for i in range(LENGTHS[-1])], rng, error)
        if server.best(LOADS[-1]) == 1 < server.best(LOADS[0]):
            return server


def plain_linear_fit(server: Server) -> Lengths:
    """The peer: five evenly spaced launches and a straight line. It may recommend what it never measured."""
    off = server.measure((0,) * len(LOADS))
    trials = {length: server.measure((length,) * len(LOADS)) for length in (1, 4, 8, 12, 16)}

    def best_at(load: int) -> int:
        costs = [(1 + sum(each[load].acceptance)) / each[load].speed for each in trials.values()]
        line = Polynomial.fit(list(trials), costs, deg=1, w=[1 / cost for cost in costs])
        speeds = {k: (1 + sum(trials[16][load].acceptance[:k])) / line(k) for k in LENGTHS} | {0: off[load].speed}
        return max(speeds, key=speeds.__getitem__)

    return tuple(map(best_at, range(len(LOADS))))


def run(server: Server) -> dict[str, float]:
    sweep = Sweep(LENGTHS, server.measure((0,) * len(LOADS)), LOADS)
    search(sweep, server.measure)
    chosen = winner(standings({"drafter": sweep}))
    true = list(map(server.speedup, LOADS, chosen.lengths))
    close = server.close_to_best(chosen.lengths)
    miss = abs(chosen.overall() - fmean(map(math.log, true)))
    return {
        "runs_within_2_percent": all(close),
        "loads_within_2_percent": fmean(close),
        "interval_coverage": miss <= 1.96 * chosen.standard_error(),
        "mean_launches": len(sweep.trials),
        "plain_fit_runs_within_2_percent": all(server.close_to_best(plain_linear_fit(server))),
    }


def summarise(servers: list[Server]) -> dict[str, float]:
    runs = list(map(run, servers))
    means = {key: round(fmean(each[key] for each in runs), 3) for key in runs[0]}
    return means | {"most_launches": max(each["mean_launches"] for each in runs)}


SCENARIOS = {
    "linear": (linear, NOISE),
    "linear_noise_unreported": (linear, 0.0),
    "flat_then_linear": (roofline, NOISE),
    "flat_then_linear_unrelated_knees": (unrelated_knees, NOISE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the search on simulated servers.")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    figures = {}
    for name, (shape, error) in SCENARIOS.items():
        servers = [draw_server(shape, f"{options.seed}/{n}", error) for n in range(options.runs)]
        figures[name] = summarise(servers)
        print(name, *(f"{key}={value}" for key, value in figures[name].items()), flush=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

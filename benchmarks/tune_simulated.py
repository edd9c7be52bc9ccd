"""Tune simulated servers, whose true best setting is known.

    python benchmarks/tune_simulated.py [--runs N] [--seed N] [--only SCENARIO]

Each server has lengths 1 to 16 and four loads, at the highest of which "off" wins. The speed of a full round carries
3% noise, the baseline's included, and that of a smaller round more. A run counts if the one setting recommended is,
without noise, within 2% of the best at every load. The last line is JSON.
"""

import argparse
import copy
import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

from numpy.polynomial import Polynomial

from specrecipe.tune.heat_timings import Course, Timing
from specrecipe.tune.race import Race
from specrecipe.tune.ranking import Z_95, standings, winner
from specrecipe.tune.search import Strategy, next_setting
from specrecipe.tune.sweep import Lengths, Reading, Readings, Sweep, log_speeds
from specrecipe.tune.verdict import further_launch, recommendable
from specrecipe.verify.switching.heats import Heat

LENGTHS = tuple(range(1, 17))
LOADS = (1, 8, 32, 128)
OFF = (0,) * len(LOADS)
NOISE, ACCEPTANCE_NOISE, TOLERANCE = 0.03, 0.01, 0.02
REQUESTS = 512
"""smoke.requests: four for each stream at the highest load."""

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
    drift: float = 0.0
    """How much faster each launch is than the one before."""
    requests_asked: int = REQUESTS
    launches: int = 0
    requests_sent: int = 0

    @property
    def courses(self) -> tuple[Course, ...]:
        return tuple(Course(load, load, max(self.requests_asked, load)) for load in LOADS)

    def twin(self) -> "Server":
        """The same server with the same luck, for another method."""
        return replace(self, rng=copy.copy(self.rng))

    def speedup(self, load: int, length: int) -> float:
        return (1 + sum(self.curve[:length])) / self.cost(load, length) if length else 1.0

    def best(self, load: int) -> float:
        return max(self.speedup(load, length) for length in (0, *LENGTHS))

    def close_to_best(self, lengths: Lengths) -> list[bool]:
        pairs = zip(LOADS, lengths, strict=True)
        return [self.speedup(load, length) >= (1 - TOLERANCE) * self.best(load) for load, length in pairs]

    def measure(self, lengths: Lengths) -> Readings:
        """An ordinary launch."""
        self.launches += 1
        return tuple(self._read(course, k, course.full_round) for course, k in zip(self.courses, lengths, strict=True))

    def time(self, heat: Heat) -> Timing:
        """On the server that is running."""
        course = self.courses[LOADS.index(heat.concurrency)]
        assert heat.requests >= heat.concurrency
        return Timing(heat, tuple(self._read(course, length, heat.requests) for length in heat.lengths))

    def _read(self, course: Course, length: int, requests: int) -> Reading:
        self.requests_sent += requests
        roughness = math.sqrt(course.full_round / requests)
        luck = self.rng.gauss(1, ACCEPTANCE_NOISE * roughness)
        curve = tuple(min(1, rate * luck) for rate in self.curve[:length])
        speed = self.speedup(course.concurrency, length) * (1 + self.drift) ** self.launches
        return Reading(speed * self.rng.lognormvariate(0, NOISE * roughness), self.reported_error * roughness, curve)


def draw_server(shape: Callable[[random.Random], StepCost], seed: str, error: float, **more: float) -> Server:
    rng = random.Random(seed)
    while True:
        # The bend keeps the curve from being geometric, which the search would extend too well.
        first, decay, bend = rng.uniform(0.6, 0.95), rng.uniform(0.65, 0.92), rng.uniform(0.8, 1.2)
        server = Server(shape(rng), [first * decay**i**bend for i in range(LENGTHS[-1])], rng, error, **more)
        if server.best(LOADS[-1]) == 1 < server.best(LOADS[0]):
            return server


def plain_linear_fit(server: Server) -> Lengths:
    """A peer: five evenly spaced launches and a straight line. It may recommend what it never measured."""
    off = server.measure(OFF)
    trials = {length: server.measure((length,) * len(LOADS)) for length in (1, 4, 8, 12, 16)}

    def best_at(load: int) -> int:
        costs = [(1 + sum(each[load].acceptance)) / each[load].speed for each in trials.values()]
        line = Polynomial.fit(list(trials), costs, deg=1, w=[1 / cost for cost in costs])
        speeds = {k: (1 + sum(trials[16][load].acceptance[:k])) / line(k) for k in LENGTHS} | {0: off[load].speed}
        return max(speeds, key=speeds.__getitem__)

    return tuple(map(best_at, range(len(LOADS))))


def walk_down(server: Server) -> Lengths:
    """A peer: from the longest length down, until each load has seen a launch slower than the one before."""
    speeds = {0: log_speeds(server.measure(OFF))}
    rising = set(range(len(LOADS)))
    for length in reversed(LENGTHS):
        speeds[length] = log_speeds(server.measure((length,) * len(LOADS)))
        rising -= {load for load in rising if length + 1 in speeds and speeds[length][load] < speeds[length + 1][load]}
        if not rising:
            break
    return tuple(max(speeds, key=lambda length: speeds[length][load]) for load in range(len(LOADS)))


def switched(server: Server) -> Sweep:
    """The baseline's launch, and one that switches."""
    sweep, race = Sweep(LENGTHS, server.measure(OFF), LOADS), Race((0, *LENGTHS), server.courses)
    server.launches += 1
    while heats := race.next_heats():
        race.timings += map(server.time, heats)
    sweep.survey = race.survey(position=1)
    return sweep


def searched(server: Server) -> Sweep:
    """The baseline's launch, and one for each length that is tried."""
    sweep = Sweep(LENGTHS, server.measure(OFF), LOADS)
    while lengths := next_setting(sweep, Strategy()):
        launch(server, sweep, lengths)
    return sweep


def launch(server: Server, sweep: Sweep, lengths: Lengths | None) -> None:
    position = server.launches
    if lengths:
        sweep.positions[lengths], sweep.trials[lengths] = position, server.measure(lengths)
    else:
        sweep.drift.baselines[position] = (log_speeds(server.measure(OFF)) - log_speeds(sweep.baseline)).mean()


def concluded(server: Server, sweep: Sweep, *, confirm: bool = True) -> dict[str, float]:
    """With the further launches that `tune` would make."""
    while needed := further_launch({"drafter": sweep}, confirm=confirm):
        launch(server, sweep, needed.lengths)
    chosen = winner(recommendable(standings({"drafter": sweep}), confirm=confirm))
    miss = abs(chosen.overall() - fmean(math.log(each) for each in map(server.speedup, LOADS, chosen.lengths)))
    return {
        "runs_within_2_percent": all(server.close_to_best(chosen.lengths)),
        "interval_coverage": miss <= Z_95 * chosen.standard_error(),
        "speculative_launches": server.launches - len(sweep.drift.baselines),
        "baseline_launches": len(sweep.drift.baselines),
        "requests": server.requests_sent,
    }


def run(server: Server) -> dict[str, dict[str, float]]:
    searching, walking, fitting = server.twin(), server.twin(), server.twin()
    sweep, search = switched(server), searched(searching)
    # The search's own requests are the yardstick, without a second baseline.
    yardstick = searching.requests_sent
    figures = {
        "one_launch": concluded(server.twin(), copy.deepcopy(sweep), confirm=False),
        "confirmed": concluded(server, sweep),
        "search": concluded(searching, search),
    }
    for name, peer, own in (("walk_down", walk_down, walking), ("plain_fit", plain_linear_fit, fitting)):
        figures[name] = {
            "runs_within_2_percent": all(own.close_to_best(peer(own))),
            "speculative_launches": own.launches - 1,
            "requests": own.requests_sent,
        }
    return figures | {"yardstick": {"requests": yardstick}}


def summarise(servers: list[Server]) -> dict[str, dict[str, float]]:
    """Means by method. Requests are the timed ones, baselines included, as a multiple of the search's."""
    runs = list(map(run, servers))
    means = {method: {key: fmean(each[method][key] for each in runs) for key in own} for method, own in runs[0].items()}
    yardstick = means.pop("yardstick")["requests"]
    return {
        method: {key: round(value / (yardstick if key == "requests" else 1), 3) for key, value in own.items()}
        for method, own in means.items()
    }


SCENARIOS = {
    "linear": (linear, NOISE, {}),
    "linear_noise_unreported": (linear, 0.0, {}),
    "flat_then_linear": (roofline, NOISE, {}),
    "flat_then_linear_unrelated_knees": (unrelated_knees, NOISE, {}),
    "linear_with_drift": (linear, NOISE, {"drift": 0.03}),
    "linear_with_64_requests": (linear, NOISE, {"requests_asked": 64}),
    "unrelated_knees_with_64_requests": (unrelated_knees, NOISE, {"requests_asked": 64}),
}


def servers_of(scenario: str, runs: int, seed: int = 0) -> list[Server]:
    shape, error, more = SCENARIOS[scenario]
    return [draw_server(shape, f"{seed}/{n}", error, **more) for n in range(runs)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Tune simulated servers.")
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", choices=SCENARIOS)
    options = parser.parse_args()
    figures = {}
    for name in options.only or SCENARIOS:
        figures[name] = summarise(servers_of(name, options.runs, options.seed))
        for method, own in figures[name].items():
            print(name, method, *(f"{key}={value}" for key, value in own.items()), flush=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

"""How often the smoke test's verdict is right, on simulated servers 10% above or below a floor.

    python benchmarks/smoke_verdicts.py [RUNS]

Only the server and the clock are simulated. Steady state, intervals, extra rounds and verdicts are the probe's own.
"""

import heapq
import random
import sys
from collections import Counter

from specrecipe.base.result import Drafts, Level, Sample
from specrecipe.base.settings import Deployment, Drafting, Settings
from specrecipe.probe.levels import limit_checks, summarise, wants_more
from specrecipe.probe.replies import Reply
from specrecipe.probe.rounds import throughput_shares
from specrecipe.probe.traffic import Batch

SPREAD, MARGIN = 0.2, 0.1
TOKENS_PER_STREAM, ACCEPTED_LENGTH, PROPOSAL_LENGTH = 100, 3, 7
CASES = [(key, level) for key in ("min_tokens_per_second", "min_accepted_length", "min_speedup") for level in (1, 16)]
OFF = Deployment(name="simulated", model="simulated", version="0", gpu="none")
ON = OFF.model_copy(update={"speculation": Drafting(method="simulated", proposal_length=PROPOSAL_LENGTH)})


def simulated_round(chance, concurrency, count):
    """Answers of 128 to 256 tokens, whose time and steps for each token vary by SPREAD between requests."""
    free_at, replies, drafts = [0.0] * concurrency, [], []
    for _ in range(count):
        tokens, cost = chance.randint(128, 256), max(chance.gauss(1, SPREAD), 0.34)
        started = heapq.heappop(free_at)
        replies.append(Reply(started, started, started + cost * tokens / TOKENS_PER_STREAM, tokens=tokens))
        heapq.heappush(free_at, replies[-1].ended)
        steps = cost * tokens / ACCEPTED_LENGTH
        drafts.append(Drafts(steps=steps, proposed=PROPOSAL_LENGTH * steps, accepted=tokens - steps, by_position=[]))
    batch = Batch([None] * count, concurrency, finished=[(None, reply) for reply in replies], drained_at=free_at[0])
    return [
        Sample(
            prompt="",
            prompt_tokens=1,
            output_tokens=reply.tokens,
            seconds=reply.ended - reply.started,
            first_token_seconds=0,
            counted_tokens=tokens,
            counted_seconds=seconds,
            drafts=drafted,
        )
        for reply, drafted, (tokens, seconds) in zip(replies, drafts, throughput_shares(batch), strict=True)
    ]


def measured(chance, concurrency, settings, baseline=None):
    level = Level(concurrency=concurrency, proposal_length=PROPOSAL_LENGTH)
    while not level.samples or wants_more(level, settings):
        more = simulated_round(chance, concurrency, settings.load.requests_at(concurrency))
        level = summarise(level.model_copy(update={"samples": level.samples + more}), baseline)
    return level


def outcomes(key, concurrency, runs, margin=MARGIN):
    """Half of the servers are above the floor and half below."""
    truth = {"min_tokens_per_second": TOKENS_PER_STREAM * concurrency, "min_accepted_length": ACCEPTED_LENGTH}
    unjudged = Settings(deployment=OFF, served_name="simulated")
    tally = Counter()
    for seed in range(runs):
        chance, above = random.Random(f"{key} {concurrency} {seed}"), seed % 2 == 0
        floor = truth.get(key, 1) / (1 + margin if above else 1 - margin)
        settings = Settings(deployment=ON, served_name="simulated", limits={key: {concurrency: floor}})
        baseline = measured(chance, concurrency, unjudged) if key == "min_speedup" else None
        level = measured(chance, concurrency, settings, baseline)
        (check,) = limit_checks(level, settings, baseline)
        right = "pass" if above else "fail"
        tally["none" if check.status == "undecided" else "right" if check.status == right else "wrong"] += 1
        tally["requests"] += level.requests
    return {name: tally[name] / runs for name in ("right", "wrong", "none", "requests")}


def main(runs=2000):
    print("| Floor | Concurrency | Right | Wrong | No verdict | Requests |\n|---|---|---|---|---|---|")
    for key, concurrency in CASES:
        found = outcomes(key, concurrency, runs)
        shares = " | ".join(f"{found[name]:.2%}" for name in ("right", "wrong", "none"))
        print(f"| `{key}` | {concurrency} | {shares} | {found['requests']:.0f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

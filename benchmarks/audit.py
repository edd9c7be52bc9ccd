"""How often the audit fails a toy server at default settings: python -m benchmarks.audit [SHARE_OF_THE_RUNS]

The audit and its statistics are the probe's own. The toy model stands in for the server, without HTTP. The audit's
share of a run is taken from one whole smoke test of the scripted server.
"""

import asyncio
import sys
from collections import Counter
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

from specrecipe import build_plan, load_recipe
from specrecipe.base.events import ignore
from specrecipe.base.workload import load_workload
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe.audit import Audit
from specrecipe.probe.evidence import Score
from specrecipe.probe.replies import Reply
from specrecipe.probe.run import run_probe
from specrecipe.yaml_text import yaml_text
from tests.support.script import Script
from tests.support.scripted_answers import Answer
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe
from tests.support.toy_model import Writer, logprob_of, prompt_ids

ROUNDING = {"noise": 0.2}
ONE_IN_50 = ROUNDING | {"output": "corrupt", "spoilt_share": 1 / 50}
# Each has its script, its temperature, whether a whole sequence may be scored at once, and its number of runs.
SERVERS = {
    "Healthy, with near-ties that flip": (ROUNDING, 0, True, 3000),
    "1 token in 50 is wrong": (ONE_IN_50, 0, True, 1000),
    "1 in 50, only at concurrency 16": (ONE_IN_50 | {"spoilt_from_running": 16}, 0, True, 200),
    "1 in 200": (ONE_IN_50 | {"spoilt_share": 1 / 200}, 0, True, 200),
    "1 in 500": (ONE_IN_50 | {"spoilt_share": 1 / 500}, 0, True, 200),
    "Healthy, spot checks only": (ROUNDING, 0, False, 200),
    "1 in 50, spot checks only": (ONE_IN_50, 0, False, 200),
    "Healthy, temperature 0.7": (ROUNDING, 0.7, True, 100),
    "1 in 50, temperature 0.7": (ONE_IN_50, 0.7, True, 100),
}


class ToyScorer:
    requests = prompt_tokens = 0
    stop_tokens = frozenset()

    async def sequence(self, ids, start, *, sampled):
        writer = Writer(ids)
        return [_score(token, writer.distribution(at), sampled) for at, token in enumerate(writer.answer)]

    async def next_token(self, prefix, token, salt):
        return _score(token, Writer(prefix).distribution(), True)._replace(confirmed=True)

    async def applies_penalties(self, prompt, room):
        return False


def _score(token, distribution, several):
    likeliest = next(iter(distribution))
    top = tuple(distribution.values())[:5] if several else (distribution[likeliest],)
    return Score(top[0] - logprob_of(token, distribution), likeliest, top)


def default_settings():
    with TemporaryDirectory() as folder:
        path = Path(folder, "recipe.yaml")
        path.write_text(yaml_text([scripted_recipe() | {"smoke": {}}]))
        return smoke_settings(build_plan(load_recipe(path)))


SETTINGS = default_settings()
LOAD = SETTINGS.load


def outcome(name, seed):
    fields, temperature, screens, _ = SERVERS[name]
    traits = SETTINGS.traits if screens else SETTINGS.traits.model_copy(update={"scored_at_once": 0})
    audit, script = Audit(ToyScorer(), SETTINGS.model_copy(update={"traits": traits})), Script(**fields)
    for level in LOAD.concurrency:
        for number in range(LOAD.requests):
            messages = [{"role": "user", "content": f"Prompt {number} of run {seed}."}]
            body = {"messages": messages, "max_tokens": LOAD.max_tokens, "temperature": temperature}
            ids = prompt_ids(messages)
            answer = Answer(script, body, ids, (seed * 1000 + level) * 1000 + number)
            tokens = [answer.next_token(level)[0] for _ in range(answer.length)]
            reply = Reply(prompt_tokens=len(ids), tokens=len(tokens), prompt_ids=ids, token_ids=tokens, parts=["text"])
            audit.take(body, reply, "a prompt", f"at concurrency {level}")
    asyncio.run(audit.run(ignore, context=None, caches=True))
    return audit.check().status


def print_share_of_a_run():
    with serve(max_model_len=4096, **ROUNDING) as server:
        tally = run_probe(server.url, SETTINGS, load_workload(LOAD.workload)).audit
    prompt_tokens = sum(len(prompt_ids(body["messages"])) for body in server.bodies)
    for label, own, others in (
        ("requests", tally.requests, len(server.bodies)),
        ("prompt tokens", tally.prompt_tokens, prompt_tokens),
    ):
        print(f"The audit sent {own:,} of a run's {own + others:,} {label} ({own / (own + others):.0%}).")
    print(f"It audited {tally.audited_tokens:,} of {tally.tokens:,} tokens.")


def main(share=1.0):
    print_share_of_a_run()
    print("| Server | Runs | Fails | Warns |\n|---|---|---|---|")
    with Pool() as pool:
        for name, (*_, runs) in SERVERS.items():
            found = Counter(pool.starmap(outcome, ((name, seed) for seed in range(max(round(share * runs), 1)))))
            print(f"| {name} | {found.total():,} | {found['fail']:,} | {found['warn']:,} |", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

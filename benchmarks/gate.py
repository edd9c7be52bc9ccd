"""How often the gate holds a scripted server at default settings: python -m benchmarks.gate [RUNS]"""

import json
import sys
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

from specrecipe.base.events import ignore
from specrecipe.base.gate_protocol import PROMPTS_VARIABLE
from specrecipe.probe.gate_attempt import judge_pod
from specrecipe.yaml_text import yaml_text
from tests.support.gate_files import gate_container, gated_plan, variables_of
from tests.support.scripted_vllm import serve

# Three drafts, each accepted with a chance of 0.8, give an accepted length of 2.95.
FLOOR = 2.5
ROUNDING = {"noise": 0.2}
SERVERS = {
    "Healthy, with near-ties that flip, and an accepted length of 2.95": ROUNDING,
    "Accepted length 2.5, on the floor": {"acceptance": 0.691},
    "Accepted length 2.18": {"acceptance": 0.6},
    "1 token in 20 is wrong": ROUNDING | {"output": "corrupt", "spoilt_share": 1 / 20},
    "1 in 50": ROUNDING | {"output": "corrupt", "spoilt_share": 1 / 50},
    "1 in 200": ROUNDING | {"output": "corrupt", "spoilt_share": 1 / 200},
}


def rendered_variables():
    with TemporaryDirectory() as folder:

        def write(recipe):
            Path(folder, "recipe.yaml").write_text(yaml_text([recipe]))
            return Path(folder, "recipe.yaml")

        return variables_of(gate_container(gated_plan(write, {"expect": {"min_accepted_length": FLOOR}})))


VARIABLES = rendered_variables()


def outcome(name, seed):
    prompts = "".join(json.dumps({"prompt": f"Prompt {number} of run {seed}."}) + "\n" for number in range(12))
    with serve(**SERVERS[name]) as server:
        # The scripted server seeds each answer with the request's number.
        server.bodies += [{"max_tokens": 0}] * (100 * seed)
        verdict = judge_pod(server.url, VARIABLES | {PROMPTS_VARIABLE: prompts}, ignore).verdict
    return verdict != "pass", sum(body["max_tokens"] for body in (*server.bodies, *server.scorings))


def main(runs=200):
    print("| Server | Runs | Held | Most output tokens |\n|---|---|---|---|")
    with Pool() as pool:
        for name in SERVERS:
            held, tokens = zip(*pool.starmap(outcome, ((name, seed) for seed in range(runs))), strict=True)
            print(f"| {name} | {runs} | {sum(held)} | {max(tokens):,} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

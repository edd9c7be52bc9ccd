"""Distill SmolLM2-135M for SmolLM2-360M under each objective, for equal processor time.

    THP_MEM_ALLOC_ENABLE=1 python benchmarks/distill.py ../shared/data/prompts/gsm8k-200.jsonl WORK_FOLDER

The objectives take turns on one thread, so other load on the machine falls on all alike.
WORK_FOLDER keeps the target's responses and the branch-parallel drafter. docs/distill.md has the
method and the figures.
"""

import argparse
import json
import platform
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from specrecipe.base.intervals import Estimate
from specrecipe.distill.acceptance import Tally, accepted_length, gain
from specrecipe.distill.drafter import StandaloneDrafter
from specrecipe.distill.evaluation import evaluate
from specrecipe.distill.generation import generate
from specrecipe.distill.models import save_drafter
from specrecipe.distill.objectives import OBJECTIVES, Lesson
from specrecipe.distill.response import Response
from specrecipe.distill.rounding import round_keeping_updates
from specrecipe.distill.sources import fetch
from specrecipe.distill.trainer import Trainer, Training

TARGET = "HuggingFaceTB/SmolLM2-360M-Instruct"
DRAFTER = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANCHORS = 32
PROPOSAL_LENGTH = 4
MAX_TOKENS = 128
LEARNING_RATE = 4e-5
GENERATION_BATCH = 30
FIRST_STEP_SECONDS = 10  # a guess, which only sets where the warm-up starts
REQUIRED_SPEED_RATIO = 2.5


@dataclass
class Contender:
    drafter: StandaloneDrafter
    trainer: Trainer
    seconds: float = 0.0
    supervised_tokens: int = 0

    @property
    def midpoint(self) -> float:
        """The seconds it will have had halfway through its next step."""
        steps = self.trainer.steps_done
        return self.seconds * (1 + 0.5 / steps) if steps else FIRST_STEP_SECONDS / 2


def load(name: str) -> PreTrainedModel:
    model: PreTrainedModel = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model


def responses_to(questions: list[str], target: PreTrainedModel, cache: Path) -> list[Response]:
    tokenizer: Any = AutoTokenizer.from_pretrained(TARGET)
    chats = [[{"role": "user", "content": question}] for question in questions]
    templated = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
    prompts = [tuple(prompt) for prompt in templated]
    saved = json.loads(cache.read_text()) if cache.exists() else []
    answers = {tuple(prompt): tuple(answer) for prompt, answer in saved}
    missing = sorted(set(prompts) - set(answers), key=len)
    for start in range(0, len(missing), GENERATION_BATCH):
        batch = missing[start : start + GENERATION_BATCH]
        for response in generate(target, batch, MAX_TOKENS, {"temperature": 0}):
            answers[response.prompt] = response.answer
        cache.write_text(json.dumps(list(answers.items())))
        log(f"{len(answers)} responses")
    return [Response(prompt, answers[prompt]) for prompt in prompts]


def enter(objective: str, target: PreTrainedModel, responses: list[Response]) -> Contender:
    drafter = StandaloneDrafter(load(DRAFTER))
    lesson = Lesson(target, drafter, ANCHORS, PROPOSAL_LENGTH)
    training = Training(objective, LEARNING_RATE, batch_size=1, seed=0)
    return Contender(drafter, Trainer(lesson, responses, training))


def train_in_turns(contenders: dict[str, Contender], seconds: float) -> None:
    """Whoever has had the least time takes the next step, until each is nearest to `seconds`."""
    while unfinished := [name for name, each in contenders.items() if each.midpoint < seconds]:
        name = min(unfinished, key=lambda name: contenders[name].seconds)
        contender = contenders[name]
        started = time.process_time()
        step = contender.trainer.step(contender.midpoint / seconds)
        contender.seconds += time.process_time() - started
        contender.supervised_tokens += step.supervised_tokens
        log(f"{name}: {contender.seconds:.0f} s, {step}")


def tallies(drafter: StandaloneDrafter, held_out: list[Response]) -> list[Tally]:
    return [evaluate(drafter, response, PROPOSAL_LENGTH) for response in held_out]


def interval(estimate: Estimate) -> dict[str, float]:
    return {name: round(getattr(estimate, name), 3) for name in ("value", "low", "high")}


def summarise(contender: Contender, before: list[Tally], after: list[Tally]) -> dict[str, Any]:
    return {
        "steps": contender.trainer.steps_done,
        "processor_seconds": contender.seconds,
        "supervised_tokens": contender.supervised_tokens,
        "supervised_tokens_per_second": contender.supervised_tokens / contender.seconds,
        "accepted_length": interval(accepted_length(after)),
        "gain": interval(gain(before, after)),
    }


def log(message: str) -> None:
    print(f"[{time.process_time():5.0f} s] {message}", file=sys.stderr, flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path, help="JSON lines, each with a question")
    parser.add_argument("work", type=Path)
    parser.add_argument("--seconds", type=float, default=360, help="for each objective")
    parser.add_argument("--train", type=int, default=72, help="prompts to train on")
    parser.add_argument("--held-out", type=int, default=48, help="prompts to judge by")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(1)
    options.work.mkdir(parents=True, exist_ok=True)
    lines = options.prompts.read_text().splitlines()[: options.held_out + options.train]
    target = load(TARGET)
    questions = [json.loads(line)["question"] for line in lines]
    responses = responses_to(questions, target, options.work / "responses.json")
    held_out, training = responses[: options.held_out], responses[options.held_out :]

    contenders = {objective: enter(objective, target, training) for objective in OBJECTIVES}
    parallel = contenders["branch-parallel"]
    before = tallies(parallel.drafter, held_out)
    train_in_turns(contenders, options.seconds)
    after = {name: tallies(contender.drafter, held_out) for name, contender in contenders.items()}
    save_drafter(parallel.drafter.weights, fetch(DRAFTER, None, Path()), torch.float32, options.work / "drafter")
    round_keeping_updates(parallel.drafter.weights, torch.bfloat16, seed=0)
    rounded = tallies(parallel.drafter, held_out)

    rows = {name: summarise(each, before, after[name]) for name, each in contenders.items()}
    speeds = {name: row["supervised_tokens_per_second"] for name, row in rows.items()}
    ratio = speeds["branch-parallel"] / speeds["sequential"]
    result = {
        "machine": f"{platform.machine()}, one thread, float32",
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "original": interval(accepted_length(before)),
        "objectives": rows,
        "branch_parallel_gain_in_bfloat16": interval(gain(before, rounded)),
        "branch_parallel_speed_over_sequential": ratio,
        "branch_parallel_gain_over": {
            other: interval(gain(after[other], after["branch-parallel"])) for other in ("sequential", "offline")
        },
    }
    print(json.dumps(result, indent=2))
    return 0 if ratio >= REQUIRED_SPEED_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())

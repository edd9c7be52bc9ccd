"""Adapt one DFlash head under each objective, at equal steps and at equal time, and compare their speeds.

    THP_MEM_ALLOC_ENABLE=1 python benchmarks/distill_objectives.py WORK_FOLDER

WORK_FOLDER is that of distill_training.py. Times are processor seconds on one thread.
docs/evidence.md has the method and the figures.
"""

import argparse
import itertools
import json
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from specrecipe.base.events import ignore
from specrecipe.distill.acceptance import Tally, accepted_length, gain
from specrecipe.distill.evaluation import evaluate
from specrecipe.distill.job import job_for
from specrecipe.distill.losses import Loss, lost_survival
from specrecipe.distill.objectives import OBJECTIVES, Lesson, LossOf, along_the_answer
from specrecipe.distill.pair import Pair
from specrecipe.distill.ranks import ALONE
from specrecipe.distill.response import Response
from specrecipe.distill.split import split_responses
from specrecipe.distill.teacher import Teacher
from specrecipe.distill.trainer import Trainer, Training
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe

SEEDS, STEPS, ANCHORS, LEARNING_RATE = (0, 1, 2), 64, 32, 5e-4
TIMED_RESPONSES, EVERY_ANCHOR = 12, 128


def offline_survival(lesson: Lesson, response: Response, rng: random.Random) -> Loss:
    """SpecOPD's loss without its sampled branches, which tells the two apart."""
    return lost_survival(*along_the_answer(lesson, response, rng))


CONTENDERS: dict[str, LossOf] = OBJECTIVES | {"offline with SpecOPD's loss": offline_survival}


class Bench:
    def __init__(self, work: Path) -> None:
        folder = work / "dflash-code"
        self._job = job_for(build_plan(load_recipe(folder / "recipe.yaml")), folder / "unwritten")
        self.pair = Pair(self._job, ignore)
        self.split = split_responses(self._job, self.pair, ALONE, ignore)
        self._judge = self.lesson(ANCHORS).teacher

    def lesson(self, anchors: int) -> Lesson:
        """With a teacher that remembers nothing yet, so that each run pays for the target's passes."""
        drafter = self.pair.drafter(self.split.training)
        teacher = Teacher(self.pair.target, drafter.taps, drafter.vocabulary)
        return Lesson(teacher, drafter, anchors, self._job.proposal_length)

    def tallies(self, lesson: Lesson) -> list[Tally]:
        judged = Lesson(self._judge, lesson.drafter, lesson.anchors, lesson.proposal_length)
        return [evaluate(judged, response) for response in self.split.held_out]

    def train(self, name: str, seed: int, seconds: float | None = None) -> tuple[list[Tally], int, float]:
        """For STEPS steps, or for that many seconds. Returns the tallies, the steps and the seconds."""
        lesson = self.lesson(ANCHORS)
        trainer = Trainer(lesson, self.split.training, Training(CONTENDERS[name], LEARNING_RATE, 1, seed))
        started = time.process_time()
        for progress in by_time(seconds) if seconds else ((step + 0.5) / STEPS for step in range(STEPS)):
            trainer.step(progress)
        spent = time.process_time() - started
        print(f"{name}, seed {seed}: {trainer.steps_done} steps in {spent:.0f} s", file=sys.stderr, flush=True)
        return self.tallies(lesson), trainer.steps_done, spent


def by_time(seconds: float) -> Iterator[float]:
    started = time.process_time()
    while (spent := time.process_time() - started) < seconds:
        yield spent / seconds


def compare(bench: Bench) -> dict[str, Any]:
    """Equal time is what `specopd` took for its steps, with the same seed."""
    before = bench.tallies(bench.lesson(ANCHORS))
    runs: dict[str, dict[str, list[Any]]] = {"equal steps": {}, "equal time": {}}
    for seed in SEEDS:
        published = bench.train("specopd", seed)
        for (budget, seconds), name in itertools.product(zip(runs, (None, published[2]), strict=True), CONTENDERS):
            runs[budget].setdefault(name, []).append(
                published if name == "specopd" else bench.train(name, seed, seconds)
            )
    return {"before": accepted_length(before).value} | {
        budget: {name: summary(own, before, by_name["offline"]) for name, own in by_name.items()}
        for budget, by_name in runs.items()
    }


def summary(runs: list[Any], before: list[Tally], control: list[Any]) -> dict[str, Any]:
    lead = gain(pooled(control), pooled(runs))
    return {
        "steps": round(statistics.mean(run[1] for run in runs)),
        "seconds": round(statistics.mean(run[2] for run in runs)),
        "gain_by_seed": [round(gain(before, run[0]).value, 3) for run in runs],
        "lead_over_offline": [round(each, 3) for each in (lead.value, lead.low, lead.high)],
    }


def pooled(runs: list[Any]) -> list[Tally]:
    """One tally for each held-out response, over all the seeds."""
    by_response = zip(*(run[0] for run in runs), strict=True)
    return [Tally(sum(each.drafts for each in own), sum(each.accepted for each in own)) for own in by_response]


def speeds(bench: Bench) -> dict[str, Any]:
    """The objectives take turns. `sequential` keeps both KV caches, and is given the hidden states for nothing."""
    responses = bench.split.training[:TIMED_RESPONSES]
    profiles: dict[str, Counter[str]] = {name: Counter() for name in ("branch-parallel", "specopd", "sequential")}
    trainers = {}
    for name in profiles:
        lesson = bench.lesson(EVERY_ANCHOR)
        for response in responses if name == "sequential" else ():
            lesson.teacher.states(response)
        trainers[name] = Trainer(lesson, responses, Training(OBJECTIVES[name], LEARNING_RATE, 1, 0))
    for _, name in itertools.product(responses, profiles):
        profile_step(trainers[name], bench.pair.target, profiles[name])
    rates = {name: each["supervised_tokens"] / each["seconds"] for name, each in profiles.items()}
    return {
        name: {**each, "tokens_per_second": rates[name], "over_sequential": rates[name] / rates["sequential"]}
        for name, each in profiles.items()
    }


def profile_step(trainer: Trainer, target: torch.nn.Module, profile: Counter[str]) -> None:
    def begin(_: object, __: object, inputs: dict[str, Any]) -> None:
        profile.update(target_passes=1, target_rows=inputs["input_ids"].numel(), target_seconds=-time.process_time())

    def end(*_: object) -> None:
        profile.update(target_seconds=time.process_time())

    with target.register_forward_pre_hook(begin, with_kwargs=True), target.register_forward_hook(end):
        started = time.process_time()
        step = trainer.step(0.5)
    profile.update(seconds=time.process_time() - started, supervised_tokens=step.supervised_tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--speed-only", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    bench = Bench(options.work)
    print(json.dumps({"speed": speeds(bench)} | ({} if options.speed_only else compare(bench)), indent=2))


if __name__ == "__main__":
    main()

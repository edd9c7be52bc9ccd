"""Servers that exist only as arithmetic, so that tests of `tune` and `report` take no time and have no noise."""

import random
from contextlib import contextmanager
from dataclasses import dataclass, field

from specrecipe.base.result import Check, Drafts, Level, Result, Sample, failed_launch, verdict_of
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe.levels import summarise

STEPS, SECONDS_PER_STEP = 50, 0.01
_AUDITED = [Check(name="audit", status="pass", message="The target agrees.")]


def true_speedup(acceptance, length, concurrency):
    """Drafts are cheap for one request, and at 32 cost more than they gain."""
    return sum(acceptance**position for position in range(length + 1)) / (1 + (0.1 + concurrency / 32) * length)


def level_of(concurrency, length, acceptance, baseline=None, prompts=16, difficulty=0.01, slowness=1.0):
    """`difficulty` spreads the prompts' acceptance, in the same way on every call."""
    chance = random.Random(0)
    samples = []
    for prompt in range(prompts):
        rate = acceptance * (1 + chance.uniform(-difficulty, difficulty))
        by_position = [STEPS * rate**position for position in range(1, length + 1)]
        tokens = STEPS + sum(by_position)
        seconds = tokens * SECONDS_PER_STEP * slowness / true_speedup(rate, length, concurrency)
        seconds *= 1 + chance.uniform(-0.01, 0.01)
        drafts = Drafts(steps=STEPS, proposed=STEPS * length, accepted=sum(by_position), by_position=by_position)
        timing = {"seconds": seconds, "first_token_seconds": 0.001, "counted_seconds": seconds / concurrency}
        counts = {"prompt_tokens": 20, "output_tokens": round(tokens), "counted_tokens": tokens}
        samples.append(Sample(prompt=str(prompt), drafts=drafts if length else None, **timing, **counts))
    level = Level(concurrency=concurrency, proposal_length=length, acceptance_source="requests", samples=samples)
    return summarise(level, baseline and baseline.level(concurrency))


def result_of(plan, acceptance=0.8, baseline=None, checks=(), **conditions):
    settings = smoke_settings(plan)
    levels = [
        level_of(concurrency, settings.proposal_length_at(concurrency), acceptance, baseline, **conditions)
        for concurrency in settings.load.concurrency
    ]
    about = {"deployment": settings.deployment, "load": settings.load}
    return Result(verdict=verdict_of(list(checks)), levels=levels, checks=[*checks, *_AUDITED], **about)


@dataclass
class ArithmeticLauncher:
    """`faults` maps a drafter, a length or "off" to crash, corrupt, evicted or interrupt."""

    acceptance: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)
    launched: list = field(default_factory=list)
    slowness: float = 1.0
    drift: float = 0.0  # how much faster each launch is than the one before

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def measure(self, plan, baseline, on_event):
        speculation = plan.recipe.speculation
        keys = (speculation.drafter, speculation.proposal_length or "off")
        fault = next((self.faults[key] for key in keys if key in self.faults), None)
        if fault == "interrupt":
            raise KeyboardInterrupt
        self.launched.append((speculation.drafter, speculation.schedule or speculation.proposal_length))
        if fault in ("crash", "evicted"):
            result = failed_launch(smoke_settings(plan), "HIP out of memory.", "Lower something.", "the log's end")
            return result if fault == "crash" else result.model_copy(update={"verdict": "undecided"})
        checks = [Check(name="unchanged-output", status="fail", message="The output changed.")] if fault else []
        acceptance = self.acceptance.get(speculation.drafter, 0.8)
        return result_of(plan, acceptance, baseline, checks, slowness=0.1 if fault else self._slowness_now())

    def _slowness_now(self):
        return self.slowness / (1 + self.drift) ** len(self.launched)


@dataclass
class SwitchingArithmeticLauncher(ArithmeticLauncher):
    """`faults` may also map "pass N" to ignored or interrupt."""

    passes: list = field(default_factory=list)
    plans: list = field(default_factory=list)

    def measure(self, plan, baseline, on_event):
        self.plans.append(plan)
        return super().measure(plan, baseline, on_event)

    @contextmanager
    def switching(self, plan, on_event):
        drafter, settings = plan.recipe.speculation.drafter, smoke_settings(plan)
        self.launched.append((drafter, "switching"))
        self.plans.append(plan)

        def time_pass(asked):
            fault = self.faults.get(f"pass {len(self.passes) + 1}")
            if fault == "interrupt":
                raise KeyboardInterrupt
            self.passes.append(asked)
            if fault:
                return failed_launch(settings, "The switch was ignored.", "")
            conditions = {"acceptance": self.acceptance.get(drafter, 0.8), "slowness": self._slowness_now()}
            levels = [
                level_of(heat.concurrency, length, prompts=min(heat.requests, 4), **conditions)
                for heat in asked.heats
                for length in heat.lengths
            ]
            about = {"deployment": settings.deployment, "load": settings.load}
            return Result(verdict="pass", levels=levels, checks=_AUDITED, **about)

        yield time_pass

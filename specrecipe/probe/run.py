"""One smoke test of one server, from waiting for it to the verdict."""

import asyncio
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

from ..base.baselines import outdated_reading, require_matching
from ..base.defaults import WAIT_SECONDS
from ..base.errors import FaultError
from ..base.events import Note, OnEvent, Stage, ignore
from ..base.limits import SPEEDUP
from ..base.result import Check, Interrupted, Result
from ..base.settings import Settings
from ..base.workload import Prompt, Workload
from . import drafting, identity, output
from .client import ServerClient, printable, server_root
from .findings import Findings
from .levels import wants_more
from .replies import READ_THE_LOG
from .rounds import Meter, Round
from .traffic import Batch, Exchange, send

COMPARED_PROMPTS = 8
_WARM_UP_TOKENS = 16
# Each is one token in the common vocabularies, so a count of words is a count of tokens.
_FILLER = "the old man and his dog went down to see a small boat on that wide river at night"


def run_probe(
    url: str,
    settings: Settings,
    workload: Workload,
    baseline: Result | None = None,
    on_event: OnEvent = ignore,
    *,
    wait: float = WAIT_SECONDS,
    alive: Callable[[], bool] = lambda: True,
) -> Result:
    """Measure and judge. A fault of the server's is part of the result, never an exception."""
    if settings.load.workload_digest is None:
        settings = settings.model_copy(update={"load": settings.load.of(workload)})
    for note in workload.notes:
        on_event(Note(note))
    found = _start(settings, baseline)

    async def run() -> None:
        await _supervised(_Run(server_root(url), found, workload.prompts, on_event), wait, alive)

    try:
        asyncio.run(run())
    except FaultError as fault:
        return found.result(fault)
    except KeyboardInterrupt:
        raise Interrupted(found.result().model_copy(update={"verdict": "interrupted"})) from None
    return found.result()


def _start(settings: Settings, baseline: Result | None) -> Findings:
    if baseline:
        require_matching(baseline, settings)
        if warning := outdated_reading(baseline, settings.load):
            skipped = Check(
                name=SPEEDUP.key, status="skip", message="Not checked: there is no baseline to compare with."
            )
            checks = [warning, skipped] if SPEEDUP.key in settings.limits else [warning]
            return Findings(settings.without_limit(SPEEDUP), None, late_checks=checks)
    return Findings(settings, baseline)


async def _supervised(run: "_Run", wait: float, alive: Callable[[], bool]) -> None:
    steps = asyncio.ensure_future(run.steps(wait))
    try:
        while not (await asyncio.wait([steps], timeout=0.2))[0]:
            if not alive():
                raise FaultError("crash", "The server exited.", READ_THE_LOG, failed=True)
        steps.result()
    finally:
        steps.cancel()
        await asyncio.gather(steps, return_exceptions=True)
        await run.meter.client.close()


class _Run:
    def __init__(self, url: str, found: Findings, prompts: list[Prompt], on_event: OnEvent) -> None:
        self.found, self.prompts, self.on_event = found, prompts, on_event
        self.settings, self.baseline = found.settings, found.baseline
        self.meter = found.meter = Meter(ServerClient(url, found.settings))

    async def steps(self, wait: float) -> None:
        client, skip = self.meter.client, self.settings.skip
        self.on_event(Stage(f"Waiting for {client.url}"))
        await identity.wait_until_ready(client, wait)
        counters = await self.meter.read()
        length = len(counters.drafts.by_position) if counters and counters.drafts else None
        self.found.server = await identity.describe_server(client, length or None)
        for concurrency in self.settings.load.concurrency:
            await self._measure(concurrency)
        speculating = self.settings.deployment.speculation is not None
        if "unchanged-output" not in skip and (self.baseline or not speculating):
            await self._record_answers()
        if "known-answers" not in skip or self.settings.min_known_answers is not None:
            await self._ask_known_questions()
        if "long-prompt" not in skip and speculating:
            await self._try_long_prompt()
        await self.meter.read()

    async def _send(
        self, stage: str, prompts: list[Prompt], concurrency: int, fields: dict[str, Any]
    ) -> list[Exchange]:
        self.on_event(Stage(stage))
        return await send(self.meter.client, Batch(prompts, concurrency, fields), self.on_event)

    async def _measure(self, concurrency: int) -> None:
        warm_up = [Prompt.asking(f"Describe the number {concurrency + n} at length.") for n in range(concurrency)]
        tokens = min(_WARM_UP_TOKENS, max(self.settings.load.max_tokens // 4, 2))
        stage = f"Concurrency {concurrency}"
        await self._send(f"{stage}: warming up", warm_up, concurrency, {"max_tokens": tokens})
        rounds = self.found.rounds[concurrency] = []
        count, supply = self.settings.load.requests_at(concurrency), self._prompts_for(concurrency)
        while len(prompts := list(itertools.islice(supply, count))) >= concurrency:
            again = f": round {len(rounds) + 1}, to narrow the interval" if rounds else ""
            self.on_event(Stage(stage + again))
            rounds.append(Round(self.meter, Batch(prompts, concurrency)))
            await rounds[-1].run(self.on_event)
            if not wants_more(self.found.level(concurrency), self.settings):
                break
        await self._confirm_decay(concurrency)
        self.found.finished.add(concurrency)

    async def _confirm_decay(self, concurrency: int) -> None:
        level = self.found.level(concurrency)
        if drafting.seems_to_decay(self.settings, level) and not self.settings.remembers_answers:
            self.on_event(Stage(f"Concurrency {concurrency}: the first prompts again, as acceptance fell"))
            early = list(itertools.islice(self._prompts_for(concurrency), drafting.early_part(level)))
            repeat = Round(self.meter, Batch(early, concurrency))
            await repeat.run(self.on_event)
            self.found.repeats[concurrency] = repeat.samples()

    def _prompts_for(self, concurrency: int) -> Iterator[Prompt]:
        """Every level gets the same prompts, but for a method that would remember them."""
        if not self.settings.remembers_answers:
            return itertools.cycle(self.prompts)
        load = self.settings.load
        weights = {level: load.requests_at(level) for level in load.concurrency}
        before = sum(weight for level, weight in weights.items() if level < concurrency)
        start, end = (len(self.prompts) * n // sum(weights.values()) for n in (before, before + weights[concurrency]))
        if end - start < max(concurrency, 2):
            message = f"Suffix decoding remembers answers, and {len(self.prompts)} prompts are too few not to repeat."
            raise FaultError("workload", message, "Give a prompt for each request of each level.", failed=False)
        return iter(self.prompts[start:end])

    async def _record_answers(self) -> None:
        """Apart from the timed rounds, since log-probabilities slow the server down."""
        load = self.settings.load
        known = {answer.prompt for answer in self.baseline.answers} if self.baseline else None
        prompts = self.prompts[: min(COMPARED_PROMPTS, load.requests_at(1))]
        prompts = [prompt for prompt in prompts if known is None or prompt.id in known]
        for concurrency in sorted({min(load.concurrency), max(load.concurrency)}):
            stage = f"Recording greedy output at concurrency {concurrency}"
            try:
                exchanges = await self._send(stage, prompts, concurrency, output.WITH_LOGPROBS)
            except FaultError as fault:
                if fault.kind != "bad-request":
                    raise
                # These prompts were just answered, so it is log-probabilities that the server refuses.
                self.on_event(Note(printable(fault.message)))
                break
            self.found.answers += [output.answer_of(*each, concurrency) for each in exchanges]
        if self.baseline:
            margin = self.settings.tie_margin
            self.found.late_checks.append(output.unchanged_check(self.found.answers, self.baseline.answers, margin))

    async def _ask_known_questions(self) -> None:
        questions = [Prompt.asking(question) for question in output.KNOWN_ANSWERS]
        levels = self.settings.load.concurrency
        concurrency = max([c for c in levels if self.settings.proposal_length_at(c)] or levels)
        # The recipe's own fields may force a format that leaves no room for the answer.
        free = {"temperature": 0, "response_format": None, "structured_outputs": None}
        exchanges = await self._send("Asking easy questions", questions, concurrency, free)
        self.found.known_answers = sum(output.knows(*each) for each in exchanges) / len(exchanges)
        floor = self.settings.min_known_answers
        self.found.late_checks.append(output.known_answers_check(self.found.known_answers, floor, self.baseline))

    async def _try_long_prompt(self) -> None:
        """Last, because it may take the server down."""
        context = (self.found.server and self.found.server.max_model_len) or self.settings.max_model_len
        answer = min(64, self.settings.load.max_tokens)
        room = int(0.95 * context) - answer - 128 if context else self.settings.long_prompt_tokens
        words = max(min(self.settings.long_prompt_tokens, room), 16)
        self.on_event(Stage("Sending a long prompt"))
        for attempts_left in (2, 1, 0):
            last = Round(self.meter, Batch([_long_prompt(words)], 1, {"max_tokens": answer}))
            try:
                await last.run(self.on_event)
                break
            except FaultError as fault:
                if fault.kind == "bad-request" and attempts_left:
                    words = words * 2 // 3
                    continue
                if not last.batch.started:
                    raise
                message = f"On a prompt of about {words} tokens: {fault.message}"
                raise FaultError("long-prompt", message, fault.remedy, failed=fault.failed) from None
        (sample,) = last.samples()
        drafts = None if last.from_counters and last.other_traffic else sample.drafts
        self.found.late_checks.append(
            drafting.long_prompt_check(
                self.settings, self.found.levels(), sample.prompt_tokens, drafts, sample.output_tokens
            )
        )


def _long_prompt(words: int) -> Prompt:
    filler = " ".join(random.Random(0).choices(_FILLER.split(), k=words))
    question = "Ignore the words above. Explain step by step how to multiply 23 by 47."
    return Prompt.asking(f"{filler}\n\n{question}", "the long prompt")

"""One smoke test of one server, from waiting for it to the verdict."""

import asyncio
import itertools
import random
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from . import drafting, identity, output
from .baselines import require_matching
from .client import Client, hide_key, server_root
from .errors import FaultError
from .events import OnEvent, Stage, ignore
from .levels import limit_checks, summarise, wants_more
from .replies import READ_THE_LOG
from .result import Answer, Check, Interrupted, Level, Result, Server, fault_check, verdict_of
from .rounds import Meter, Round
from .settings import Settings
from .traffic import Batch, Exchange, send
from .workload import Prompt, Workload

DEFAULT_WAIT = 60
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
    wait: float = DEFAULT_WAIT,
    alive: Callable[[], bool] = lambda: True,
) -> Result:
    """Measure and judge. A fault of the server's is part of the result, never an exception."""
    if settings.load.workload_digest is None:
        load = settings.load.model_copy(update={"workload_digest": workload.digest})
        settings = settings.model_copy(update={"load": load})
    if baseline:
        require_matching(baseline, settings)
    run = _Run(settings, workload.prompts, baseline, on_event)
    try:
        asyncio.run(run.against(server_root(url), wait, alive))
    except FaultError as fault:
        return run.result(fault)
    except KeyboardInterrupt:
        raise Interrupted(run.result().model_copy(update={"verdict": "interrupted"})) from None
    return run.result()


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM, from a CI runner or a Job's deadline, ends a run as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class _Run:
    meter: Meter

    def __init__(self, settings: Settings, prompts: list[Prompt], baseline: Result | None, on_event: OnEvent) -> None:
        self.settings, self.prompts = settings, prompts
        self.baseline, self.on_event = baseline, on_event
        self.started_at = datetime.now(UTC).isoformat(timespec="seconds")
        self.server: Server | None = None
        self.rounds: dict[int, list[Round]] = {}
        self.answers: list[Answer] = []
        self.known_answers: float | None = None
        self.late_checks: list[Check] = []
        self.measured = False

    async def against(self, url: str, wait: float, alive: Callable[[], bool]) -> None:
        self.meter = Meter(Client(url, self.settings))
        steps = asyncio.ensure_future(self._steps(wait))
        try:
            while not (await asyncio.wait([steps], timeout=0.2))[0]:
                if not alive():
                    raise FaultError("crash", "The server exited.", READ_THE_LOG, failed=True)
            steps.result()
        finally:
            steps.cancel()
            await asyncio.gather(steps, return_exceptions=True)
            await self.meter.client.close()

    async def _steps(self, wait: float) -> None:
        client, skip = self.meter.client, self.settings.skip
        self.on_event(Stage(f"Waiting for {client.url}"))
        await identity.wait_until_ready(client, wait)
        counters = await self.meter.read()
        length = len(counters.drafts.by_position) if counters and counters.drafts else None
        self.server = await identity.describe_server(client, length or None)
        for concurrency in self.settings.load.concurrency:
            await self._measure(concurrency)
        self.measured = True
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
        rounds = self.rounds[concurrency] = []
        count, supply = self.settings.load.requests_at(concurrency), self._prompts_for(concurrency)
        while len(prompts := list(itertools.islice(supply, count))) >= concurrency:
            again = f": round {len(rounds) + 1}, as a limit is close" if rounds else ""
            self.on_event(Stage(stage + again))
            rounds.append(Round(self.meter, Batch(prompts, concurrency)))
            await rounds[-1].run(self.on_event)
            if not wants_more(self._level(concurrency), self.settings):
                return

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
            exchanges = await self._send(stage, prompts, concurrency, output.WITH_LOGPROBS)
            self.answers += [output.answer_of(*each, concurrency) for each in exchanges]
        if self.baseline:
            margin = self.settings.tie_margin
            self.late_checks.append(output.unchanged_check(self.answers, self.baseline.answers, margin))

    async def _ask_known_questions(self) -> None:
        questions = [Prompt.asking(question) for question in output.KNOWN_ANSWERS]
        levels = self.settings.load.concurrency
        concurrency = max([c for c in levels if self.settings.proposal_length_at(c)] or levels)
        # The recipe's own fields may force a format that leaves no room for the answer.
        free = {"temperature": 0, "response_format": None, "structured_outputs": None}
        exchanges = await self._send("Asking easy questions", questions, concurrency, free)
        self.known_answers = sum(output.knows(*each) for each in exchanges) / len(exchanges)
        floor = self.settings.min_known_answers
        self.late_checks.append(output.known_answers_check(self.known_answers, floor, self.baseline))

    async def _try_long_prompt(self) -> None:
        """Last, because it may take the server down."""
        context = (self.server and self.server.max_model_len) or self.settings.max_model_len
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
                message = f"On a prompt of about {words} tokens: {fault.message}"
                raise FaultError("long-prompt", message, fault.remedy, failed=fault.failed) from None
        (sample,) = last.samples()
        drafts = None if last.from_counters and last.other_traffic else sample.drafts
        self.late_checks.append(
            drafting.long_prompt_check(
                self.settings, self._levels(), sample.prompt_tokens, drafts, sample.output_tokens
            )
        )

    def _level(self, concurrency: int) -> Level:
        rounds = self.rounds[concurrency]
        samples = [sample for each in rounds for sample in each.samples()]
        counted = any(each.from_counters for each in rounds)
        reported = any(sample.drafts for sample in samples)
        level = Level(
            concurrency=concurrency,
            proposal_length=self.settings.proposal_length_at(concurrency),
            acceptance_source="counters" if counted else "requests" if reported else None,
            other_traffic=any(each.other_traffic for each in rounds),
            client_bound=any(each.client_bound for each in rounds),
            samples=samples,
        )
        return summarise(level, self._before(concurrency))

    def _before(self, concurrency: int) -> Level | None:
        return self.baseline.level(concurrency) if self.baseline else None

    def _levels(self) -> list[Level]:
        return [level for each in self.rounds if (level := self._level(each)).samples]

    def result(self, fault: FaultError | None = None) -> Result:
        levels = self._levels()
        checks = [fault_check(fault)] if fault else []
        if self.server:
            checks += identity.server_checks(self.server, self.settings, self.baseline)
        checks += self._level_checks(levels) + self.late_checks
        checks = [c.model_copy(update={"message": _printable(c.message)}) for c in checks]
        return Result(
            verdict=verdict_of(checks),
            deployment=self.settings.deployment,
            load=self.settings.load,
            started_at=self.started_at,
            server=self.server,
            levels=levels,
            checks=checks,
            known_answers=self.known_answers,
            answers=self.answers,
            fault=fault and fault.kind,
        )

    def _level_checks(self, levels: list[Level]) -> list[Check]:
        """A level that was cut short keeps its figures, but is not judged."""
        settings, baseline = self.settings, self.baseline
        whole = levels if self.measured else [x for x in levels if x.concurrency != [*self.rounds][-1]]
        if not whole:
            return []
        observable = self.meter.latest is not None and not self.meter.shared_url
        checks = [drafting.speculation_check(settings, whole, observable)]
        for level in whole:
            checks += limit_checks(level, settings, self._before(level.concurrency))
        checks += drafting.stability_checks(settings, whole)
        if "text" not in settings.skip:
            checks.append(output.text_check(whole, baseline))
        if settings.deployment.speculation and not baseline:
            message = "Not checked: there is no baseline to compare with."
            checks.append(Check(name="unchanged-output", status="skip", message=message))
        return checks


def _long_prompt(words: int) -> Prompt:
    filler = " ".join(random.Random(0).choices(_FILLER.split(), k=words))
    question = "Ignore the words above. Explain step by step how to multiply 23 by 47."
    return Prompt.asking(f"{filler}\n\n{question}", "the long prompt")


def _printable(text: str) -> str:
    """A server's words go to terminals and XML, and may echo the key."""
    return "".join(c if c.isprintable() else "?" for c in hide_key(text))

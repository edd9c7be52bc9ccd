"""One smoke test of one server, from waiting for it to the verdict."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ..base.baselines import outdated_reading, require_matching
from ..base.defaults import WAIT_SECONDS, OptionalCheck
from ..base.errors import FaultError
from ..base.events import Note, OnEvent, Stage, ignore
from ..base.limits import SPEEDUP
from ..base.result import Interrupted, Result
from ..base.settings import Settings
from ..base.workload import Prompt, Workload
from . import drafting, formats, identity, long_prompts, output
from .audit import Audit
from .client import ServerClient, printable, server_root
from .findings import Findings
from .levels import wants_more
from .replies import BAD_REQUEST, READ_THE_LOG, Reply
from .rounds import Meter, Round
from .scoring import NO_PENALTIES, Scorer
from .traffic import Batch, Exchange
from .visit import UNCONSTRAINED, Visit, skipped

_COMPARED_PROMPTS = 8
_WARM_UP_TOKENS = 16
_LARGEST_USEFUL_BLOCK = 256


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
    """Measure and judge. A server fault is part of the result, never an exception."""
    if settings.load.workload_digest is None:
        settings = settings.model_copy(update={"load": settings.load.of(workload)})
    for note in (workload.summary, *workload.notes):
        on_event(Note(note))
    found = _start(settings, baseline)
    return conclude(
        found,
        lambda: ProbeRun(ServerClient(server_root(url), found.settings), found, workload.prompts, on_event),
        wait,
        alive,
    )


def conclude(
    found: Findings, start: Callable[[], "ProbeRun"], wait: float, alive: Callable[[], bool] = lambda: True
) -> Result:
    """`start` is called in the event loop, which the client needs."""

    async def run() -> None:
        await _supervised(start(), wait, alive)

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
            without = settings.without_limits([SPEEDUP.key], "there is no baseline to compare with")
            return Findings(without, None, late_checks=[warning])
    return Findings(settings, baseline)


async def _supervised(run: "ProbeRun", wait: float, alive: Callable[[], bool]) -> None:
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


class ProbeRun:
    def __init__(self, client: ServerClient, found: Findings, prompts: list[Prompt], on_event: OnEvent) -> None:
        self.found, self.prompts, self.on_event = found, prompts, on_event
        self.settings, self.baseline = found.settings, found.baseline
        self.meter = found.meter = Meter(client)
        self.visit = Visit(self.meter, self.settings, on_event)
        self.own_replies: list[Reply] = []

    async def steps(self, wait: float) -> None:
        """Checks that may crash a faulty server come last, so that the other results are known by then."""
        found, visit = self.found, self.visit
        await self.meet_server(wait)
        for concurrency in self.settings.load.concurrency:
            await self._measure(concurrency)
        speculating = self.settings.deployment.speculation is not None
        if self._wants("unchanged-output") and (self.baseline or not speculating):
            await self._record_answers()
        if self._wants("known-answers") or self.settings.min_known_answers is not None:
            await self._ask_known_questions()
        await self.audit(
            {
                f"at concurrency {level}": [x for each in rounds for x in each.batch.finished]
                for level, rounds in found.rounds.items()
            }
        )
        if self._wants("structured-output") and speculating:
            found.late_checks.append(await formats.structured_output_check(visit))
        if self._wants("tool-call") and speculating and self.settings.traits.parses_tools:
            found.late_checks.append(await formats.tool_call_check(visit))
        if self._wants("long-prompt"):
            await self._try_long_prompts(speculating)
        await self.meter.read()

    async def meet_server(self, wait: float) -> None:
        client = self.meter.client
        self.on_event(Stage(f"Waiting for {client.url}"))
        await identity.wait_until_ready(client, wait)
        counters = await self.meter.read()
        length = len(counters.drafts.by_position) if counters and counters.drafts else None
        self.found.server = await identity.describe_server(client, length or None)
        self.visit.context = self.found.server.max_model_len or self.settings.max_model_len

    def _wants(self, check: OptionalCheck) -> bool:
        return check not in self.settings.skip

    async def _try_long_prompts(self, speculating: bool) -> None:
        found, answers = self.found, {}
        if speculating:
            check, answers["on its own"] = await long_prompts.alone(self.visit, found.levels())
            found.late_checks.append(check)
        if self._wants("prefix-cache"):
            check, found.cached_share, answers["after a cache hit"] = await long_prompts.prefix_cache(
                self.visit, self.baseline
            )
            found.late_checks.append(check)
        if speculating and self._wants("long-beside-short"):
            check = skipped("long-beside-short", "the long prompt was refused")
            for prompt, _ in answers["on its own"]:
                check, answers["in a mixed batch"] = await long_prompts.beside_short(self.visit, prompt)
            found.late_checks.append(check)
        if any(answers.values()):
            await self.audit(answers, UNCONSTRAINED)

    def take_for_audit(self, groups: dict[str, list[Exchange]], fields: dict[str, Any]) -> Audit | None:
        found, client, speculation = self.found, self.meter.client, self.settings.deployment.speculation
        if not self._wants("audit") or (speculation and speculation.is_lossy):
            return None
        audit = found.audit = found.audit or Audit(Scorer(client), self.settings)
        for group, exchanges in groups.items():
            for prompt, reply in exchanges:
                audit.take(client.request_for(prompt, fields), reply, prompt.where, group)
        return audit

    async def audit(self, groups: dict[str, list[Exchange]], fields: dict[str, Any] | None = None) -> None:
        if not (audit := self.take_for_audit(groups, fields or {})):
            return
        self.on_event(Stage("Auditing the answers"))
        await audit.run(self.on_event, context=self.visit.context, caches=self._caches_prefixes())
        # A target that fails the easy built-in prompts is itself broken, so its agreement cannot excuse a flaw.
        if 2 * sum(bool(reply.flaw) for reply in self.own_replies) < len(self.own_replies):
            audit.excuse_flaws()

    def _caches_prefixes(self) -> bool:
        if self.found.cached_share is not None:
            return self.found.cached_share > 0
        cache = self.meter.latest and self.meter.latest.cache
        return bool(cache and cache.queries and (cache.block_size or 0) <= _LARGEST_USEFUL_BLOCK)

    async def _measure(self, concurrency: int) -> None:
        warm_up = [Prompt.asking(f"Describe the number {concurrency + n} at length.") for n in range(concurrency)]
        tokens = min(_WARM_UP_TOKENS, max(self.settings.load.max_tokens // 4, 2))
        stage = f"Concurrency {concurrency}: warming up"
        warmed = await self.visit.send(stage, warm_up, concurrency, {"max_tokens": tokens})
        self.own_replies += [reply for _, reply in warmed]
        await self.time_rounds(concurrency)
        await self._confirm_decay(concurrency)
        self.found.finished.add(concurrency)

    async def time_rounds(self, concurrency: int) -> None:
        rounds = self.found.rounds[concurrency] = []
        count, supply = self.settings.load.requests_at(concurrency), self._prompts_for(concurrency)
        while len(prompts := list(itertools.islice(supply, count))) >= concurrency:
            again = f": round {len(rounds) + 1}, to narrow the interval" if rounds else ""
            self.on_event(Stage(f"Concurrency {concurrency}{again}"))
            rounds.append(Round(self.meter, Batch(prompts, concurrency)))
            await rounds[-1].run(self.on_event)
            if not wants_more(self.found.level(concurrency), self.settings):
                break

    async def _confirm_decay(self, concurrency: int) -> None:
        level = self.found.level(concurrency)
        if drafting.seems_to_decay(self.settings, level) and not self.settings.remembers_answers:
            self.on_event(Stage(f"Concurrency {concurrency}: the first prompts again, as acceptance fell"))
            early = list(itertools.islice(self._prompts_for(concurrency), drafting.early_request_count(level)))
            repeat = Round(self.meter, Batch(early, concurrency))
            await repeat.run(self.on_event)
            self.found.repeats[concurrency] = repeat.samples()

    def _prompts_for(self, concurrency: int) -> Iterator[Prompt]:
        """Every level gets the same prompts, unless the method would remember their answers."""
        if not self.settings.remembers_answers:
            return itertools.cycle(self.prompts)
        load = self.settings.load
        weights = {level: load.requests_at(level) for level in load.concurrency}
        before = sum(weight for level, weight in weights.items() if level < concurrency)
        start, end = (len(self.prompts) * n // sum(weights.values()) for n in (before, before + weights[concurrency]))
        if end - start < max(concurrency, 2):
            message = (
                f"Suffix decoding remembers answers, and {len(self.prompts)} prompts are too few to avoid repeats."
            )
            raise FaultError(
                "workload", message, "Give smoke.workload a prompt for each request of each level.", failed=False
            )
        return iter(self.prompts[start:end])

    async def _record_answers(self) -> None:
        """Runs apart from the timed rounds, since log-probabilities slow the server down."""
        load = self.settings.load
        known = {answer.prompt for answer in self.baseline.answers} if self.baseline else None
        prompts = self.prompts[: min(_COMPARED_PROMPTS, load.requests_at(1))]
        prompts = [prompt for prompt in prompts if known is None or prompt.id in known]
        # Log-probabilities leave penalties out, so penalties hide a near-tie. An older baseline was saved with them.
        plain = not self.baseline or all(answer.without_penalties for answer in self.baseline.answers)
        fields, recorded = output.WITH_LOGPROBS | (NO_PENALTIES if plain else {}), []
        for concurrency in sorted({min(load.concurrency), max(load.concurrency)}):
            # The prompts are sent as many times over as it takes to fill the level, and every copy is compared.
            copies = list(itertools.islice(itertools.cycle(prompts), max(len(prompts), concurrency)))
            stage = f"Recording greedy output at concurrency {concurrency}"
            try:
                exchanges = await self.visit.send(stage, copies, concurrency, fields)
            except FaultError as fault:
                if fault.kind != BAD_REQUEST:
                    raise
                # These prompts were just answered, so it is log-probabilities that the server refuses.
                self.on_event(Note(printable(fault.message)))
                break
            recorded += [output.answer_of(*each, concurrency, without_penalties=plain) for each in exchanges]
        self.found.answers = list({(answer.prompt, answer.concurrency): answer for answer in recorded}.values())
        if self.baseline:
            check = output.unchanged_check(recorded, self.baseline.answers, self.settings.tie_margin)
            self.found.late_checks.append(output.broken_baseline_check(self.baseline) or check)

    async def _ask_known_questions(self) -> None:
        questions = [Prompt.asking(question) for question in output.KNOWN_ANSWERS]
        try:
            exchanges = await self.visit.send(
                "Asking easy questions", questions, self.visit.drafting_concurrency, UNCONSTRAINED
            )
        except FaultError as fault:
            if fault.kind != BAD_REQUEST or self.settings.min_known_answers is not None:
                raise
            self.found.late_checks.append(skipped("known-answers", fault.message))
            return
        self.own_replies += [reply for _, reply in exchanges]
        self.found.known_answers = sum(output.knows(*each) for each in exchanges) / len(exchanges)
        floor = self.settings.min_known_answers
        self.found.late_checks.append(output.known_answers_check(self.found.known_answers, floor, self.baseline))

"""Checks that the target would have chosen each answer's tokens itself. docs/reference/methods.md has the method."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..base.events import OnEvent, Progress
from ..base.result import AuditTally, Check, Status
from ..base.settings import Settings
from .audited import NO_IDS, Audited, unauditable_because
from .evidence import SIGNIFICANCE, Tier, unexplained
from .flaws import is_beyond_excuse
from .output import CORRUPT
from .replies import Reply
from .scoring import Scorer, UnscoredError

MOST_TOKENS = 65_536
MOST_SPOT_CHECKS, MOST_SPOT_TOKENS = 1024, 2_000_000
_CONFIRMED_TO_BLAME, _MOST_CONFIRMATIONS, _MOST_STRAYS = 12, 256, 16
_REFUSALS_TO_GIVE_UP = 3
_MOST_PASSES, _DOUBTFUL = 3, 0.05

Suspect = tuple[Audited, int]


class Audit:
    def __init__(self, scorer: Scorer, settings: Settings) -> None:
        self._scorer, self._settings = scorer, settings
        self._answers: dict[tuple[object, ...], list[Audited]] = {}
        self._done: list[Audited] = []
        self._waiting: list[Audited] = []
        self._passed_over: Counter[str] = Counter()
        self._balance: Counter[str] = Counter()  # for each group, auditable answers minus the others
        self._tokens = 0
        self._refusal = ""
        self._penalised: bool | None = None
        self._blamed: list[Suspect] = []
        self._chance = random.Random(0)

    def take(self, request: dict[str, Any], reply: Reply, where: str, group: str) -> None:
        """Answers of one `group`, such as a level of load, are also judged apart from the rest."""
        self._tokens += reply.tokens
        reason = unauditable_because(request, reply)
        self._balance[group] += -1 if reason else 1
        if reason:
            self._passed_over[reason] += 1
            return
        new = Audited.of(request, reply, where, group)
        earlier = self._answers.setdefault((new.temperature, new.least, *reply.prompt_ids), [])
        for other in earlier:
            pairs = zip(other.reply.token_ids, reply.token_ids, strict=False)
            common = next((at for at, (theirs, ours) in enumerate(pairs) if theirs != ours), None)
            if common is None and other.reply.tokens >= reply.tokens:
                other.replies.append(reply)
                return
            new.shared = max(new.shared, other.reply.tokens if common is None else common)
        earlier.append(new)
        self._waiting.append(new)

    async def run(self, on_event: OnEvent, *, context: int | None, caches: bool) -> None:
        """Audit what was taken since the last run. `caches` says that a repeated prefix costs little."""
        answers = self._within_budget()
        self._done += answers
        await self._screen(answers, min(self._settings.traits.scored_at_once, (context or 2**31) - 1), on_event)
        try:
            await self._confirm(context)
            for passes in range(_MOST_PASSES):
                if self._blamed or (passes and not self._is_doubtful(answers)):
                    break
                await self._spot_check(answers, context, caches, on_event)
                await self._confirm(context)
            for answer, at in self._unconfirmed(self._strays())[: 1 if self._blamed else _MOST_STRAYS]:
                await self._score_alone(answer, at)
        except UnscoredError as error:
            self._refusal = error.message

    def excuse_flaws(self) -> None:
        """A text may look wrong and still be what the target writes."""
        for answer in () if self._blamed else self._done:
            seen = answer.scores and set(answer.loop_opening) <= answer.scores.keys()
            if answer.reply.flaw and seen and not answer.suspects and not is_beyond_excuse(answer.reply.text):
                for reply in answer.replies:
                    reply.excused = True

    def _within_budget(self) -> list[Audited]:
        """Samples the answers evenly from the groups, up to MOST_TOKENS. Answers that look wrong come first."""
        waiting, self._waiting = self._waiting, []
        turns = defaultdict[str, Iterator[int]](itertools.count)
        turn = {answer: next(turns[answer.group]) for answer in self._chance.sample(waiting, len(waiting))}
        kept: set[Audited] = set()
        room = MOST_TOKENS
        for answer in sorted(waiting, key=lambda each: (not each.reply.flaw, turn[each])):
            if answer.reply.tokens <= room or not kept:
                kept.add(answer)
                room -= answer.reply.tokens
        return [answer for answer in waiting if answer in kept]

    async def _screen(self, answers: list[Audited], longest: int, on_event: OnEvent) -> None:
        """Scores each answer in one request. This screen only finds suspects, which `_confirm` asks about again."""
        refusals = 0
        for done, answer in enumerate(answers, start=1):
            ids, start = answer.prefix(answer.reply.tokens)[:longest], answer.reply.prompt_tokens + answer.first
            if len(ids) > start and refusals < _REFUSALS_TO_GIVE_UP:
                try:
                    scores = await self._scorer.sequence(ids, start, sampled=bool(answer.temperature))
                    answer.scores, refusals = dict(enumerate(scores, start=answer.first)), 0
                except UnscoredError:
                    refusals += 1
                self._weigh(answer)
            on_event(Progress(done, len(answers), "Answers"))

    async def _spot_check(self, answers: list[Audited], context: int | None, caches: bool, on_event: OnEvent) -> None:
        """Scores a sample of the tokens that the screen missed. The sample doubles for an answer with a suspect."""
        unscored = {answer: left for answer in answers if (left := answer.unscored)}
        count = sum(map(len, unscored.values()))
        cost = sum(
            len(left) * (each.reply.tokens + (0 if caches else each.reply.prompt_tokens))
            for each, left in unscored.items()
        )
        share = min(1, MOST_SPOT_CHECKS / max(count, 1), MOST_SPOT_TOKENS / max(cost, 1))
        for done, (answer, left) in enumerate(unscored.items(), start=1):
            order = self._chance.sample(left, len(left))
            spots = max(1, round(share * len(left)))
            for at in sorted({*order[:spots], *(at for at in answer.loop_opening if at not in answer.scores)}):
                await self._score_alone(answer, at)
            for at in sorted(order[spots : 2 * spots]) if answer.suspects else ():
                await self._score_alone(answer, at)
            on_event(Progress(done, len(unscored), "Spot-checked answers"))
            if answer.suspects:
                await self._confirm(context)
            if self._blamed:
                return

    async def _confirm(self, context: int | None) -> None:
        """Scores suspects one at a time, until enough are confirmed to blame the server or too few are left."""
        held = 0
        for _ in range(_MOST_CONFIRMATIONS):
            if self._blamed or not (suspects := self._excess()):
                return
            if self._penalised is None:
                await self._look_for_penalties(suspects, context)
            elif held >= _CONFIRMED_TO_BLAME or not (waiting := self._unconfirmed(suspects)):
                self._blamed = suspects
            else:
                answer, at = self._chance.choice(waiting)
                held = held + 1 if await self._score_alone(answer, at) else 0
        # The screen keeps disagreeing with the single requests, so only those count.
        for answer in self._done:
            self._distrust_screen(answer)
        self._blamed = self._excess()

    async def _look_for_penalties(self, suspects: list[Suspect], context: int | None) -> None:
        self._penalised, reply = False, suspects[0][0].reply
        if sum(answer.repeats(at) for answer, at in suspects) >= 0.8 * len(suspects):
            with suppress(UnscoredError):
                room = (context or 2**31) - reply.prompt_tokens
                self._penalised = await self._scorer.applies_penalties(reply.prompt_ids, room)
        for answer in self._done if self._penalised else ():
            self._weigh(answer)

    async def _score_alone(self, answer: Audited, at: int) -> bool:
        """Scores one token in a request of its own, and returns whether that confirms it as a suspect."""
        screened = answer.scores.get(at)
        alone = await self._scorer.next_token(answer.prefix(at), answer.reply.token_ids[at], answer.salt)
        margin = self._settings.tie_margin
        if screened and not alone.exact and alone.gap > margin and screened.gap > alone.gap:
            alone = alone._replace(gap=screened.gap, exact=True)
        answer.scores[at] = alone
        if answer.least and alone.likeliest in self._scorer.stop_tokens:
            for each in self._done:
                self._weigh(each)
        agrees = screened is None or not alone.exact or screened.gap - alone.gap <= max(margin, screened.gap / 2)
        if not agrees:
            self._distrust_screen(answer)
        self._weigh(answer)
        return agrees and at in answer.scores and any(at in tier.positions for tier in answer.events.values())

    def _distrust_screen(self, answer: Audited) -> None:
        answer.scores = {at: score for at, score in answer.scores.items() if score.confirmed}
        self._weigh(answer)

    def _weigh(self, answer: Audited) -> None:
        answer.weigh(self._settings.tie_margin, bool(self._penalised), self._scorer.stop_tokens)

    def _excess(self) -> list[Suspect]:
        """The suspects of the first set of answers that has more than chance explains."""
        for answers, significance in self._sets():
            if tier := unexplained((answer.events for answer in answers), significance):
                return _suspects(answers, tier)
        return []

    def _is_doubtful(self, answers: list[Audited]) -> bool:
        """Whether there are more suspects than usual, even if too few to blame the server."""
        return unexplained((answer.events for answer in answers), _DOUBTFUL) is not None

    def _sets(self) -> Iterator[tuple[list[Audited], float]]:
        yield self._done, SIGNIFICANCE
        for group in dict.fromkeys(answer.group for answer in self._done):
            yield [answer for answer in self._done if answer.group == group], SIGNIFICANCE
        yield from (([answer], SIGNIFICANCE / len(self._done)) for answer in self._done)

    def _strays(self) -> list[Suspect]:
        return [(answer, at) for answer in self._done if not answer.temperature for at in answer.suspects]

    def _unconfirmed(self, suspects: list[Suspect]) -> list[Suspect]:
        return [(answer, at) for answer, at in suspects if not answer.scores[at].confirmed]

    def tally(self) -> AuditTally:
        scored = [answer for answer in self._done if answer.scores]
        return AuditTally(
            answers=sum(len(answer.replies) for answer in scored),
            tokens=self._tokens,
            audited_tokens=sum(min(len(answer.scores), reply.tokens) for answer in scored for reply in answer.replies),
            departures=len({*self._strays(), *self._blamed}),
            requests=self._scorer.requests,
            prompt_tokens=self._scorer.prompt_tokens,
        )

    def check(self) -> Check:
        tally = self.tally()
        gaps = [f"{count} answers cannot be audited, since {reason}." for reason, count in self._passed_over.items()]
        gaps += [f"{self._refusal}."] if self._refusal else []
        gaps += (
            ["The server adds penalties, so tokens that they could explain are left out."] if self._penalised else []
        )
        audited = f"{tally.audited_tokens:,} of {tally.tokens:,} tokens were audited, in {tally.answers} answers."

        def check(status: Status, message: str, remedy: str = "") -> Check:
            return Check(name="audit", status=status, message=" ".join([message, *gaps]), remedy=remedy)

        confirmed = [(a, at) for a, at in (*self._strays(), *self._blamed) if at in a.scores and a.scores[at].confirmed]
        first = f" The first is {confirmed[0][0].in_context(confirmed[0][1])}." if confirmed else ""
        if self._blamed:
            sampled = self._blamed[0][0].temperature
            what = "are less likely than sampling explains" if sampled else "are not the target's choice"
            again = f"A sample of {len(set(confirmed))} was checked again, and confirmed."
            return check("fail", f"{audited} {tally.departures:,} {what}. {again}{first}", CORRUPT)
        if self._refusal and self._excess():
            message = f"{audited} {tally.departures:,} seem not to be the target's choice, and could not be confirmed."
            return check("undecided", message, "Test vLLM directly, with max-logprobs set to at least 5.")
        refused = self._refusal and not all(answer.scores for answer in self._done)
        if refused or not tally.audited_tokens or min(self._balance.values()) < 0:
            steered = self._passed_over.keys() - {NO_IDS}
            how = "Test with plain greedy requests too" if steered else "Test vLLM directly, not through a gateway"
            message = f"Only partly checked: {audited}" if tally.audited_tokens else "Not checked."
            return check("skip", message, f"{how}, or compare the output with a baseline.")
        if confirmed:
            message = (
                f"{audited} {len(confirmed)} are not the target's choice, few enough for rounding to explain.{first}"
            )
            return check("warn", message, "Raise smoke.requests to find out.")
        return check("pass", f"{audited} The target agrees with them.")


def _suspects(answers: list[Audited], tier: Tier) -> list[Suspect]:
    return [(answer, at) for answer in answers if tier in answer.events for at in sorted(answer.events[tier].positions)]

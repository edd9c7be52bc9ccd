"""One timed round of requests, with the server's counters read around it."""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import FaultError
from ..base.events import OnEvent
from ..base.result import Check, Drafts, Sample
from .client import ServerClient
from .counters import Counters, read_counters
from .replies import Reply
from .traffic import Batch, Exchange, send

_COUNTER_BLOCKS = 4
_LAG_PAUSES = (0.1, 0.4, 1.0)
_OTHER_TRAFFIC_SHARE = 0.05
_CLIENT_BOUND_SHARE = 0.9
_CLIENT_BOUND_SECONDS = 2


class Meter:
    """Reads a server's counters during a run, and notices a restart or several replicas behind one URL."""

    def __init__(self, client: ServerClient) -> None:
        self.client = client
        self.latest: Counters | None = None
        self.shared_url = False

    @property
    def sees_one_server(self) -> bool:
        return self.latest is not None and not self.shared_url

    async def read(self) -> Counters | None:
        counters = None if self.shared_url else await read_counters(self.client)
        if counters and self.latest and not counters.follows(self.latest):
            await self._explain_break(counters)
            self.shared_url = True
            return None
        self.latest = counters or self.latest
        return counters

    async def read_after(self, before: Counters | None, tokens: int) -> Counters | None:
        """The counters once they include the `tokens` that were generated since `before`."""
        for pause in (0, *_LAG_PAUSES) if before else ():
            await asyncio.sleep(pause)
            counters = await self.read()
            if not counters or not before or counters.generated - before.generated >= 0.9 * tokens:
                return counters
        self.shared_url = self.shared_url or before is not None
        return None

    def warnings(self) -> Iterator[Check]:
        if self.shared_url:
            message = "The counters miss some requests, as when several replicas share the address."
            remedy = "Test a single replica. At this address, a restart or other traffic cannot be detected."
            yield Check(name="replicas", status="warn", message=message, remedy=remedy)
        if retries := self.client.retries:
            message = f"{retries} refusals (429, 502, 503 or 504) were retried, and the wait counts against speed."
            yield Check(
                name="retries", status="warn", message=message, remedy="Check the proxy or gateway in front of vLLM."
            )

    async def _explain_break(self, counters: Counters) -> None:
        """After a restart the readings agree again. Behind a load balancer they keep jumping."""
        for _ in range(12):
            following = await read_counters(self.client)
            if following and not following.follows(counters):
                return
            counters = following or counters
        raise FaultError(
            "restart",
            "The server restarted during the run: its counters were reset.",
            "Read the log of the server that died (kubectl logs --previous).",
            failed=True,
        )


class Round:
    def __init__(self, meter: Meter, batch: Batch) -> None:
        self._meter = meter
        self.batch = batch
        self.other_traffic = False
        self.client_bound = False
        self.from_counters = False
        self._marks: list[tuple[int, Counters]] = []
        self._reading = asyncio.Lock()

    async def run(self, on_event: OnEvent) -> None:
        before = await self._meter.read()
        self._marks = [(0, before)] if before else []
        began, busy = time.perf_counter(), _busy_seconds()
        replies = [r for _, r in await send(self._meter.client, self.batch, on_event, self._mark_block)]
        seconds = time.perf_counter() - began
        self.client_bound = seconds > _CLIENT_BOUND_SECONDS and _busy_seconds() - busy > _CLIENT_BOUND_SHARE * seconds
        tokens = sum(reply.tokens for reply in replies)
        after = await self._meter.read_after(before, tokens)
        if before and after:
            self._marks.append((len(replies), after))
            self.from_counters = after.drafts is not None and not any(r.drafts for r in replies)
            others_generated = after.generated - before.generated - tokens
            prompted = sum(reply.prompt_tokens for reply in replies)
            others_prompted = after.prompted - before.prompted - prompted
            self.other_traffic = others_generated > _OTHER_TRAFFIC_SHARE * tokens or others_prompted > prompted

    async def _mark_block(self) -> None:
        """Without per-request statistics, readings within the round show a change over time."""
        done, total = len(self.batch.finished), len(self.batch.prompts)
        size = 1 if self.batch.concurrency == 1 else max(total // _COUNTER_BLOCKS, self.batch.concurrency)
        needed = self._marks and self._marks[0][1].drafts and not self.batch.finished[-1][1].drafts
        if needed and done % size == 0 and done < total:
            async with self._reading:
                counters = await self._meter.read()
            # Counters that have not moved yet leave this block to be joined with the next.
            if counters and counters.drafts != self._marks[-1][1].drafts:
                self._marks.append((done, counters))

    def samples(self) -> list[Sample]:
        """In order of sending: well-accepted requests finish first, which would look like decay."""
        finished = self.batch.finished
        drafts = self._shared_drafts() if self.from_counters else [r.drafts for _, r in finished]
        rows = zip(finished, drafts, throughput_shares(self.batch), strict=True)
        return [
            Sample(
                prompt=prompt.id,
                prompt_tokens=reply.prompt_tokens,
                output_tokens=reply.tokens,
                seconds=round(reply.ended - reply.started, 6),
                first_token_seconds=round(reply.first_token_at - reply.started, 6),
                counted_tokens=tokens,
                counted_seconds=seconds,
                drafts=drafted,
                flaw=None if reply.excused else reply.flaw,
                ended_at_stop_string=reply.ended_at_stop_string,
            )
            for (prompt, reply), drafted, (tokens, seconds) in sorted(rows, key=lambda row: row[0][1].started)
        ]

    def _shared_drafts(self) -> list[Drafts | None]:
        shared: list[Drafts | None] = []
        for (start, earlier), (end, later) in zip(self._marks, self._marks[1:], strict=False):
            total = later.drafts_since(earlier)
            block = self.batch.finished[start:end]
            shared += share_out(total, block) if total else [None] * len(block)
        return shared


def throughput_shares(batch: Batch) -> list[tuple[float, float]]:
    """Each request's tokens and its share of the server's time, counted only while every stream was busy.

    With fewer than two requests per stream there is no steady state, and the whole round counts.
    """
    replies = [reply for _, reply in batch.finished]
    if not replies:
        return []
    if len(batch.prompts) < 2 * batch.concurrency:
        wall = max(r.ended for r in replies) - min(r.started for r in replies)
        streams = sum(r.ended - r.started for r in replies) / wall
        return [(r.tokens, (r.ended - r.started) / streams) for r in replies]
    end = batch.drained_at or max(reply.ended for reply in replies)
    return [(_tokens_by(end, r, batch), (min(r.ended, end) - r.started) / batch.concurrency) for r in replies]


def _tokens_by(moment: float, reply: Reply, batch: Batch) -> float:
    if reply.ended <= moment:
        return reply.tokens
    if reply.first_token_at >= moment:
        return 0
    # Where a proxy drops the running count, assume an even pace.
    elapsed = (moment - reply.first_token_at) / (reply.ended - reply.first_token_at)
    return batch.tokens_when_drained.get(id(reply)) or reply.tokens * elapsed


def share_out(total: Drafts, block: list[Exchange]) -> list[Drafts]:
    """Split counter differences among requests, keeping the sums exact.

    A chunk is about one step, and its tokens past the first are accepted drafts. That sets only
    the spread between requests, and so the width of the interval.
    """
    steps = _fractions([max(reply.chunks - 1, 1) for _, reply in block])
    extra = [max(reply.tokens - reply.chunks, 0) for _, reply in block]
    accepted = _fractions(extra) if any(extra) else steps
    return [
        Drafts(
            steps=total.steps * step_share,
            proposed=total.proposed * step_share,
            accepted=total.accepted * accepted_share,
            by_position=[count * accepted_share for count in total.by_position],
        )
        for step_share, accepted_share in zip(steps, accepted, strict=True)
    ]


def _fractions(weights: list[int]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]


def _busy_seconds() -> float:
    """Time on a core, plus time spent waiting for one (as under a CPU limit) if Linux reports it."""
    try:
        waiting = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except (OSError, ValueError, IndexError):
        waiting = 0
    return time.thread_time() + waiting

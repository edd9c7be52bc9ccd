"""Send prompts with a fixed number in flight, and notice when the server goes silent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..base.events import OnEvent, Progress
from ..base.workload import Prompt
from .client import ServerClient, hang
from .replies import Reply

Exchange = tuple[Prompt, Reply]


@dataclass
class Batch:
    """`finished` is in order of completion, and is kept when sending stops early.

    The steady state lasts until `drained_at`, when a stream first finds nothing left to send.
    `tokens_when_drained` holds what each started reply had by then, by the reply's `id`.
    """

    prompts: list[Prompt]
    concurrency: int
    fields: dict[str, Any] = field(default_factory=dict)
    started: list[Reply] = field(default_factory=list)
    finished: list[Exchange] = field(default_factory=list)
    drained_at: float | None = None
    tokens_when_drained: dict[int, int] = field(default_factory=dict)

    def progress(self) -> int:
        return len(self.finished) + sum(reply.chunks for reply in self.started)


async def send(
    client: ServerClient,
    batch: Batch,
    on_event: OnEvent,
    after_each: Callable[[], Awaitable[None]] | None = None,
) -> list[Exchange]:
    async def stream(waiting: Iterator[Prompt]) -> None:
        for prompt in waiting:
            reply = Reply()
            batch.started.append(reply)
            await client.chat(prompt, reply, **batch.fields)
            batch.finished.append((prompt, reply))
            on_event(Progress(len(batch.finished), len(batch.prompts)))
            if len(batch.started) == len(batch.prompts) and batch.drained_at is None:
                batch.drained_at = time.perf_counter()
                batch.tokens_when_drained = {id(each): each.tokens for each in batch.started}
            if after_each:
                await after_each()

    on_event(Progress(0, len(batch.prompts)))
    waiting = iter(batch.prompts)
    count = min(batch.concurrency, len(batch.prompts))
    await run_watched([stream(waiting) for _ in range(count)], batch.progress, client.settings.stall_timeout)
    return batch.finished


async def run_watched(streams: list[Awaitable[None]], progress: Callable[[], int], limit: float) -> None:
    """Run the streams to their end, or until one fails or `progress` stands still for `limit` seconds."""
    tasks = [asyncio.ensure_future(stream) for stream in streams]
    try:
        await _watch(tasks, progress, limit)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _watch(streams: list["asyncio.Task[None]"], progress: Callable[[], int], limit: float) -> None:
    """A queued request may wait a long time, so only silence on every stream counts as a hang."""
    pending, heard, heard_at = set(streams), 0, time.monotonic()
    while pending:
        done, pending = await asyncio.wait(pending, timeout=min(1, limit / 4), return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()
        if (so_far := progress()) != heard:
            heard, heard_at = so_far, time.monotonic()
        elif pending and time.monotonic() - heard_at > limit:
            raise hang(limit)

"""Responses from a running vLLM server, as the exact tokens that it read and wrote."""

import asyncio
from collections.abc import Callable, Iterator, Mapping

from specrecipe.base.errors import FaultError, NoVerdictError, SpecrecipeError
from specrecipe.base.settings import Load
from specrecipe.base.workload import Prompt
from specrecipe.distill.job import Job
from specrecipe.distill.response import Response
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe.client import ServerClient
from specrecipe.probe.replies import BAD_REQUEST, Reply
from specrecipe.probe.traffic import run_watched

Keep = Callable[[str, Response], None]


def ask_server(job: Job, url: str, prompts: Mapping[str, Prompt], keep: Keep) -> None:
    """Call `keep` with each prompt's key and response. The load is no higher than in the smoke test."""
    try:
        asyncio.run(_ask_all(job, url, iter(prompts.items()), keep))
    except FaultError as fault:
        remedy = f"Check that {url} serves this recipe's target." if fault.kind == "connection" else fault.remedy
        failure = SpecrecipeError if fault.kind == BAD_REQUEST else NoVerdictError
        raise failure(fault.message, f"{remedy} The responses so far are kept.") from fault


async def _ask_all(job: Job, url: str, waiting: Iterator[tuple[str, Prompt]], keep: Keep) -> None:
    client = ServerClient(url, smoke_settings(job.plan).model_copy(update={"load": Load(max_tokens=job.max_tokens)}))

    in_flight: dict[str, Reply] = {}
    finished_chunks = 0

    async def work() -> None:
        nonlocal finished_chunks
        for key, prompt in waiting:
            in_flight[key] = reply = Reply()
            await client.chat(prompt, reply, **job.request_for(prompt))
            finished_chunks += in_flight.pop(key).chunks + 1
            keep(key, _response(reply, prompt))

    def progress() -> int:
        return finished_chunks + sum(reply.chunks for reply in in_flight.values())

    try:
        streams = max(job.plan.smoke.concurrency)
        await run_watched([work() for _ in range(streams)], progress, job.plan.smoke.stall_timeout)
    finally:
        await client.close()


def _response(reply: Reply, prompt: Prompt) -> Response:
    if not reply.has_ids:
        raise NoVerdictError(
            f"The server did not return all the token ids for {prompt.where}.",
            "Name vLLM itself, or a proxy that passes return_token_ids on; or leave --url out.",
        )
    return Response(tuple(reply.prompt_ids), tuple(reply.token_ids))

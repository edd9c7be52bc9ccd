"""Responses from a running vLLM server, as the very tokens that it read and wrote."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from specrecipe.base.errors import FaultError, NoVerdictError, SpecrecipeError
from specrecipe.base.settings import Load
from specrecipe.base.workload import Prompt
from specrecipe.distill.job import Job
from specrecipe.distill.response import Response
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe.client import ServerClient
from specrecipe.probe.replies import BAD_REQUEST

Keep = Callable[[str, Response], None]


def ask_server(job: Job, url: str, prompts: Mapping[str, Prompt], keep: Keep) -> None:
    """Hands `keep` each response under its prompt's key. The load stays within the smoke test's."""
    try:
        asyncio.run(_ask_all(job, url, iter(prompts.items()), keep))
    except FaultError as fault:
        remedy = f"Check that {url} serves this recipe's target." if fault.kind == "connection" else fault.remedy
        failure = SpecrecipeError if fault.kind == BAD_REQUEST else NoVerdictError
        raise failure(fault.message, f"{remedy} The responses so far are kept.") from fault


async def _ask_all(job: Job, url: str, waiting: Iterator[tuple[str, Prompt]], keep: Keep) -> None:
    client = ServerClient(url, smoke_settings(job.plan).model_copy(update={"load": Load(max_tokens=job.max_tokens)}))

    async def work() -> None:
        for key, prompt in waiting:
            keep(key, await _ask(client, prompt, job.request_for(prompt)))

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(max(job.plan.smoke.concurrency)):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        await client.close()


async def _ask(client: ServerClient, prompt: Prompt, request: dict[str, Any]) -> Response:
    reply = await client.chat(prompt, **request)
    if not reply.has_ids:
        raise NoVerdictError(
            f"The server did not return all the token ids for {prompt.where}.",
            "Name vLLM itself, or a proxy that passes return_token_ids on; or leave --url out.",
        )
    return Response(tuple(reply.prompt_ids), tuple(reply.token_ids))

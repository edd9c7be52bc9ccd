"""Where readings come from: saved text, or a GET of a server's /metrics."""

import asyncio
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from specrecipe.base.errors import InputError, SpecrecipeError, UsageError
from specrecipe.base.settings import Settings
from specrecipe.base.text import decode_text
from specrecipe.probe.client import ServerClient, printable, refusal, server_root, tls_remedy
from specrecipe.tune.observe.pages import EngineReading, readings_in

_HOST_AND_PORT = re.compile(r"(\S*@)?([\w.-]+|\[[\da-fA-F:]+\]):\d+(/.*)?")
_WHAT_TO_NAME = "Name a file that holds /metrics text, or a server's URL such as http://127.0.0.1:8000."


@dataclass
class Gathered:
    saved: list[EngineReading] = field(default_factory=list)
    live: list[EngineReading] = field(default_factory=list)
    failures: list[SpecrecipeError] = field(default_factory=list)


def is_url(source: str) -> bool:
    """A misspelt file name must not be looked up as a host."""
    return "://" in source or (bool(_HOST_AND_PORT.fullmatch(source)) and not os.path.exists(source))  # noqa: PTH110


def gather(sources: Sequence[str], interval: float | None) -> Gathered:
    """With an interval, each server is read twice. One that cannot be read does not hide the others."""
    roots = list(dict.fromkeys(_root(source) for source in sources if is_url(source)))
    files = dict.fromkeys(source for source in sources if not is_url(source))
    gathered = Gathered(saved=[reading for name in files for reading in _saved(name)])

    async def read_all() -> list[list[EngineReading] | SpecrecipeError]:
        return await asyncio.gather(*(_served(root, interval) for root in roots))

    for outcome in asyncio.run(read_all()):
        if isinstance(outcome, SpecrecipeError):
            gathered.failures.append(outcome)
        else:
            gathered.live += outcome
    return gathered


def _root(url: str) -> str:
    if "/federate" in url:
        raise UsageError("Prometheus is not read by its URL.", "Save its /federate page with curl, and name that file.")
    return server_root(url.strip().rstrip("/").removesuffix("/metrics"))


def _saved(name: str) -> list[EngineReading]:
    try:
        text = decode_text(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.", _WHAT_TO_NAME) from None
    try:
        return readings_in(text, "standard input" if name == "-" else name)
    except InputError as error:
        raise UsageError(error.message, error.remedy) from None


async def _served(root: str, interval: float | None) -> list[EngineReading] | SpecrecipeError:
    # A GET reads none of the settings that describe a deployment.
    client = ServerClient(root, Settings.model_construct())  # type: ignore[call-arg]
    try:
        readings = await _read(client)
        if interval:
            await asyncio.sleep(interval)
            readings += await _read(client)
    except SpecrecipeError as error:
        return error
    finally:
        await client.close()
    return readings


async def _read(client: ServerClient) -> list[EngineReading]:
    status, text = await client.get("/metrics")
    if status == 200:
        return readings_in(text, client.url)
    if status == 0:
        message = f"{client.url} did not answer: {text}."
        remedy = (
            tls_remedy(text) or "Check the address, whether it needs https, and that the server has finished starting."
        )
        raise InputError(printable(message), remedy)
    fault = refusal(status, text, "")
    remedy = fault.remedy if fault.kind in ("api-key", "address") else "Read the server's log, or try again."
    raise InputError(f"{client.url}/metrics answered with status {status}.", remedy)

"""Is this the server that the recipe describes?"""

import asyncio
import json
import time
from collections.abc import Iterator
from typing import Any

from packaging.version import InvalidVersion, Version

from ..base.errors import FaultError
from ..base.result import Check, Result, Server
from ..base.settings import Settings
from .client import ServerClient, refusal, tls_remedy

_REDEPLOY = "Deploy this recipe, or test the server with the recipe that it came from."


async def wait_until_ready(client: ServerClient, seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.05
    while True:
        status, text = await client.get("/health", max(min(deadline - time.monotonic(), 10), 2))
        # A gateway may not route /health; the next request then shows whether the server is up.
        if 0 < status < 500 and status != 429:
            return
        if time.monotonic() >= deadline:
            reason = f"/health answered {status}" if status else text
            message = f"{client.url} was not ready within {seconds:g} s: {reason}."
            remedy = "Check the address, whether it needs https, and the server's log. Or allow longer with --wait."
            if about_tls := tls_remedy(reason):
                message, remedy = f"{client.url} cannot be tested: {reason}.", about_tls
            raise FaultError("unreachable", message, remedy, failed=False)
        await asyncio.sleep(min(pause := min(2 * pause, 2), deadline - time.monotonic()))


async def describe_server(client: ServerClient, proposal_length: int | None) -> Server:
    status, text = await client.get("/v1/models")
    if status == 0:
        message = f"{client.url}/v1/models did not answer: {text}."
        raise FaultError("unreachable", message, "Read the server's log.", failed=False)
    models = _field(text, "data", list)
    if status != 200 or not models:
        raise refusal(status, text, "/v1/models")
    name = client.settings.served_name
    model = next((m for m in models if _field(m, "id", str) == name), None)
    if model is None:
        served = ", ".join(str(_field(m, "id", str)) for m in models[:5])
        raise FaultError("model", f"The server serves {served}, not {name}.", _REDEPLOY, failed=True)
    return Server(
        url=client.url,
        version=_field((await client.get("/version"))[1], "version", str),
        model=_field(model, "root", str),
        max_model_len=_field(model, "max_model_len", int),
        proposal_length=proposal_length,
    )


def _field(document: Any, key: str, kind: type) -> Any:
    try:
        value = (json.loads(document) if isinstance(document, str) else document)[key]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return value if isinstance(value, kind) else None


def server_checks(server: Server, settings: Settings, baseline: Result | None) -> Iterator[Check]:
    deployment = settings.deployment
    same_model = server.model and _same_model(server.model, deployment.model)
    yield _compare("model", server.model, deployment.model, bool(same_model))
    same_version = server.version and _same_release(server.version, deployment.version)
    yield _compare("version", server.version, deployment.version, bool(same_version))
    yield _context(server, settings, baseline.server if baseline else None)
    if deployment.speculation and server.proposal_length:
        length = deployment.speculation.proposal_length
        same_length = server.proposal_length == length
        yield _compare("proposal-length", server.proposal_length, length, same_length)


def _compare(name: str, seen: object, wanted: object, same: bool) -> Check:
    if seen is None:
        return Check(name=name, status="skip", message="Not checked: the server does not report it.")
    if same:
        return Check(name=name, status="pass", message=str(seen))
    message = f"The server has {seen}, but the recipe has {wanted}."
    return Check(name=name, status="fail", message=message, remedy=_REDEPLOY)


def _context(server: Server, settings: Settings, before: Server | None) -> Check:
    seen, wanted = server.max_model_len, settings.max_model_len or (before and before.max_model_len)
    if seen and not wanted:
        message = f"{seen} tokens. Not checked: the recipe has no target.max_model_len."
        return Check(name="context", status="skip", message=message)
    if seen and wanted and seen < wanted and settings.deployment.speculation:
        message = f"The context has shrunk from {wanted} tokens to {seen}."
        fix = (
            "Check the server's --max-model-len" if settings.drafts_by_lookup else "Use a drafter with a longer context"
        )
        remedy = f"{fix}, or set target.max_model_len: {seen}."
        return Check(name="context", status="fail", message=message, remedy=remedy)
    same = seen == wanted or not settings.max_model_len
    return _compare("context", seen and f"{seen} tokens", wanted, same)


def _same_model(root: str, model: str) -> bool:
    """A folder's path depends on the machine, and offline vLLM names the hub cache's folder."""
    if model.startswith((".", "/")):
        name = model.rstrip("/").rpartition("/")[2]
        return name in (".", "..", root.rstrip("/").rpartition("/")[2])
    return root.lower() == model.lower() or f"/models--{model.replace('/', '--')}/" in root


def _same_release(seen: str, wanted: str) -> bool:
    """Ignores the build: 0.35.0+rocm is 0.35.0."""
    try:
        return Version(Version(seen).public) == Version(Version(wanted).public)
    except InvalidVersion:
        return seen.partition("+")[0] == wanted.partition("+")[0]

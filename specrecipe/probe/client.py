"""HTTP to the one server that was named. Every way it can go wrong becomes a `FaultError`."""

import asyncio
import contextlib
import errno
import json
import uuid
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from pydantic_core import from_json

from ..base.errors import FaultError, InputError, UsageError
from ..base.secrets import api_key, hide_api_key, redact
from ..base.settings import Settings
from ..base.workload import Prompt
from .replies import READ_THE_LOG, Reply, bad_request, error_text

_BUSY = (429, 502, 503, 504)
RETRY_PAUSES = (0.25, 0.5, 1.0)
_LONGEST_PAUSE = 10
_QUERY_SECONDS = 30
_UNTRUSTED = "its TLS certificate is not trusted"
_NO_HANDSHAKE = "the TLS handshake failed"
_TLS_REMEDIES = {
    _UNTRUSTED: "Set SSL_CERT_FILE to the CA bundle, use a host name that the certificate covers, or renew it.",
    _NO_HANDSHAKE: "If the server does not use TLS, start the address with http://. Otherwise check whether it "
    "requires a client certificate.",
}
_OURS = ("model", "messages", "stream", "stream_options", "n", "cache_salt", "room", "plain", "include_reasoning")


def server_root(url: str) -> str:
    """Accepts a URL without a scheme, or with a trailing /v1."""
    remedy = "Give the server's root, such as http://127.0.0.1:8000."
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if "@" in url or "?" in url:
        raise UsageError("The URL holds credentials or a query.", "Put the key in VLLM_API_KEY.")
    if not valid:
        raise UsageError(f"{url!r} is not an HTTP address.", remedy)
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}"


def printable(text: str) -> str:
    """Text from a server goes to terminals and XML, and may echo a secret."""
    return "".join(c if c.isprintable() else "?" for c in redact(hide_api_key(text), by_name=False))


class ServerClient:
    def __init__(self, url: str, settings: Settings, *, verify: bool = True) -> None:
        key = api_key()
        if not key.isprintable():
            raise InputError("VLLM_API_KEY holds a control character.", "Set it to the key alone.")
        self.url = url
        self.settings = settings
        self.retries = self.tokens_asked_for = 0
        # A fresh connection for each request: a reused one may be closed just as it is written
        # to, which could not be told from a crash.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True, ssl=verify),
            timeout=aiohttp.ClientTimeout(total=None),
            headers={"Authorization": f"Bearer {key}"} if key else None,
        )

    async def close(self) -> None:
        await self._session.close()

    async def get(self, path: str, seconds: float = _QUERY_SECONDS) -> tuple[int, str]:
        """Returns the status and the body, or 0 and the reason if there was no answer."""
        timeout = aiohttp.ClientTimeout(total=min(seconds, self.settings.stall_timeout))
        try:
            async with self._session.get(self.url + path, timeout=timeout, allow_redirects=False) as response:
                return response.status, await response.text(errors="replace")
        except (asyncio.TimeoutError, aiohttp.ClientError, OSError) as error:
            return 0, _reason(error)

    async def chat(self, prompt: Prompt, reply: Reply | None = None, **fields: Any) -> Reply:
        """Fills `reply` as the answer streams in. `fields` override those of the recipe and the prompt."""
        reply = reply or Reply()
        body = self.request_for(prompt, fields)
        try:
            async with await self._post("/v1/chat/completions", body, prompt.where) as response:
                async for data in response.content.iter_any():
                    reply.feed(data)
                    if reply.chunks > 4 * body["max_tokens"] + 16:
                        message = "An answer ran far past max_tokens."
                        raise FaultError("stream", message, READ_THE_LOG, failed=True)
        except (aiohttp.ClientError, OSError) as error:
            if getattr(error, "errno", None) == errno.EMFILE:
                message = "The client ran out of open files. It needs one for each request in flight."
                raise FaultError("client", message, "Raise `ulimit -n`.", failed=False) from None
            what = "A stream was cut short" if reply.chunks else "The server stopped answering"
            message = f"{what}: {_reason(error)}."
            raise FaultError("connection", message, READ_THE_LOG, failed=True) from None
        reply.finish()
        return reply

    async def complete(self, ids: Sequence[int], **fields: Any) -> Any:
        """The first choice of a greedy completion of these tokens: one more token, unless `fields` ask for others."""
        body = {"model": self.settings.served_name, "prompt": list(ids), "max_tokens": 1, "temperature": 0, **fields}

        async def ask() -> bytes:
            async with await self._post("/v1/completions", body, "/v1/completions") as response:
                return await response.read()

        try:
            answer = await asyncio.wait_for(ask(), self.settings.stall_timeout)
        except asyncio.TimeoutError:
            raise hang(self.settings.stall_timeout) from None
        except (aiohttp.ClientError, OSError) as error:
            message = f"The server stopped answering: {_reason(error)}."
            raise FaultError("connection", message, READ_THE_LOG, failed=True) from None
        return from_json(answer)["choices"][0]

    def request_for(self, prompt: Prompt, fields: dict[str, Any]) -> dict[str, Any]:
        """In `fields`, `room` takes the place of smoke.max_tokens, which otherwise caps every answer.

        With `plain`, smoke.request is left out.
        """
        load = self.settings.load
        own = {} if fields.get("plain") else load.request
        body = {"temperature": 0, **own, **prompt.fields, **fields}
        caps = [body.pop(key, None) for key in ("max_tokens", "max_completion_tokens")]
        cap = fields.get("room") or min([load.max_tokens, *(cap for cap in caps if isinstance(cap, int) and cap > 0)])
        if isinstance(body.get("min_tokens"), int):
            body["min_tokens"] = min(body["min_tokens"], cap)
        return {
            **{key: value for key, value in body.items() if key not in _OURS},
            "model": self.settings.served_name,
            "messages": prompt.messages,
            "max_tokens": cap,
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
            # No request may find another's prefix in the cache.
            "cache_salt": fields.get("cache_salt") or uuid.uuid4().hex,
            # For the audit. Before vLLM 0.31 it also keeps a reasoning parser from swallowing chunks.
            "return_token_ids": True,
        }

    async def _post(self, path: str, body: dict[str, Any], what: str) -> aiohttp.ClientResponse:
        self.tokens_asked_for += body["max_tokens"]
        pauses = iter(RETRY_PAUSES)
        while True:
            response = await self._session.post(
                self.url + path,
                data=json.dumps(body).encode(),
                headers={"Content-Type": "application/json"},
                allow_redirects=False,
            )
            if response.status == 200:
                return response
            async with response:
                text = await response.text(errors="replace")
            pause = next(pauses, None)
            if response.status not in _BUSY or pause is None:
                raise refusal(response.status, text, what)
            self.retries += 1
            asked = response.headers.get("Retry-After", "")
            await asyncio.sleep(min(float(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause)


def refusal(status: int, body: str, what: str) -> FaultError:
    with contextlib.suppress(ValueError, RecursionError):
        body = json.loads(body)
    message = f"The server answered {status} to {what}: {error_text(body)}"
    if status in (401, 403):
        sent = "The server refused the key" if api_key() else "No key was sent"
        remedy = f"{sent}. Set VLLM_API_KEY to the server's key."
        return FaultError("api-key", message, remedy, failed=False)
    if status == 429:
        remedy = "Lower smoke.concurrency, or test the server at an address that is not rate-limited."
        return FaultError("rate-limit", message, remedy, failed=False)
    if status in _BUSY:
        return FaultError("unavailable", message, READ_THE_LOG, failed=False)
    if status in (400, 413, 422):
        return bad_request(message)
    if status >= 500:
        return FaultError("server-error", message, READ_THE_LOG, failed=True)
    remedy = "Give the root URL of a vLLM server. Redirects are not followed."
    return FaultError("address", message, remedy, failed=False)


def hang(seconds: float) -> FaultError:
    remedy = "Read the server's log. If it is only slow, raise smoke.stall_timeout."
    return FaultError("hang", f"The server sent no token for {seconds:g} s.", remedy, failed=True)


def tls_remedy(reason: str) -> str | None:
    """What to do if `get` had no answer because of TLS. Waiting would not help."""
    return _TLS_REMEDIES.get(reason.partition(" (")[0])


def _reason(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"{_UNTRUSTED} ({str(detail).rstrip('.')})"
    cause = getattr(error, "os_error", error)
    if isinstance(error, aiohttp.ClientSSLError):
        return f"{_NO_HANDSHAKE} ({getattr(cause, 'reason', cause)})"
    if isinstance(cause, ConnectionRefusedError):
        return "connection refused"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection closed"
    return "timed out" if isinstance(error, asyncio.TimeoutError) else str(error) or repr(error)

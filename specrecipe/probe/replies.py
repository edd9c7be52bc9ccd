"""A streamed chat completion, read as it arrives."""

import time
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

from pydantic_core import from_json

from ..base.errors import FaultError
from ..base.result import Drafts
from ..base.secrets import hide_api_key
from .flaws import flaw_in

BAD_REQUEST = "bad-request"
READ_THE_LOG = "Read the end of the server's log for the cause."


@dataclass
class Reply:
    started: float = field(default_factory=time.perf_counter)
    first_token_at: float = 0
    ended: float = 0
    prompt_tokens: int = 0
    tokens: int = 0
    chunks: int = 0
    parts: list[str] = field(default_factory=list)
    prompt_ids: Sequence[int] = ()
    token_ids: list[int] = field(default_factory=list)
    part_ends: list[int] = field(default_factory=list)  # how many token ids had come with each of `parts`
    content: list[str] = field(default_factory=list)
    calls: dict[int, list[str]] = field(default_factory=dict)  # each tool call's name and arguments
    excused: bool = False  # the target agrees with it, however it looks
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    finish_reason: str | None = None
    ended_at_stop_string: bool = False
    drafts: Drafts | None = None
    _unread: bytes = b""

    @property
    def text(self) -> str:
        """Everything the model wrote: reasoning, content and tool calls."""
        return "".join(self.parts)

    @cached_property
    def flaw(self) -> str | None:
        """Cached, so read it only once the answer is complete."""
        return flaw_in(self.text)

    @property
    def has_ids(self) -> bool:
        return (len(self.prompt_ids), len(self.token_ids)) == (self.prompt_tokens, self.tokens)

    def feed(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (payload := line[5:].strip()) != b"[DONE]":
                try:
                    self._take(from_json(payload))
                except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
                    shown = hide_api_key(payload.decode(errors="replace"))[:200]
                    raise _broken(f"The stream held something other than a chunk: {shown}") from None

    def finish(self) -> None:
        self.feed(b"\n")
        if self.finish_reason in ("abort", "error"):
            raise _broken(f"The server ended an answer with the reason {self.finish_reason!r}.")
        if self.finish_reason is None:
            raise _broken(f"A stream was cut short after {self.chunks} chunks.")
        if not self.prompt_tokens:
            raise FaultError(
                "stream",
                "A stream ended without `usage`, so its tokens cannot be counted.",
                "Test vLLM directly, or through a proxy that forwards `stream_options`.",
                failed=False,
            )
        self.ended = time.perf_counter()
        self.first_token_at = self.first_token_at or self.ended

    def _take(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._error_in(chunk)
        if prompt_ids := chunk.get("prompt_token_ids"):
            self.prompt_ids = array("I", prompt_ids)
        before = self.tokens, len(self.parts)
        if usage := chunk.get("usage"):
            self.tokens = int(usage["completion_tokens"])
            self.prompt_tokens = int(usage["prompt_tokens"])
        for choice in chunk.get("choices") or ():
            self._take_choice(choice)
            # The first chunk only names the role, and a parser may hold text back.
            if (self.tokens, len(self.parts)) != before:
                self.chunks += 1
                self.first_token_at = self.first_token_at or time.perf_counter()
        if (metrics := chunk.get("metrics")) and (stats := metrics.get("speculative_decoding")):
            histogram = stats["acceptance_histogram"]
            self.drafts = Drafts(
                steps=stats["num_spec_steps"],
                proposed=stats["num_draft_tokens"],
                accepted=stats["num_accepted_draft_tokens"],
                by_position=list(accumulate(histogram[:0:-1]))[::-1],
            )

    def _error_in(self, chunk: dict[str, Any]) -> FaultError:
        """vLLM checks some fields of a request only after it has answered 200."""
        error = chunk["error"] if isinstance(chunk.get("error"), dict) else chunk
        if error.get("code") == 400 and not self.tokens:
            return bad_request(f"The server refused a request: {error_text(chunk)}")
        return _broken(f"A stream carried an error: {error_text(chunk)}")

    def _take_choice(self, choice: dict[str, Any]) -> None:
        delta = choice.get("delta") or {}
        if ids := choice.get("token_ids"):
            self.token_ids += ids
        part = delta.get("reasoning") or delta.get("reasoning_content") or ""
        if content := delta.get("content"):
            self.content.append(content)
            part += content
        for call in delta.get("tool_calls") or ():
            function = call.get("function") or {}
            name, arguments = function.get("name") or "", function.get("arguments") or ""
            before = self.calls.get(call.get("index", 0), ["", ""])
            self.calls[call.get("index", 0)] = [before[0] + name, before[1] + arguments]
            part += name + arguments
        if part:
            self.parts.append(part + "")  # raises TypeError unless it is text
            self.part_ends.append(len(self.token_ids))
        if logprobs := choice.get("logprobs"):
            self.logprobs += logprobs["content"] or ()
        if reason := choice.get("finish_reason"):
            self.finish_reason, self.ended_at_stop_string = reason, isinstance(choice.get("stop_reason"), str)


def error_text(body: Any) -> str:
    """vLLM gives a string for a 401 and an object for other errors; proxies give anything."""
    for key in ("error", "message"):
        if isinstance(body, dict):
            body = body.get(key, body)
    return " ".join(hide_api_key(str(body)).split())[:400]


def bad_request(message: str) -> FaultError:
    remedy = "Fix that prompt or smoke.request, or raise target.max_model_len if the prompt is too long."
    return FaultError(BAD_REQUEST, message, remedy, failed=True)


def _broken(message: str) -> FaultError:
    return FaultError("stream", message, READ_THE_LOG, failed=True)

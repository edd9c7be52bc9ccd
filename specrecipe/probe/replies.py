"""A streamed chat completion, read as it arrives."""

import time
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from pydantic_core import from_json

from ..base.errors import FaultError
from ..base.result import Drafts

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
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    finish_reason: str | None = None
    drafts: Drafts | None = None
    _unread: bytes = b""

    @property
    def text(self) -> str:
        """Everything the model wrote: reasoning, content and tool calls."""
        return "".join(self.parts)

    def feed(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (payload := line[5:].strip()) != b"[DONE]":
                try:
                    self._take(from_json(payload))
                except (ValueError, TypeError, KeyError, AttributeError):
                    shown = payload[:200].decode(errors="replace")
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
                "Name vLLM itself, or a proxy that passes `stream_options` on.",
                failed=False,
            )
        self.ended = time.perf_counter()
        self.first_token_at = self.first_token_at or self.ended

    def _take(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise _broken(f"A stream carried an error: {error_text(chunk)}")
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

    def _take_choice(self, choice: dict[str, Any]) -> None:
        delta = choice.get("delta") or {}
        if reasoning := delta.get("reasoning") or delta.get("reasoning_content"):
            self.parts.append(str(reasoning))
        if content := delta.get("content"):
            self.parts.append(str(content))
        for call in delta.get("tool_calls") or ():
            function = call.get("function") or {}
            self.parts.append((function.get("name") or "") + (function.get("arguments") or ""))
        if logprobs := choice.get("logprobs"):
            self.logprobs += logprobs["content"] or ()
        self.finish_reason = choice.get("finish_reason") or self.finish_reason


def error_text(body: Any) -> str:
    """vLLM gives a string for a 401 and an object for other errors; proxies give anything."""
    for key in ("error", "message"):
        if isinstance(body, dict):
            body = body.get(key, body)
    return " ".join(str(body).split())[:400]


def _broken(message: str) -> FaultError:
    return FaultError("stream", message, READ_THE_LOG, failed=True)

"""Asks the server how likely its target finds some tokens. This uses a prefill, which involves no drafts."""

import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..base.errors import FaultError, InputError
from .client import ServerClient
from .evidence import Score
from .replies import READ_THE_LOG

_LISTED = 5
NO_PENALTIES = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
PENALTY_TOKENS = 128


class UnscoredError(InputError):
    """The server is alive, but does not return this score."""


class Scorer:
    """One request at a time, since the server may have traffic."""

    def __init__(self, client: ServerClient) -> None:
        self._client = client
        self.requests = self.prompt_tokens = 0
        self.stop_tokens: set[int] = set()  # those that have been seen to end an answer

    async def sequence(self, ids: Sequence[int], start: int, *, sampled: bool) -> list[Score]:
        """Scores all tokens from `start` in one request. This takes memory per token, and has been wrong with MTP."""
        choice = await self._ask(ids, prompt_logprobs=_LISTED if sampled else 1)
        with _readable():
            rows = zip(ids[start:], choice["prompt_logprobs"][start:], strict=True)
            return [
                _score(token, ((key, each["logprob"]) for key, each in row.items()), sampled) for token, row in rows
            ]

    async def next_token(self, prefix: Sequence[int], token: int, salt: str) -> Score:
        """Scores one token as an ordinary request would. `salt` avoids the cache entries of the original answer."""
        choice = await self._ask(prefix, logprobs=_LISTED, cache_salt=salt)
        with _readable():
            score = _score(token, choice["logprobs"]["top_logprobs"][0].items(), True)
            if choice.get("finish_reason") == "stop":
                self.stop_tokens.add(score.likeliest)
            return score._replace(confirmed=True, choice=str(choice["text"]))

    async def applies_penalties(self, prompt: Sequence[int], room: int) -> bool:
        """A model's generation_config.json may set penalties. Greedy output then skips the likeliest token."""

        async def passed_over(**fields: Any) -> int:
            choice = await self._ask(
                prompt, max_tokens=min(room, PENALTY_TOKENS), logprobs=1, ignore_eos=True, **fields
            )
            with _readable():
                pairs = zip(choice["logprobs"]["token_logprobs"], choice["logprobs"]["top_logprobs"], strict=True)
                return sum(max(top.values()) - own > 0.01 for own, top in pairs)

        return await passed_over() > 1 and not await passed_over(**NO_PENALTIES)

    async def _ask(self, ids: Sequence[int], **fields: Any) -> Any:
        self.requests += 1
        self.prompt_tokens += len(ids)
        try:
            with _readable():
                fields = {"cache_salt": uuid.uuid4().hex, "return_tokens_as_token_ids": True, **fields}
                return await self._client.complete(ids, **fields)
        except FaultError as fault:
            status, _ = await self._client.get("/health")
            if fault.kind == "hang" or not 0 < status < 500:
                message = f"While it scored {len(ids)} tokens for the audit: {fault.message}"
                raise FaultError(fault.kind, message, READ_THE_LOG, failed=fault.failed) from None
            raise UnscoredError(fault.message.rstrip(".")) from None


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise UnscoredError("/v1/completions gave no usable log-probabilities") from None


def _score(token: int, listed: Iterable[tuple[str, float]], several: bool) -> Score:
    logprobs = {int(key.removeprefix("token_id:")): float(logprob) for key, logprob in listed}
    if not all(map(math.isfinite, logprobs.values())):
        raise ValueError("a log-probability is not a number")
    likeliest = max(logprobs, key=logprobs.__getitem__)
    top = tuple(sorted(logprobs.values(), reverse=True)[: _LISTED if several else 1])
    if token in logprobs:
        return Score(top[0] - logprobs[token], likeliest, top)
    return Score(top[0] - top[-1] + 1e-3, likeliest, top, exact=False)

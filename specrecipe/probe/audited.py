"""An answer under audit, and why some cannot be."""

import math
import uuid
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from .evidence import Events, Score, Tier, greedy_events, sampled_events
from .flaws import loop_in
from .replies import Reply
from .scoring import NO_PENALTIES

_STEERING = (
    *("structured_outputs", "logit_bias", "bad_words", "allowed_token_ids"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "use_beam_search"),
)
_SHOWN = 40
NO_IDS = "the server did not return their token ids"


def unauditable_because(request: dict[str, Any], reply: Reply) -> str | None:
    """The audit needs tokens that the target alone chose, and a prompt that token ids fully describe."""
    steering = [name for name in _STEERING if request.get(name)]
    steering += [name for name, neutral in NO_PENALTIES.items() if request.get(name) not in (None, neutral)]
    if request.get("response_format") not in (None, {"type": "text"}):
        steering.append("response_format")
    if request.get("tool_choice") not in (None, "none", "auto"):
        steering.append("tool_choice")
    if isinstance(budget := request.get("thinking_token_budget"), int) and 0 <= budget < reply.tokens:
        steering.append("thinking_token_budget")
    if request.get("temperature") != 0 and _least_tokens(request) >= reply.tokens > 0:
        steering.append("min_tokens")
    if steering:
        return f"{steering[0]} affects which tokens are chosen"
    contents = (message.get("content") for message in request["messages"])
    if any(
        not isinstance(part, dict) or "text" not in part for each in contents if isinstance(each, list) for part in each
    ):
        return "their prompts hold more than text"
    if not 0 <= _number(request.get("temperature")) <= 1:
        return "their temperature is above 1"
    return None if reply.has_ids else NO_IDS


def _least_tokens(request: dict[str, Any]) -> int:
    return least if isinstance(least := request.get("min_tokens"), int) else 0


def _number(value: Any) -> float:
    """An unset temperature is the model's default, which is assumed to be at most 1."""
    return float(value) if isinstance(value, int | float) else 1


@dataclass(eq=False)
class Audited:
    replies: list[Reply]  # with the same tokens
    where: str
    group: str
    temperature: float
    least: int  # before this many tokens, min_tokens kept the answer from ending
    stop_tokens: list[int]  # from the request
    shared: int = 0  # this many first tokens are the same in another answer, and must not count twice
    scores: dict[int, Score] = field(default_factory=dict)
    events: dict[Tier, Events] = field(default_factory=dict)
    salt: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, request: dict[str, Any], reply: Reply, where: str, group: str) -> "Audited":
        temperature, stops = _number(request.get("temperature")), request.get("stop_token_ids") or []
        # vLLM raises a temperature between 0 and 0.01 to 0.01.
        return cls([reply], where, group, temperature and max(temperature, 0.01), _least_tokens(request), stops)

    @property
    def first(self) -> int:
        """The first token that can be judged. Until min_tokens is reached, sampling has other probabilities."""
        return self.least if self.temperature else 0

    @property
    def reply(self) -> Reply:
        return self.replies[0]

    @property
    def unscored(self) -> list[int]:
        return [at for at in range(self.first, self.reply.tokens) if at not in self.scores]

    @property
    def suspects(self) -> list[int]:
        """The positions of tokens that look wrong. In a sampled answer, only the least likely tier counts."""
        tiers = list(self.events.values())
        return sorted(tiers[-1 if self.temperature else 0].positions) if tiers else []

    def prefix(self, position: int) -> list[int]:
        return [*self.reply.prompt_ids, *self.reply.token_ids[:position]]

    def repeats(self, position: int) -> bool:
        """Whether the likeliest token there had already appeared, so that a penalty would hold it back."""
        token = self.scores[position].likeliest
        return token in self.reply.token_ids[:position] or token in self.reply.prompt_ids

    @property
    def loop_opening(self) -> list[int]:
        """The target would continue any loop, so only its start and its first repeat show whether it is at fault."""
        if self.reply.flaw != "looping":
            return []
        start, period = loop_in(self.reply.token_ids)
        opening = {*range(start, start + 4), *range(start + period, start + period + 8)}
        return sorted(at for at in opening if self.first <= at < self.reply.tokens)

    def weigh(self, margin: float, penalised: bool, stop_tokens: set[int]) -> None:
        scores = {at: score for at, score in self.scores.items() if not self.repeats(at)} if penalised else self.scores
        if self.least:
            stops = {*stop_tokens, *self.stop_tokens}
            scores = {at: score for at, score in scores.items() if at >= self.least or score.likeliest not in stops}
        if self.temperature:
            # A server with --logprobs-mode raw_logits gives no probabilities.
            scores = {at: s for at, s in scores.items() if s.top[0] <= 0 and sum(map(math.exp, s.top)) <= 1.01}
        self.events = sampled_events(scores, self.temperature) if self.temperature else greedy_events(scores, margin)
        for tier in self.events.values():
            tier.positions = [at for at in tier.positions if at >= self.shared]

    def in_context(self, position: int) -> str:
        """A step brings several tokens at once, so the whole step is marked."""
        parts, score = self.reply.parts, self.scores[position]
        step = bisect_right(self.reply.part_ends, position)
        before, marked, after = map("".join, (parts[:step], parts[step : step + 1], parts[step + 1 :]))
        text = f"{before[-_SHOWN:]}[[{marked}]]{after[:_SHOWN]}"
        gap = f"{'' if score.exact else 'over '}{score.gap:.1f}"
        preference = f"the target prefers {score.choice!r} by {gap} in log-probability"
        place = f"token {position + 1} of the answer to {self.where} {self.group}"
        return f"{place}, in the step marked [[ ]] in {text!r}, where {preference}"

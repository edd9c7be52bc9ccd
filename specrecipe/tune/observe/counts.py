"""What an engine has counted, and the figures that follow from it."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

from specrecipe.report.observation import ObservedFigures

# The counters' names on the /metrics page, without `vllm:` and a final `_total`.
DRAFTS = "spec_decode_num_drafts"
PROPOSED = "spec_decode_num_draft_tokens"
VERIFIED = "spec_decode_num_verified_tokens"
ACCEPTED = "spec_decode_num_accepted_tokens"
ACCEPTED_AT = "spec_decode_num_accepted_tokens_per_pos"
VERIFIED_AT = "spec_decode_num_verified_tokens_per_pos"
GENERATED = "generation_tokens"
FINISHED = "request_success"
STEPS = "iteration_tokens_total_count"
REQUEST_STEPS = "inter_token_latency_seconds_count"
REQUEST_STEP_SECONDS = "inter_token_latency_seconds_sum"
BY_POSITION = (ACCEPTED_AT, VERIFIED_AT)
COUNTERS = (DRAFTS, PROPOSED, VERIFIED, ACCEPTED, GENERATED, FINISHED, STEPS, REQUEST_STEPS, REQUEST_STEP_SECONDS)

# Even at a fixed length, the end of the context and structured output cut a few drafts short.
_NEARLY_ALL = 0.95

CounterKey = str | tuple[str, int]


@dataclass(frozen=True)
class EngineCounts:
    """A counter that the page lacks is absent, which is not the same as 0."""

    values: dict[CounterKey, float]
    running: float = 0

    def follows(self, earlier: "EngineCounts") -> bool:
        """Whether one engine could have counted both, in this order."""
        if self.proposal_length != earlier.proposal_length or self.speculates != earlier.speculates:
            return False
        since = self.since(earlier)
        reached = [since.values.get(DRAFTS, 0), *since.by_position(ACCEPTED_AT)]
        return min(since.values.values(), default=0) >= 0 and max(reached) == reached[0]

    def since(self, earlier: "EngineCounts") -> "EngineCounts":
        return EngineCounts(_combined(self, earlier, operator.sub), self.running)

    def by_position(self, name: str) -> list[float]:
        found = {key[1]: value for key, value in self.values.items() if isinstance(key, tuple) and key[0] == name}
        return [found[position] for position in sorted(found)]

    def ratio(self, top: str, bottom: str) -> float | None:
        return self.values[top] / self.values[bottom] if top in self.values and self.values.get(bottom) else None

    @property
    def speculates(self) -> bool:
        return DRAFTS in self.values

    @property
    def drafts(self) -> float:
        return self.values.get(DRAFTS, 0)

    @property
    def requests(self) -> float | None:
        return self.values[FINISHED] + self.running if FINISHED in self.values else None

    @cached_property
    def proposal_length(self) -> int | None:
        """vLLM makes a series for each position as it starts. Under a schedule, this is the longest length."""
        return len(self.by_position(ACCEPTED_AT)) or None

    @cached_property
    def drafts_vary(self) -> bool:
        mean, longest = self.ratio(PROPOSED, DRAFTS), self.proposal_length
        return bool(mean is not None and longest and mean < _NEARLY_ALL * longest)

    @cached_property
    def trims_verification(self) -> bool:
        share = self.ratio(VERIFIED, PROPOSED)
        return share is not None and share < _NEARLY_ALL

    @cached_property
    def acceptance(self) -> list[float]:
        """The share of all drafts that were accepted up to each position. One plus its sum is the accepted length."""
        return [count / self.drafts for count in self.by_position(ACCEPTED_AT)] if self.drafts else []

    @property
    def acceptance_where_drafted(self) -> list[float] | None:
        """The acceptance at each position among the drafts that were that long, if lengths vary and vLLM counts them.

        It is None under adaptive verification, which verifies only confident drafts and so would overstate acceptance.
        """
        accepted, verified = self.by_position(ACCEPTED_AT), self.by_position(VERIFIED_AT)
        if not self.drafts_vary or self.trims_verification or len(accepted) != len(verified):
            return None
        return [count / tried for count, tried in zip(accepted, verified, strict=True) if tried]

    @cached_property
    def figures(self) -> ObservedFigures:
        accepted, seconds = self.ratio(ACCEPTED, DRAFTS), self.ratio(REQUEST_STEP_SECONDS, REQUEST_STEPS)
        drafting = self.ratio(DRAFTS, REQUEST_STEPS)
        return ObservedFigures(
            proposal_length=self.proposal_length,
            drafts=round(self.drafts) if self.speculates else None,
            accepted_length=None if accepted is None else 1 + accepted,
            acceptance_by_position=self.acceptance_where_drafted or self.acceptance or None,
            mean_draft_length=self.ratio(PROPOSED, DRAFTS),
            drafting_share=None if drafting is None else min(drafting, 1),
            batch_size=self.ratio(REQUEST_STEPS, STEPS),
            step_time_ms=None if seconds is None else 1000 * seconds,
        )


def pooled(engines: Iterable[EngineCounts]) -> EngineCounts:
    """Add up the counters that all of the engines have."""
    return reduce(lambda a, b: EngineCounts(_combined(a, b, operator.add), a.running + b.running), engines)


def _combined(a: EngineCounts, b: EngineCounts, combine: Callable[[float, float], float]) -> dict[CounterKey, float]:
    return {key: combine(value, b.values[key]) for key, value in a.values.items() if key in b.values}

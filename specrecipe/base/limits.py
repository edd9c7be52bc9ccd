"""The floors and ceilings of `smoke.expect` that hold at each level of load."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Limit(NamedTuple):
    key: str
    figure: str  # the field of a result's Level that it is compared with
    measures: Literal["acceptance", "speed", "latency"]
    remedy: str
    # The floor that a run sets, from the low end of its interval. Speed varies more from day to day than acceptance.
    floor_under: Callable[[float], float] | None = None
    # Whether a floor is written even if the recipe has none. One for acceptance rate would repeat accepted length,
    # and one for speedup would make every later run need a baseline.
    written_unasked: bool = False
    needs_speculation: bool = False

    @property
    def is_floor(self) -> bool:
        return self.key.startswith("min_")

    @property
    def depends_on_load(self) -> bool:
        """Whether other traffic, or a slow client, would change the figure."""
        return self.measures != "acceptance"

    def is_met(self, figure: float, bound: float) -> bool:
        return figure >= bound if self.is_floor else figure <= bound


LIMITS = {
    limit.key: limit
    for limit in (
        Limit(
            "min_accepted_length",
            "accepted_length",
            "acceptance",
            "Check that the drafter was trained for this target and for prompts like these.",
            floor_under=lambda low: 1 + 0.85 * (low - 1),
            written_unasked=True,
            needs_speculation=True,
        ),
        Limit(
            "min_acceptance_rate",
            "acceptance_rate",
            "acceptance",
            "Shorten speculation.proposal_length, or try another drafter.",
            floor_under=lambda low: 0.85 * low,
            needs_speculation=True,
        ),
        Limit(
            "min_tokens_per_second",
            "tokens_per_second",
            "speed",
            "Run `specrecipe tune`, and check the GPUs and attention backend.",
            floor_under=lambda low: 0.8 * low,
            written_unasked=True,
        ),
        Limit(
            "min_speedup",
            "speedup",
            "speed",
            "Run `specrecipe tune`: a shorter proposal, or none, may win at this load.",
            floor_under=lambda low: max(0.85 * low, 1) if low > 1.1 else 0.85 * low,
            needs_speculation=True,
        ),
        Limit(
            "max_time_to_first_token_ms",
            "time_to_first_token_ms",
            "latency",
            "Look for queueing: raise max-num-seqs, or add replicas.",
        ),
        Limit(
            "max_time_per_token_ms",
            "time_per_token_ms",
            "speed",
            "Run `specrecipe tune`, or lower the load on each replica.",
        ),
    )
}
SPEEDUP = LIMITS["min_speedup"]

"""vLLM's Prometheus counters, summed over engines."""

from collections import defaultdict
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from ..base.result import Drafts
from .client import ServerClient

_GENERATED = "vllm:generation_tokens_total"
_PROMPTED = "vllm:prompt_tokens_total"
_STEPS = "vllm:spec_decode_num_drafts_total"
_PROPOSED = "vllm:spec_decode_num_draft_tokens_total"
_ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
_BY_POSITION = "vllm:spec_decode_num_accepted_tokens_per_pos_total"
_STARTED = "process_start_time_seconds"
_CACHE_QUERIES = "vllm:prefix_cache_queries_total"
_CACHE_HITS = "vllm:prefix_cache_hits_total"
_CACHE_CONFIG = "vllm:cache_config_info"
METRICS = (
    *(_GENERATED, _PROMPTED, _STEPS, _PROPOSED, _ACCEPTED, _BY_POSITION, _STARTED),
    *(_CACHE_QUERIES, _CACHE_HITS, _CACHE_CONFIG),
)


@dataclass(frozen=True)
class CacheCounters:
    """In tokens."""

    queries: float
    hits: float
    block_size: int | None


@dataclass(frozen=True)
class Counters:
    """`drafts` is None on a server without speculation."""

    generated: float
    prompted: float
    drafts: Drafts | None
    started: float | None
    cache: CacheCounters | None = None

    def follows(self, earlier: "Counters") -> bool:
        """Whether one process could have given both readings, in this order."""
        return (
            self.started == earlier.started
            and self.generated >= earlier.generated
            and (self.drafts is None) == (earlier.drafts is None)
            and not (self.drafts and earlier.drafts and self.drafts.steps < earlier.drafts.steps)
        )

    def drafts_since(self, earlier: "Counters") -> Drafts | None:
        now, then = self.drafts, earlier.drafts
        if now is None or then is None:
            return None
        return Drafts(
            steps=now.steps - then.steps,
            proposed=now.proposed - then.proposed,
            accepted=now.accepted - then.accepted,
            by_position=[a - b for a, b in zip(now.by_position, then.by_position, strict=False)],
        )


async def read_counters(client: ServerClient) -> Counters | None:
    status, text = await client.get("/metrics")
    return parse_counters(text) if status == 200 else None


def parse_counters(text: str) -> Counters | None:
    """None where the page lacks vLLM's counters, as with --disable-log-stats."""
    totals: dict[str, float] = defaultdict(float)
    positions: dict[int, float] = defaultdict(float)
    block_size = None
    # Most of the page is histograms, and the parser is slow enough to hold up the streams.
    wanted = "\n".join(line for line in text.splitlines() if line.startswith(METRICS))
    try:
        for family in text_string_to_metric_families(wanted):
            for sample in family.samples:
                totals[sample.name] += sample.value
                if sample.name == _BY_POSITION:
                    positions[int(sample.labels["position"])] += sample.value
                elif sample.name == _CACHE_CONFIG and sample.labels.get("block_size", "").isdecimal():
                    block_size = int(sample.labels["block_size"])
        if _GENERATED not in totals and _STEPS not in totals:
            return None
        speculating = _STEPS in totals
        drafts = Drafts(
            steps=totals[_STEPS],
            proposed=totals[_PROPOSED],
            accepted=totals[_ACCEPTED],
            by_position=[positions[position] for position in sorted(positions)],
        )
    except (ValueError, KeyError):
        return None
    cache = CacheCounters(totals[_CACHE_QUERIES], totals[_CACHE_HITS], block_size) if _CACHE_HITS in totals else None
    return Counters(totals[_GENERATED], totals[_PROMPTED], drafts if speculating else None, totals.get(_STARTED), cache)

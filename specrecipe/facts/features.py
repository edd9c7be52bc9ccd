"""Behaviour that began with a particular vLLM release, and that the extracted release data does not show."""

from enum import Enum

from specrecipe.facts.releases import version_number


class Feature(Enum):
    DRAINS = "0.18", "lets running requests finish when it is told to stop"
    INDEXER_NEEDS_AITER = "0.22", "runs the indexer of sparse attention only through AITER"
    CHECKS_EAGLE3_LAYERS = "0.24", "builds EAGLE-3 speculators of llama and qwen3 layers only"
    DROPS_SCHEDULE_FOR_RANKS = "0.26", "drops a schedule that could deadlock data-parallel ranks"
    STRETCHES_EAGLE = "0.27", "sizes an EAGLE drafter's rotary cache for the target's context"
    SPLITS_STATE_BLOCKS = "0.27", "prefills less than a linear-attention model's cache block in a step"
    CACHES_HYBRID_PREFIXES = "0.28", "caches the prefixes of a linear-attention model unless told not to"
    DRAFT_SLOTS_ON_DEMAND = "0.28", "no longer sets tokens aside for the drafts of every request"
    STREAMS_MTP = "0.29", "streams an MTP head from the target's object store"
    ADAPTIVE_FOR_ANY_METHOD = "0.30", "verifies adaptively with methods other than DSpark"
    DRAFTER_ON_ONE_STAGE = "0.30", "no longer splits the drafter into pipeline stages"
    INDEXER_ON_GFX950 = "0.30", "runs the indexer of sparse attention on gfx950 without AITER"
    PRESERVES_DRAFTER = "0.32", "can keep the drafter's weights through level 2 sleep"
    STRETCHES_ANY_DRAFTER = "0.33", "sizes the rotary cache of any drafter but a draft model for the target's context"
    BUDGET_HOLDS_DRAFTS = "0.33", "refuses a token budget too small for one request's drafts"
    DRAFTER_CUTS_CONTEXT = "0.33", "shortens the whole server's context to the drafter's"
    MEASURES_MEMORY = "0.34", "gives the cache all the memory that is left after warm-up"
    SCHEDULE_KEEPS_GRAPHS = "0.34", "has no runner that gives up full graphs for a schedule"
    NO_PARALLEL_EAGLE = "0.34", "no longer runs P-EAGLE"
    IGNORES_OLD_OPTIONS = "0.34", "ignores several speculative keys that it still accepts"
    DRAFTER_INHERITS_BACKEND = "0.34", "always gives a sequential drafter the target's attention backend"
    KEEPS_DENSE_SCHEDULE = "0.35", "keeps the schedule of a dense model under data parallelism"
    SHARES_ROPE_OVERRIDES = "0.35", "hands the RoPE settings of hf-overrides to the drafter"
    CACHES_STATES_UNCHUNKED = "0.35", "caches a linear-attention model's prefixes without chunked prefill"
    CHECKS_CACHE_DTYPE = "0.35", "refuses a 16-bit cache of another type than the model's"
    YARN_KEEPS_CONFIG_LIMIT = "0.35", "no longer multiplies YaRN's original length past the config's limit"
    COUNTS_VERIFIED_TOKENS = "0.35", "reports how many drafted tokens were verified"
    # Earlier releases were not checked for this, so their pods are probed on /health.
    REPORTS_STALLS = "0.35", "has /health_generate, which the engine itself answers"
    # Earlier releases were not checked for this, so the audit does not count on it.
    MEASURES_SCORING = "0.35", "leaves room for a step that scores a prompt, where it measures its memory"
    # Earlier releases were not checked for these two, so the memory estimate gives them the smaller need.
    OVERLAPS_STEPS = "0.35", "has two steps in flight on a GPU"
    CACHES_LINEAR_STATES = "0.35", "keeps a second linear-attention state for the prefix cache"

    @property
    def first_release(self) -> str:
        return f"{self.value[0]}.0"

    def is_in(self, version: str) -> bool:
        return version_number(version) >= version_number(self.value[0])

"""The dashboard's PromQL, over the namespaces and recipes that the reader has chosen."""

from enum import IntEnum

from specrecipe.base.gate_protocol import HELD_METRIC
from specrecipe.render.kubernetes.promql import ACCEPTED, BY_POD, DRAFTS, GENERATED, PROPOSED, RECIPE_LABEL, VERIFIED

# Grafana puts this in place of All. With `.*`, All would also match every series that lacks the label.
ANY = ".+"
_IN_NAMESPACES = 'namespace=~"$namespace"'
# From `up`, so that a recipe is listed before its first server has started.
VARIABLES = {
    "namespace": f'label_values(up{{{RECIPE_LABEL}=~"{ANY}"}}, namespace)',
    "recipe": f'label_values(up{{{_IN_NAMESPACES},{RECIPE_LABEL}=~"{ANY}"}}, {RECIPE_LABEL})',
}

FIRST_TOKEN = "vllm:time_to_first_token_seconds"
_STEP = "vllm:inter_token_latency_seconds"  # one sample for each step of a request, however many tokens it gave
_ACCEPTED_AT = "vllm:spec_decode_num_accepted_tokens_per_pos_total"
_VERIFIED_AT = "vllm:spec_decode_num_verified_tokens_per_pos_total"


class ScrapedState(IntEnum):
    """The first two are the values of `up`."""

    SILENT = 0
    UP = 1
    HELD = 2


def by_recipe(*further: str) -> str:
    return f"by ({', '.join(['namespace', RECIPE_LABEL, *further])})"


def chosen(metric: str) -> str:
    return f'{metric}{{{_IN_NAMESPACES},{RECIPE_LABEL}=~"$recipe"}}'


def per_second(metric: str, by: str) -> str:
    return f"sum {by} ({_rate(metric)})"


def pod_state() -> str:
    """A gated pod has two scrape targets. It shows as held whether or not its server answers."""
    return f"{ScrapedState.HELD} * (max {BY_POD} ({chosen(HELD_METRIC)}) > 0)\nor min {BY_POD} ({chosen('up')})"


def pods_that_are(state: ScrapedState) -> str:
    return f"sum(({pod_state()}) == bool {state})"


def accepted_length() -> str:
    return f"1 + {_ratio(per_second(ACCEPTED, BY_POD), per_second(DRAFTS, BY_POD))}"


def draft_length() -> str:
    """Older releases count only what was proposed, which is the same unless verification is adaptive."""
    return _ratio(f"({per_second(VERIFIED, BY_POD)} or {per_second(PROPOSED, BY_POD)})", per_second(DRAFTS, BY_POD))


def share_of_steps_with_a_draft() -> str:
    """A server without speculation has no counter of drafts, and its share is 0."""
    steps = per_second(f"{_STEP}_count", BY_POD)
    return _ratio(f"({per_second(DRAFTS, BY_POD)} or 0 * {steps})", steps)


def accepted_for_each_draft() -> str:
    accepted = per_second(_ACCEPTED_AT, by_recipe("position"))
    return _ratio(accepted, per_second(DRAFTS, by_recipe()), matching="ignoring (position) group_left () ")


def accepted_where_verified() -> str:
    """During an upgrade, the pods that do not count verified tokens must stay out of both sums."""
    by = by_recipe("position")
    return _ratio(f"sum {by} ({_rate(_ACCEPTED_AT)} and {_rate(_VERIFIED_AT)})", per_second(_VERIFIED_AT, by))


def seconds_per_output_token() -> str:
    """A request's first token comes from its prompt, and not from a step."""
    decoded = f"{per_second(GENERATED, by_recipe())} - {per_second(f'{FIRST_TOKEN}_count', by_recipe())}"
    return _ratio(per_second(f"{_STEP}_sum", by_recipe()), decoded)


def prefix_cache_hit_rate() -> str:
    hits, queries = (per_second(f"vllm:prefix_cache_{kind}_total", BY_POD) for kind in ("hits", "queries"))
    return _ratio(hits, queries)


def quantile(share: float, histogram: str) -> str:
    """Without requests the quantile is NaN, which the comparison drops."""
    return f"histogram_quantile({share}, {per_second(f'{histogram}_bucket', by_recipe('le'))}) >= 0"


def _rate(metric: str) -> str:
    return f"rate({chosen(metric)}[$__rate_interval])"


def _ratio(part: str, whole: str, matching: str = "") -> str:
    """An idle pod leaves a gap, where a division by zero would give NaN or infinity."""
    return f"{part}\n/ {matching}({whole} > 0)"

"""What the dashboard shows, and what it tells the reader about each panel."""

from specrecipe.facts.features import Feature
from specrecipe.render.dashboard import queries
from specrecipe.render.dashboard.grafana import Panel, Sections
from specrecipe.render.dashboard.queries import ScrapedState, by_recipe, chosen, per_second
from specrecipe.render.kubernetes.promql import (
    BY_POD,
    CACHE_USAGE,
    FINISHED,
    GENERATED,
    PROMPTED,
    RECIPE_LABEL,
    RUNNING,
    WAITING,
)

BY_POSITION_TITLE = "Accepted length by position"
_POD = "{{namespace}}/{{pod}}"
_RECIPE = "{{namespace}}/{{" + RECIPE_LABEL + "}}"
_POSITION = _RECIPE + " position {{position}}"
_STATES = {
    ScrapedState.UP: ("Up", "green"),
    ScrapedState.SILENT: ("Starting or down", "orange"),
    ScrapedState.HELD: ("Held", "red"),
}
_NOT_SCRAPED = "No pod is scraped. Is kubernetes.monitoring set?"
_NO_DRAFTS, _NO_REQUESTS = "No drafts", "No requests"


def _pod_count(state: ScrapedState, description: str) -> Panel:
    name, colour = _STATES[state]
    steps = [{"value": None, "color": "text"}, {"value": 1, "color": colour}]
    display = {"decimals": 0, "noValue": _NOT_SCRAPED, "thresholds": {"mode": "absolute", "steps": steps}}
    options = {"graphMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}}
    return Panel("stat", name, description, {"pods": queries.pods_that_are(state)}, display, options, height=4)


def _pod_history() -> Panel:
    names = {str(state): {"text": name, "color": colour} for state, (name, colour) in _STATES.items()}
    # Coloured by thresholds, which is the default, a timeline would ignore the names.
    display = {"color": {"mode": "fixed"}, "mappings": [{"type": "value", "options": names}], "noValue": "Not scraped"}
    description = "A pod appears once it has an address, so one that waits for a node is not shown."
    return Panel("state-timeline", "State of each pod", description, {_POD: queries.pod_state()}, display)


def _graph(title: str, description: str, lines: dict[str, str], unit: str = "short", empty: str = "No data") -> Panel:
    # A soft limit, since a ratio of two counters can pass 100% for a moment.
    axis = {"axisSoftMax": 1} if unit == "percentunit" else {}
    display = {"unit": unit, "min": 0, "noValue": empty, "custom": axis}
    return Panel("timeseries", title, description, lines, display, {"tooltip": {"mode": "multi", "sort": "desc"}})


def _percentiles(title: str, description: str, histogram: str) -> Panel:
    lines = {f"{_RECIPE} p{percent}": queries.quantile(percent / 100, histogram) for percent in (50, 95)}
    return _graph(title, f"{description} Percentiles are estimated from vLLM's buckets.", lines, "s", _NO_REQUESTS)


_POD_COUNTS = [
    _pod_count(ScrapedState.UP, "Pods that answer Prometheus and are not held. The gate may still be testing some."),
    _pod_count(
        ScrapedState.SILENT,
        "Pods that do not answer Prometheus and are not held. They are loading the model, have crashed, "
        "or are behind a NetworkPolicy that keeps Prometheus out.",
    ),
    _pod_count(
        ScrapedState.HELD,
        "Pods that the gate keeps from traffic, because they failed its test or it reached no verdict. "
        "To read the reason, run: kubectl logs POD -c gate",
    ),
]
_DRAFTING = [
    _graph(
        "Accepted length by pod",
        "Tokens per step with a draft, including the one that the target adds. At 1, no drafted token is accepted. "
        "A pod has no line while it is idle or does not speculate.",
        {_POD: queries.accepted_length()},
        empty=_NO_DRAFTS,
    ),
    _graph(
        "Draft length by pod",
        "Drafted tokens verified per step with a draft. A schedule or adaptive verification lowers it under load. "
        "Accepted length then falls too, and nothing is wrong.",
        {_POD: queries.draft_length()},
        empty=_NO_DRAFTS,
    ),
    _graph(
        "Steps with a draft",
        "The share of decoding steps that had a draft. It falls when a schedule stops drafting or a lookup method "
        "finds nothing to copy, and is 0 with speculation off.",
        {_POD: queries.share_of_steps_with_a_draft()},
        "percentunit",
        _NO_REQUESTS,
    ),
]
_POSITIONS = [
    _graph(
        BY_POSITION_TITLE,
        "What each position adds to accepted length: a recipe's lines add up to its accepted length minus 1. "
        "Position 0 is the first drafted token. A draft that is too short to reach a position counts as a miss there.",
        {_POSITION: queries.accepted_for_each_draft()},
        empty=_NO_DRAFTS,
    ),
    _graph(
        "Acceptance by position",
        "Of the drafts that were verified as far as a position, the share that was accepted that far. "
        "Shorter drafts do not lower it. Adaptive verification raises it, because it verifies only confident tokens.",
        {_POSITION: queries.accepted_where_verified()},
        "percentunit",
        f"{_NO_DRAFTS}, or vLLM before {Feature.COUNTS_VERIFIED_TOKENS.first_release}",
    ),
]
_THROUGHPUT = [
    _graph(
        "Output tokens per second",
        "Over all pods of a recipe. Rejected drafts are not counted.",
        {_RECIPE: per_second(GENERATED, by_recipe())},
    ),
    _graph(
        "Prompt tokens per second",
        "Over all pods of a recipe. Tokens that were found in the prefix cache are counted too.",
        {_RECIPE: per_second(PROMPTED, by_recipe())},
    ),
    _graph(
        "Finished requests per second",
        "By the reason that vLLM gives. A reason has a line only while it occurs.",
        {_RECIPE + " {{finished_reason}}": f"{per_second(FINISHED, by_recipe('finished_reason'))} > 0"},
        empty=_NO_REQUESTS,
    ),
]
_LATENCY = [
    _percentiles("Time to first token", "It includes the wait in the queue.", queries.FIRST_TOKEN),
    _graph(
        "Time per output token",
        "The mean over all tokens after a request's first. This is the time that speculation shortens. "
        "vLLM's own inter-token latency is the time of a step, which speculation makes longer.",
        {_RECIPE: queries.seconds_per_output_token()},
        "s",
        _NO_REQUESTS,
    ),
    _percentiles("Time for a whole request", "It grows with the reply's length.", "vllm:e2e_request_latency_seconds"),
]
_LOAD = [
    _graph(
        "Running requests",
        "Over all engines of a pod. Under data parallelism, each engine's batch is only a part of this.",
        {_POD: f"sum {BY_POD} ({chosen(RUNNING)})"},
    ),
    _graph(
        "Waiting requests",
        "Over all engines of a pod. A queue that lasts means that the pod is full.",
        {_POD: f"sum {BY_POD} ({chosen(WAITING)})"},
    ),
]
_CACHE = [
    _graph(
        "KV cache in use",
        "Each engine has its own cache, and this shows the fullest one in the pod.",
        {_POD: f"max {BY_POD} ({chosen(CACHE_USAGE)})"},
        "percentunit",
    ),
    _graph(
        "Preemptions per second",
        "Running requests that were put back in the queue, usually because the cache was full.",
        {_POD: per_second("vllm:num_preemptions_total", BY_POD)},
    ),
    _graph(
        "Prefix cache hit rate",
        "The share of the prompt tokens that were looked up in the prefix cache and found there.",
        {_POD: queries.prefix_cache_hit_rate()},
        "percentunit",
        "No lookups",
    ),
]

SECTIONS: Sections = {
    "Pods": [_POD_COUNTS, [_pod_history()]],
    "Speculation": [_DRAFTING, _POSITIONS],
    "Throughput": [_THROUGHPUT],
    "Latency": [_LATENCY],
    "Load": [_LOAD],
    "Cache": [_CACHE],
}

"""What Prometheus would hold of a pod that does the same every second, in the series of a real vLLM server."""

from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from specrecipe.base.gate_protocol import HELD_METRIC, GateVerdict
from specrecipe.render.kubernetes.monitoring import pod_monitor
from tests.lab.direct_http import open_directly
from tests.support.cluster import plan_of

NOW = 1_790_000_000
SCRAPES = range(-300, 1, 30)


def real_samples(server):
    with open_directly(f"{server.url}/metrics", timeout=60) as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


@dataclass(frozen=True)
class Engine:
    """Counts are for one second. `lacks` is a part of the names that this server does not report."""

    drafts: float = 100
    proposed: float = 300
    verified_at: tuple = (100, 100, 100)
    accepted_at: tuple = (80, 50, 20)
    plain_steps: float = 0
    step_seconds: float = 0.025
    stopped: float = 2
    cut_short: float = 0
    first_token_seconds: float = 0.3
    request_seconds: float = 3
    prompt_tokens: float = 200
    cached_tokens: float = 50
    preemptions: float = 0
    running: int = 4
    waiting: int = 0
    cache_usage: float = 0.25
    lacks: str | None = None

    def series(self, page, number):
        """The name, labels, level and growth of each of the page's series. What is not made up here stays at 0."""
        levels = {
            "vllm:num_requests_running": self.running,
            "vllm:num_requests_waiting": self.waiting,
            "vllm:kv_cache_usage_perc": self.cache_usage,
        }
        for name, labels, *_ in page:
            if "engine" in labels and not (self.lacks and self.lacks in name):
                growth = self._growth(labels).get(name.removeprefix("vllm:"), 0)
                yield name, labels | {"engine": str(number)}, levels.get(name, 0), growth

    def _growth(self, labels):
        steps, requests = self.drafts + self.plain_steps, self.stopped + self.cut_short
        position, bound = int(labels.get("position", 0)), float(labels.get("le", 0))
        finished = {"stop": self.stopped, "length": self.cut_short}
        return {
            "spec_decode_num_drafts_total": self.drafts,
            "spec_decode_num_draft_tokens_total": self.proposed,
            "spec_decode_num_verified_tokens_total": sum(self.verified_at),
            "spec_decode_num_accepted_tokens_total": sum(self.accepted_at),
            "spec_decode_num_verified_tokens_per_pos_total": self.verified_at[position],
            "spec_decode_num_accepted_tokens_per_pos_total": self.accepted_at[position],
            "generation_tokens_total": requests + steps + sum(self.accepted_at),
            "prompt_tokens_total": self.prompt_tokens,
            "prefix_cache_queries_total": self.prompt_tokens,
            "prefix_cache_hits_total": self.cached_tokens,
            "num_preemptions_total": self.preemptions,
            "request_success_total": finished.get(labels.get("finished_reason"), 0),
            "inter_token_latency_seconds_count": steps,
            "inter_token_latency_seconds_sum": steps * self.step_seconds,
            "time_to_first_token_seconds_count": requests,
            "time_to_first_token_seconds_bucket": requests * (self.first_token_seconds <= bound),
            "e2e_request_latency_seconds_bucket": requests * (self.request_seconds <= bound),
        }


def labels_of(recipe, **kubernetes):
    """What the recipe's own PodMonitor adds."""
    endpoint = pod_monitor(plan_of(name=recipe, kubernetes=kubernetes))["spec"]["podMetricsEndpoints"][0]
    return {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"]}


def pod_history(path, added, series, gate: GateVerdict | None = None):
    """Of the pod `namespace/name`, whose server does not answer if it has no series."""
    namespace, name = path.split("/")
    pod = {"namespace": namespace, "pod": name} | added
    targets = {"vllm": [("up", {}, int(bool(series)), 0), *series]}
    if gate:
        targets["gate"] = [("up", {}, 1, 0), (HELD_METRIC, {}, int(gate.holds), 0)]
    return [
        (metric, labels | pod | {"container": container}, level + growth * (3600 + second), NOW + second)
        for container, reported in targets.items()
        for metric, labels, level, growth in reported
        for second in SCRAPES
    ]

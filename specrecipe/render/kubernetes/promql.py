"""The pieces of PromQL that the alerts, the autoscaler and the dashboard share."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import Object, present

RECIPE_LABEL = "recipe"
BY_POD = f"by (namespace, pod, {RECIPE_LABEL})"
SCRAPE_INTERVAL = "30s"
_RUNBOOKS = "docs/alerts.md"

DRAFTS = "vllm:spec_decode_num_drafts_total"
PROPOSED = "vllm:spec_decode_num_draft_tokens_total"
VERIFIED = "vllm:spec_decode_num_verified_tokens_total"
ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
GENERATED = "vllm:generation_tokens_total"
PROMPTED = "vllm:prompt_tokens_total"
FINISHED = "vllm:request_success_total"
RUNNING = "vllm:num_requests_running"
WAITING = "vllm:num_requests_waiting"
CACHE_USAGE = "vllm:kv_cache_usage_perc"


def scrape_labels(plan: Plan) -> dict[str, str]:
    """The labels that the PodMonitor adds and the rules select. `namespace` is not one: an overlay may change it."""
    return present({RECIPE_LABEL: plan.name, "recipe_namespace": plan.kubernetes.namespace})


def series(plan: Plan, metric: str, only: str = "") -> str:
    scope = [f'{label}="{value}"' for label, value in scrape_labels(plan).items()]
    return f"{metric}{{{','.join([*scope, only] if only else scope)}}}"


def all_of(conditions: list[str]) -> str:
    return "\nand ".join(conditions)


def alert(plan: Plan, name: str, lasting: str, expression: str, text: str, severity: str) -> Object:
    return {
        "alert": f"Speculation{name}",
        "expr": expression,
        "for": lasting,
        "labels": {"severity": severity},
        "annotations": {
            "summary": f"{{{{ $labels.namespace }}}}/{{{{ $labels.pod }}}}: {text}",
            "runbook_url": f"{plan.kubernetes.alerts.runbook_url or _RUNBOOKS}#speculation{name.lower()}",
        },
    }

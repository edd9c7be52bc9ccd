"""The alerts that hold with speculation on or off. docs/alerts.md has their runbooks."""

from specrecipe.base.gate_protocol import HELD_METRIC
from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.promql import (
    BY_POD,
    CACHE_USAGE,
    GENERATED,
    PROMPTED,
    RUNNING,
    WAITING,
    alert,
    all_of,
    series,
)


def pod_alert_rules(plan: Plan) -> list[Object]:
    return [_stalled(plan), *([_held(plan)] if plan.kubernetes.gate else [])]


def _stalled(plan: Plan) -> Object:
    """A long prefill gives no token for minutes, but it fills the cache. Each engine of a pod is judged alone."""
    busy = " or ".join(f"{series(plan, metric)} > 0" for metric in (RUNNING, WAITING))
    still = [f"changes({series(plan, metric)}[2m]) == 0" for metric in (GENERATED, PROMPTED, CACHE_USAGE)]
    expression = f"max {BY_POD} ({all_of([f'({busy})', *still])})"
    return alert(plan, "EngineStalled", "2m", expression, "The engine holds requests and does no work.", "critical")


def _held(plan: Plan) -> Object:
    text = "The gate keeps this pod out of the Service, so a rollout or a scale-up is stuck. Read the gate's log."
    return alert(plan, "PodHeld", "5m", f"max {BY_POD} ({series(plan, HELD_METRIC)}) > 0", text, "warning")

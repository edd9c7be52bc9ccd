"""The PodMonitor and the PrometheusRule, for the Prometheus Operator."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.alerts import alert_rules, scrape_labels
from specrecipe.render.kubernetes.metadata import PORT_NAME, Object, http_selector, new_object

API_VERSION = "monitoring.coreos.com/v1"
KINDS = ("PodMonitor", "PrometheusRule")


def pod_monitor(plan: Plan) -> Object:
    endpoint = {
        "port": PORT_NAME,
        "path": "/metrics",
        "scheme": plan.pod.scheme,
        "interval": "30s",
        "relabelings": [
            {"action": "replace", "targetLabel": label, "replacement": value}
            for label, value in scrape_labels(plan).items()
        ],
    }
    spec = {"selector": {"matchLabels": http_selector(plan)}, "podMetricsEndpoints": [endpoint]}
    return new_object(plan, API_VERSION, "PodMonitor") | {"spec": spec}


def prometheus_rule(plan: Plan) -> Object:
    """Emptied rather than left out when speculation is off, since `kubectl apply` would keep the old alerts."""
    groups = [{"name": "speculation", "rules": alert_rules(plan)}] if plan.speculator.enabled else []
    return new_object(plan, API_VERSION, "PrometheusRule") | {"spec": {"groups": groups}}

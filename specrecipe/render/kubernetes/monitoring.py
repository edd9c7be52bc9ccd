"""The PodMonitor and the PrometheusRule, for the Prometheus Operator."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes_names import PORT_NAME
from specrecipe.render.kubernetes.alerts import alert_rules
from specrecipe.render.kubernetes.gate import GATE_PORT_NAME
from specrecipe.render.kubernetes.metadata import Object, http_selector, new_object
from specrecipe.render.kubernetes.pod_alerts import pod_alert_rules
from specrecipe.render.kubernetes.promql import SCRAPE_INTERVAL, scrape_labels

API_VERSION = "monitoring.coreos.com/v1"
KINDS = ("PodMonitor", "PrometheusRule")


def pod_monitor(plan: Plan) -> Object:
    endpoint = {
        "port": PORT_NAME,
        "path": "/metrics",
        "scheme": plan.pod.scheme,
        "interval": SCRAPE_INTERVAL,
        "relabelings": [
            {"action": "replace", "targetLabel": label, "replacement": value}
            for label, value in scrape_labels(plan).items()
        ],
    }
    gate = [endpoint | {"port": GATE_PORT_NAME, "scheme": "http"}] if plan.kubernetes.gate else []
    spec = {"selector": {"matchLabels": http_selector(plan)}, "podMetricsEndpoints": [endpoint, *gate]}
    return new_object(plan, API_VERSION, "PodMonitor") | {"spec": spec}


def prometheus_rule(plan: Plan) -> Object:
    groups = [{"name": "speculation", "rules": alert_rules(plan)}] if plan.speculator.enabled else []
    groups.append({"name": "pods", "rules": pod_alert_rules(plan)})
    return new_object(plan, API_VERSION, "PrometheusRule") | {"spec": {"groups": groups}}

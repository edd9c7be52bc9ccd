"""The Deployment, for a server that fits on one node."""

from specrecipe.plan import Plan
from specrecipe.plan.pod import SCHEDULE_AND_PULL_SECONDS
from specrecipe.render.kubernetes.metadata import Object, new_object, server_selector
from specrecipe.render.kubernetes.server_template import server_template


def deployment(plan: Plan) -> Object:
    servers = {"matchLabels": server_selector(plan)}
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": servers,
    }
    spec = {
        **replicas(plan),
        "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling_update(plan)},
        "progressDeadlineSeconds": replacement_seconds(plan),
        "selector": servers,
        "template": server_template(plan, more={"topologySpreadConstraints": [spread]}),
    }
    return new_object(plan, "apps/v1", "Deployment") | {"spec": spec}


def replicas(plan: Plan) -> Object:
    """The field is left out under an autoscaler, because each apply would otherwise reset the count."""
    return {} if plan.kubernetes.autoscale else {"replicas": plan.kubernetes.replicas}


def rolling_update(plan: Plan) -> Object:
    """Kubernetes' default starts the new pod first, which stalls for ever where no GPU is spare."""
    surge = int(plan.kubernetes.rollout == "surge")
    return {"maxSurge": surge, "maxUnavailable": 1 - surge}


def replacement_seconds(plan: Plan) -> int:
    """The longest that replacing one server may take."""
    return plan.pod.drain_seconds + SCHEDULE_AND_PULL_SECONDS + plan.kubernetes.startup_timeout

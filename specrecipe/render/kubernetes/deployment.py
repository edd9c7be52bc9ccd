"""The Deployment, for a server that fits on one node."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import Object, new_object, selector
from specrecipe.render.kubernetes.server_pod import server_template

_SCHEDULE_AND_PULL_SECONDS = 1200


def deployment(plan: Plan) -> Object:
    servers = {"matchLabels": selector(plan.name, "server")}
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": servers,
    }
    template = server_template(plan)
    template["spec"]["topologySpreadConstraints"] = [spread]
    spec = {
        "replicas": plan.kubernetes.replicas,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling_update(plan)},
        "progressDeadlineSeconds": replacement_seconds(plan),
        "selector": servers,
        "template": template,
    }
    return new_object(plan, "apps/v1", "Deployment") | {"spec": spec}


def rolling_update(plan: Plan) -> Object:
    """Kubernetes' default starts the new pod first, which stalls for ever where no GPU is spare."""
    surge = int(plan.kubernetes.rollout == "surge")
    return {"maxSurge": surge, "maxUnavailable": 1 - surge}


def replacement_seconds(plan: Plan) -> int:
    """The longest that replacing one server may take."""
    return plan.pod.drain_seconds + _SCHEDULE_AND_PULL_SECONDS + plan.kubernetes.startup_timeout

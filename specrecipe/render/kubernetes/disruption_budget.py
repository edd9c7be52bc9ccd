"""The budget that lets a node drain take one server at a time."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import Object, new_object, server_selector


def disruption_budget(plan: Plan) -> Object:
    nodes = plan.hardware.nodes
    # Kubernetes would count a group's workers by their StatefulSets, which vanish while the group restarts.
    budget = {"minAvailable": plan.kubernetes.fewest_replicas * nodes - 1} if nodes > 1 else {"maxUnavailable": 1}
    spec = {
        **budget,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": server_selector(plan)},
    }
    return new_object(plan, "policy/v1", "PodDisruptionBudget") | {"spec": spec}

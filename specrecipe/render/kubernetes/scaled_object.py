"""The ScaledObject, with which KEDA scales the replicas by the number of running and waiting requests."""

from specrecipe.plan import Plan
from specrecipe.plan.smoke import proposal_lengths
from specrecipe.recipe.sections.kubernetes import Autoscale
from specrecipe.render.kubernetes.metadata import Object, derived_name, new_object
from specrecipe.render.kubernetes.promql import RUNNING, WAITING, series

API_VERSION, KIND = "keda.sh/v1alpha1", "ScaledObject"
_LONGEST_PERIOD = 1800  # the longest that a HorizontalPodAutoscaler accepts
_SECONDS_TO_ADD_ONE = 600


def scaled_object(plan: Plan, autoscale: Autoscale, workload: Object) -> Object:
    trigger = {
        "serverAddress": autoscale.prometheus,
        "query": load_query(plan),
        "threshold": str(autoscale.requests_per_replica or _most_requests_with_drafts(plan)),
        # A query that finds nothing would otherwise count as no load, and remove servers.
        "ignoreNullValues": "false",
    }
    # A server takes minutes to start, so pods are added one at a time and removed slowly.
    behavior = {
        "scaleUp": {"stabilizationWindowSeconds": 120, "policies": [_one_pod(_SECONDS_TO_ADD_ONE)]},
        "scaleDown": {"stabilizationWindowSeconds": _LONGEST_PERIOD, "policies": [_one_pod(_LONGEST_PERIOD)]},
    }
    spec = {
        "scaleTargetRef": {key: workload[key] for key in ("apiVersion", "kind")}
        | {"name": workload["metadata"]["name"]},
        "minReplicaCount": autoscale.min,
        "maxReplicaCount": autoscale.max,
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}},
        "triggers": [{"type": "prometheus", "metadata": trigger}],
    }
    # KEDA puts keda-hpa- before the name, and refuses more than 63 characters.
    return new_object(plan, API_VERSION, KIND, derived_name(plan.name, "load", limit=54)) | {"spec": spec}


def load_query(plan: Plan) -> str:
    """Count the running and waiting requests of the ready pods.

    The queue alone is 0 until a server is full, and a pod that is not ready has only the requests of its gate.
    """
    running, waiting = series(plan, RUNNING), series(plan, WAITING)
    unready = 'kube_pod_status_ready{condition="true"} == 0'
    return f"sum(({running} + {waiting})\nunless on (namespace, pod) {unready})"


def _one_pod(seconds: int) -> Object:
    return {"type": "Pods", "value": 1, "periodSeconds": seconds}


def _most_requests_with_drafts(plan: Plan) -> int:
    lengths = proposal_lengths(plan)
    return max([level for level, length in lengths.items() if length] or lengths)

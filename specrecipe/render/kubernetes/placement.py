"""Which nodes a pod may run on."""

from specrecipe.plan import Plan
from specrecipe.recipe.sections.kubernetes import Toleration
from specrecipe.recipe.sections.kubernetes_names import GPU_RESOURCE
from specrecipe.recipe.source import value_at
from specrecipe.render.kubernetes.metadata import Object, present

DEVICE_ID_LABEL = "amd.com/gpu.device-id"
COMPUTE_UNITS_LABEL = "amd.com/gpu.cu-count"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PARTITIONS = (2, 4, 8)


def gpu_requirements(plan: Plan) -> list[Object]:
    placement, gpu = plan.kubernetes.placement, plan.gpu
    if not (gpu and placement.match_device_id):
        return []
    requirements = [{"key": DEVICE_ID_LABEL, "operator": "In", "values": list(gpu.device_ids)}]
    if placement.gpu_resource == GPU_RESOURCE:
        # A partitioned GPU keeps its device id, and each partition is offered under the resource name of a whole GPU.
        slices = [str(gpu.compute_units // parts) for parts in _PARTITIONS]
        requirements.append({"key": COMPUTE_UNITS_LABEL, "operator": "NotIn", "values": slices})
    return requirements


def node_affinity(expressions: list[Object]) -> Object:
    return (
        {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}} if expressions else {}
    )


def node_terms(spec: Object) -> list[Object]:
    """A node must meet one of these, if there are any."""
    return list(value_at(spec, ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")) or ())


def pin_to(node: str, spec: Object) -> None:
    by_name = {"key": "metadata.name", "operator": "In", "values": [node]}
    terms = [term | {"matchFields": [*term.get("matchFields", ()), by_name]} for term in node_terms(spec) or [{}]]
    spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})[REQUIRED] = {"nodeSelectorTerms": terms}


def beside(pod_labels: dict[str, str]) -> Object:
    """Prefer a node that runs such a pod, and so holds the image already."""
    term = {"labelSelector": {"matchLabels": pod_labels}, "topologyKey": "kubernetes.io/hostname"}
    preferred = [{"weight": 100, "podAffinityTerm": term}]
    return {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}


def site_placement(plan: Plan) -> Object:
    placement = plan.kubernetes.placement
    gpu_taints = dict.fromkeys([GPU_RESOURCE, placement.gpu_resource] if plan.gpus_per_node else [])
    tolerations = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in gpu_taints]
    tolerations += [each for each in map(_toleration, placement.tolerations) if each not in tolerations]
    return {"nodeSelector": placement.node_selector, "tolerations": tolerations}


def _toleration(toleration: Toleration) -> Object:
    operator = toleration.operator or ("Exists" if toleration.value is None else "Equal")
    fields = {"key": toleration.key, "operator": operator, "value": toleration.value, "effect": toleration.effect}
    return present(fields)

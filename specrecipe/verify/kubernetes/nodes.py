"""Whether any node could take the server if it were empty. The scheduler decides whether one is free."""

from collections import Counter
from collections.abc import Collection, Iterator

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.placement import COMPUTE_UNITS_LABEL, DEVICE_ID_LABEL, gpu_requirements

_NO_GPUS = "Install AMD's device plugin, or set kubernetes.placement.gpu_resource to the name that it advertises."
_NO_LABEL = "Enable AMD's node labeller, or set kubernetes.placement.match_device_id to false."
_REMEDIES = {
    DEVICE_ID_LABEL: ("another GPU model", "Set hardware.gpu to the model that the cluster has."),
    COMPUTE_UNITS_LABEL: ("partitioned GPUs", "Use a node whose GPUs are not partitioned (SPX mode)."),
}


def node_problems(nodes: list[Object], plan: Plan, pinned: Collection[str]) -> Iterator[tuple[str, str]]:
    for name in sorted(set(pinned) - {node["metadata"]["name"] for node in nodes}):
        yield f"The node {name}, which ran the earlier launches, is gone.", "Start again, with a new baseline."
    obstacles = [_obstacle(node, plan) for node in nodes]
    fit = [node for node, obstacle in zip(nodes, obstacles, strict=True) if obstacle is None]
    pods, gpus = plan.hardware.nodes, plan.gpus_per_node
    room = sum(_gpus(node, plan) // gpus if gpus else pods for node in fit)
    if room >= pods:
        return
    counts = Counter(obstacle for obstacle in obstacles if obstacle)
    found = [f"{len(fit)} fit"] if fit else []
    found += [f"{count} with {what}" for (what, _), count in counts.items()]
    wanted = f"{pods} nodes" if pods > 1 else "a node"
    wanted += f" with {gpus} {plan.hardware.gpu}" if gpus else ""
    # Most clusters have nodes without GPUs, and those are seldom the ones that were meant.
    remedies = sorted((remedy for _, remedy in counts), key=lambda remedy: remedy == _NO_GPUS)
    remedy = remedies[0] if remedies and not fit else "Add nodes, or choose another cluster with --context."
    yield f"The recipe needs {wanted}. The cluster's nodes: {', '.join(found) or 'none'}.", remedy


def _obstacle(node: Object, plan: Plan) -> tuple[str, str] | None:
    placement, labels = plan.kubernetes.placement, node["metadata"].get("labels", {})
    gpus = _gpus(node, plan)
    if plan.gpus_per_node and not gpus:
        return f"no {placement.gpu_resource}", _NO_GPUS
    for requirement in gpu_requirements(plan):
        key = requirement["key"]
        if (labels.get(key) in requirement["values"]) != (requirement["operator"] == "In"):
            return _REMEDIES[key] if key in labels else (f"no {key} label", _NO_LABEL)
    for key, value in placement.node_selector.items():
        if labels.get(key) != value:
            return f"no label {key}={value}", "Correct kubernetes.placement.node_selector."
    if gpus < plan.gpus_per_node:
        return f"only {gpus}", "Lower the parallel sizes under hardware, or raise hardware.nodes."
    if node.get("spec", {}).get("unschedulable"):
        return "a cordon", "Uncordon a node, or wait for its maintenance to end."
    return None


def _gpus(node: Object, plan: Plan) -> int:
    count = str(node["status"].get("allocatable", {}).get(plan.kubernetes.placement.gpu_resource, ""))
    return int(count) if count.isdigit() else 0

"""The server's whole pod template: vLLM's pod, with its gate, its labels and the recipe's patch."""

from specrecipe.plan import Plan
from specrecipe.recipe.kubernetes_types import POD_TEMPLATE
from specrecipe.recipe.patches import patched
from specrecipe.recipe.sections.kubernetes_names import GATE_CONTAINER, REVISION_LABEL
from specrecipe.recipe.source import value_at
from specrecipe.render.kubernetes.gate import gate_additions
from specrecipe.render.kubernetes.metadata import Object, digest, labels, present, server_selector
from specrecipe.render.kubernetes.security import container_security
from specrecipe.render.kubernetes.server_pod import server_spec


def server_template(plan: Plan, *, worker: bool = False, more: Object | None = None) -> Object:
    """`more` holds the fields of the pod spec that only the caller's kind of workload has."""
    leader = _unpatched(plan)
    own = server_selector(plan) | {REVISION_LABEL: _revision(plan, leader)}
    routed = {} if worker else plan.kubernetes.server_labels
    template = _patched(plan, (server_spec(plan, worker=True) if worker else leader) | (more or {}))
    patch_labels = template["metadata"].pop("labels", {})
    pod_labels = _less_removed(plan, labels(plan, own)) | patch_labels | routed | server_selector(plan)
    return {"metadata": {"labels": pod_labels, **template["metadata"]}, "spec": template["spec"]}


def revision(plan: Plan) -> str:
    """A digest that changes exactly when the pods are replaced.

    No two recipes share one, since kustomize uses it as a name.
    """
    return _revision(plan, _unpatched(plan))


def _revision(plan: Plan, spec: Object) -> str:
    site, template = plan.kubernetes, _patched(plan, spec)
    metadata = present(template["metadata"] | {"selected": site.server_labels | site.selector})
    return digest([plan.name, template["spec"], _less_removed(plan, site.labels), *([metadata] if metadata else [])])


def without_gate(plan: Plan, *, worker: bool = False) -> Object:
    """The patched template as a worker or a trial runs it. Its only labels are the patch's."""
    return _patched(plan, server_spec(plan, worker=worker))


def _less_removed(plan: Plan, given: dict[str, str]) -> dict[str, str]:
    patch = value_at(plan.kubernetes.pod_patch, ("metadata", "labels")) or {}
    return {key: value for key, value in given.items() if patch.get(key, value) is not None}


def _unpatched(plan: Plan) -> Object:
    """The spec of a pod that answers requests, with its gate."""
    spec = server_spec(plan)
    added = gate_additions(plan, _patched(plan, spec)["spec"]) if plan.kubernetes.gate else {}
    return spec | {key: spec[key] + items for key, items in added.items()}


def _patched(plan: Plan, spec: Object) -> Object:
    if not plan.kubernetes.pod_patch:
        return {"metadata": {}, "spec": spec}
    template = patched({"metadata": {}, "spec": spec}, plan.kubernetes.pod_patch, POD_TEMPLATE)
    ours, pod = (
        {each["name"]: each for each in (*spec["containers"], *spec.get("initContainers", ()))},
        template["spec"],
    )
    pod["containers"] = [each for each in pod["containers"] if each["name"] in ours or each["name"] != GATE_CONTAINER]
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        if container["name"] not in ours and (security := container_security(plan, uses_gpus=False)):
            container["securityContext"] = patched(security, container.get("securityContext", {}), "SecurityContext")
    if not pod.get("initContainers"):
        pod.pop("initContainers", None)
    vllm = pod["containers"][0]
    if "ports" not in ours[vllm["name"]]:
        # A worker answers no requests, so a probe that is patched for the leader would kill it.
        pod["containers"][0] = {key: value for key, value in vllm.items() if not key.endswith("Probe")}
    return template

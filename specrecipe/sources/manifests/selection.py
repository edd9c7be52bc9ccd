"""Which Services lead to a workload's pods, and to which port."""

from specrecipe.recipe.sections.kubernetes_names import WORKER_INDEX_LABEL
from specrecipe.recipe.source import MappingNode
from specrecipe.sources.manifests.nodes import mappings
from specrecipe.sources.manifests.workload import GROUP, LiveWorkload, texts


def selector_of(service: MappingNode) -> dict[str, str]:
    return texts(service, "spec", "selector")


def services_of(workload: LiveWorkload) -> list[MappingNode]:
    """The Services that select the workload's pods, except those of a smoke Job."""
    labels = workload.pod_labels | _labels_from_the_controller(workload)
    return [
        service
        for service in workload.neighbours("Service")
        if (selector := selector_of(service))
        and selector.items() <= labels.items()
        and not (workload.is_rendered and "smoke" in texts(service, "metadata", "labels").values())
    ]


def _labels_from_the_controller(workload: LiveWorkload) -> dict[str, str]:
    first_pod = {"statefulset.kubernetes.io/pod-name": f"{workload.name}-0", "apps.kubernetes.io/pod-index": "0"}
    leader = {"leaderworkerset.sigs.k8s.io/name": workload.name, WORKER_INDEX_LABEL: "0"}
    return {"StatefulSet": first_pod, GROUP: leader}.get(workload.kind, {})


def target_of(port: MappingNode, template: object) -> str:
    """The container port number that a Service port targets, or the target's name if no container has that port."""
    target = str(port.get("targetPort") or port.get("port"))
    containers = [*mappings(template, "spec", "containers"), *mappings(template, "spec", "initContainers")]
    named = (one for container in containers for one in mappings(container, "ports") if one.get("name") == target)
    return next((str(one.get("containerPort")) for one in named), target)

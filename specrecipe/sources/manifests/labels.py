"""The selector that ties pods, workload and Service together, and the other labels."""

from specrecipe.recipe.sections.kubernetes_names import WORKER_INDEX_LABEL
from specrecipe.recipe.source import MappingNode
from specrecipe.sources.commands import listed
from specrecipe.sources.manifests.draft import Draft, fits
from specrecipe.sources.manifests.metadata import is_set_by_the_cluster, stated_metadata
from specrecipe.sources.manifests.nodes import mapping, place_in
from specrecipe.sources.manifests.rendered import own_selector
from specrecipe.sources.manifests.selection import selector_of, services_of
from specrecipe.sources.manifests.workload import DEPLOYMENT, texts


def take_selector(draft: Draft, service: MappingNode | None) -> dict[str, str]:
    """A Deployment must keep its selector.

    Any other workload is replaced. It takes the selector of its Service, so that the old pods serve meanwhile.
    """
    workload = draft.workload
    own, place = (
        texts(workload.whole, "spec", "selector", "matchLabels"),
        place_in(workload.whole.get("spec"), "selector"),
    )
    served = selector_of(service) if service else {}
    served.pop(WORKER_INDEX_LABEL, None)
    selector = (own or served) if workload.kind == DEPLOYMENT else (served or own)
    if workload.kind == DEPLOYMENT and mapping(workload.whole, "spec", "selector").get("matchExpressions"):
        draft.notes.append(
            f"A recipe cannot hold matchExpressions, and a selector cannot change, so applying over {workload.title} "
            "will be refused. Give the recipe another name, put the Service's name in kubernetes.service.name, and "
            "delete the old Deployment once the new pods are ready."
        )
    if any(map(is_set_by_the_cluster, selector)) or not fits("selector", selector):
        return {}
    if not (workload.is_rendered and selector == own_selector(workload)):
        draft.set("selector", selector, place)
    return selector


def take_labels(draft: Draft, selector: dict[str, str]) -> None:
    workload = draft.workload
    on_pods, pods_place = texts(draft.metadata, "labels"), place_in(draft.metadata, "labels")
    draft.metadata.pop("labels", None)
    metadata = stated_metadata(workload.whole, workload.title, draft.notes) if workload.kind != "Pod" else MappingNode()
    if annotations := list(mapping(metadata, "annotations")):
        draft.notes.append(f"Left out the annotations of {workload.title} itself: {listed(annotations)}.")
    # `labels` also reach the smoke Job's pod, and no Service may select that pod.
    services = services_of(workload)
    selected = {key for service in services for key in selector_of(service)}
    reserved = {*selector, *(selected if services or workload.is_rendered else on_pods)}
    stated = texts(metadata, "labels")
    everywhere = {key: value for key, value in _allowed(stated).items() if on_pods.get(key, value) == value}
    everywhere = {key: value for key, value in everywhere.items() if key not in reserved}
    draft.set("labels", everywhere, place_in(metadata, "labels"))
    # With kubernetes.selector set, the pods can keep any label, even one from another tool that a Service selects by.
    has_own = "selector" in draft.invocation.kubernetes
    needed = {key: value for key, value in workload.pod_labels.items() if key in selected}
    kept = {key: value for key, value in (on_pods | needed).items() if fits("selector", {key: value})}
    serving = {
        key: value
        for key, value in (kept if has_own else _allowed(on_pods)).items()
        if key not in (*selector, *everywhere)
    }
    draft.set("server_labels", serving, pods_place)


def _allowed(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if fits("labels", {key: value})}

"""`kubernetes.pod_patch`, and the pod that comes of it."""

from collections.abc import Iterator
from typing import Any

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import POD_PATCH, Subject
from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, SERVICE, kubernetes_version
from specrecipe.recipe.patches import DELETE, DIRECTIVE, unknown_fields
from specrecipe.recipe.sections.kubernetes_names import GATE_CONTAINER, SERVER_CONTAINER
from specrecipe.recipe.source import Route, dotted, value_at
from specrecipe.recipe.values import closest

_SPEC = (*POD_PATCH, "spec")
_NODE_TERMS = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_RESTRICTED_VOLUMES = {
    *("name", DIRECTIVE, "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


def _written(subject: Subject, *lists: str) -> Iterator[tuple[Route, dict[str, Any]]]:
    """The items that the patch gives for these lists of the pod's spec."""
    for name in lists:
        for index, item in enumerate(value_at(subject.plan.kubernetes.pod_patch, ("spec", name)) or ()):
            if item.get(DIRECTIVE) != DELETE:
                yield (*_SPEC, name, index), item


@rule(
    "unknown-field", "error", "A patch has a field that Kubernetes does not know.", source="Kubernetes' OpenAPI schema"
)
def unknown_field(subject: Subject) -> Iterator[Fault]:
    """kubectl refuses the object, and a trial or a LeaderWorkerSet may drop the field in silence. A name that is
    like no known one may come from a later Kubernetes, so that is a warning.
    """
    site = subject.plan.kubernetes
    patches = {
        POD_PATCH: (site.pod_patch, POD_TEMPLATE),
        ("kubernetes", "service", "patch"): (site.service.patch, SERVICE),
    }
    for start, (patch, kind) in patches.items():
        for route, known in unknown_fields(patch, kind, start) if patch else ():
            message, match = (
                f"Kubernetes {kubernetes_version()} has no {dotted(route)}.",
                closest(str(route[-1]), known, 0.8),
            )
            if match:
                yield Fault(route, message, f"Did you mean {match}?")
            else:
                yield Fault(route, message, "Check its indentation, unless it is from a later release.", "warning")


@rule("broken-pod", "error", "The patched pod could not start.")
def broken_pod(subject: Subject) -> Iterator[Fault]:
    """Containers are merged by name, so a patch for one that is not called `vllm` adds a container without an image."""
    if not (pod := subject.patched_pod):
        return
    containers = {each["name"]: each for each in (*pod.get("initContainers", ()), *pod["containers"])}
    for route, written in _written(subject, "containers", "initContainers"):
        if written["name"] != GATE_CONTAINER and not containers[written["name"]].get("image"):
            remedy = f"To change the server's container, name it {SERVER_CONTAINER}. To add one, give its image."
            yield Fault((*route, "name"), f"The container {written['name']} has no image.", remedy)
    volumes = {volume["name"] for volume in pod.get("volumes", ())}
    routes = {written["name"]: route for route, written in _written(subject, "containers", "initContainers")}
    for name, container in containers.items():
        for mount in container.get("volumeMounts", ()):
            if mount.get("name") not in volumes:
                yield Fault(
                    (*routes[name], "volumeMounts") if name in routes else (*_SPEC, "volumes"),
                    f"The container {name} mounts no volume of the pod at {mount['mountPath']}.",
                    f"Name one of {', '.join(sorted(volumes)) or 'your own'}, or add it under spec.volumes.",
                )
    resource, needed = subject.plan.kubernetes.placement.gpu_resource, subject.plan.gpus_per_node
    resources = containers[SERVER_CONTAINER].get("resources", {})
    counts = {value_at(resources, (kind, resource)) for kind in ("requests", "limits")}
    if needed and counts != {str(needed)} and not resources.get("claims"):
        yield Fault(
            (*routes[SERVER_CONTAINER], "resources"),
            f"The layout needs {needed} of {resource} in each pod, and the patch changes that.",
            "Remove it: hardware sets the number, and kubernetes.placement.gpu_resource the name.",
        )


@rule("placement-replaced", "warning", "A patch takes the place of the pod's tolerations or node affinity.")
def placement_replaced(subject: Subject) -> Iterator[Fault]:
    """Kubernetes has no merge key for these lists. Without ours, the pod may stay pending, or land on another GPU."""
    if not (pod := subject.patched_pod):
        return
    from specrecipe.render.kubernetes.placement import gpu_requirements, node_terms, site_placement

    tolerated = {each.get("key") for each in pod.get("tolerations", ())}
    lost = [each["key"] for each in site_placement(subject.plan)["tolerations"] if each["key"] not in tolerated]
    if lost and None not in tolerated:
        message = f"This list replaces the pod's own, so {', '.join(lost)} is no longer tolerated."
        yield Fault((*_SPEC, "tolerations"), message, "Add yours to kubernetes.placement.tolerations instead.")
    selected = [{each.get("key") for each in term.get("matchExpressions", ())} for term in node_terms(pod) or [{}]]
    if (ours := gpu_requirements(subject.plan)) and not all(ours[0]["key"] in keys for keys in selected):
        yield Fault(
            (*_SPEC, *_NODE_TERMS),
            f"The pod no longer asks for a node with {subject.hardware.gpu}, since this replaces its node affinity.",
            "Use kubernetes.placement.node_selector, or set match_device_id to false there if these nodes are right.",
        )


@rule(
    "patch-exceeds-profile",
    "warning",
    "A patch asks for more than the security profile's Pod Security level allows.",
    source="Kubernetes' Pod Security Standards",
)
def patch_exceeds_profile(subject: Subject) -> Iterator[Fault]:
    """A namespace that enforces the level accepts the Deployment and then creates no pod."""
    profile = subject.plan.kubernetes.security.profile
    for route in _privileges(subject, profile == "restricted") if profile != "vendor" else ():
        yield Fault(
            route,
            f"The {profile} Pod Security level does not allow this {route[-1]}.",
            "Remove it, or choose a kubernetes.security.profile that the namespace allows: vendor for privileged.",
        )


def _privileges(subject: Subject, restricted: bool) -> Iterator[Route]:
    spec = subject.plan.kubernetes.pod_patch.get("spec", {})
    yield from ((*_SPEC, key) for key in ("hostIPC", "hostNetwork", "hostPID") if spec.get(key))
    for route, volume in _written(subject, "volumes"):
        sources = (key for key, value in volume.items() if value is not None)
        yield from (
            (*route, key) for key in sources if key == "hostPath" or (restricted and key not in _RESTRICTED_VOLUMES)
        )
    for route, holder in ((_SPEC, spec), *_written(subject, "containers", "initContainers")):
        context = holder.get("securityContext") or {}
        added = set(value_at(context, ("capabilities", "add")) or ())
        exceeds = {
            "privileged": context.get("privileged"),
            "capabilities": added - ({"NET_BIND_SERVICE"} if restricted else _BASELINE_CAPABILITIES),
            "seccompProfile": value_at(context, ("seccompProfile", "type")) == "Unconfined",
            "runAsUser": restricted and context.get("runAsUser") == 0,
            "runAsNonRoot": restricted and context.get("runAsNonRoot") is False,
            "allowPrivilegeEscalation": restricted and context.get("allowPrivilegeEscalation"),
        }
        yield from ((*route, "securityContext", key) for key, does in exceeds.items() if does)
        yield from (
            (*route, "ports", at, "hostPort")
            for at, port in enumerate(holder.get("ports") or ())
            if port.get("hostPort")
        )

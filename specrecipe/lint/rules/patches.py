"""Rules about a patch's fields, and about how it changes the pod's placement and security."""

from collections.abc import Iterator

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import POD_PATCH, POD_SPEC, SERVICE_PATCH, Subject
from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, SERVICE, kubernetes_version
from specrecipe.recipe.patches import DIRECTIVE, unknown_fields
from specrecipe.recipe.source import Route, dotted, value_at
from specrecipe.recipe.values import closest

_NODE_TERMS = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_RESTRICTED_VOLUMES = {
    *("name", DIRECTIVE, "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


@rule(
    "unknown-field", "error", "A patch has a field that Kubernetes does not know.", source="Kubernetes' OpenAPI schema"
)
def unknown_field(subject: Subject) -> Iterator[Fault]:
    """kubectl refuses such an object, and a trial or a LeaderWorkerSet may silently drop the field. A name that is not
    similar to any known field may come from a later Kubernetes release, so it is only a warning.
    """
    site = subject.plan.kubernetes
    patches = {
        POD_PATCH: (site.pod_patch, POD_TEMPLATE),
        SERVICE_PATCH: (site.service.patch, SERVICE),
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


@rule("placement-replaced", "warning", "A patch replaces the pod's tolerations or node affinity.")
def placement_replaced(subject: Subject) -> Iterator[Fault]:
    """Kubernetes has no merge key for these lists, so a patch replaces them completely. Without the rendered entries,
    the pod may stay pending or run on another kind of GPU.
    """
    if not (pod := subject.patched_pod):
        return
    from specrecipe.render.kubernetes.placement import gpu_requirements, node_terms, site_placement

    tolerated = {each.get("key") for each in pod.get("tolerations", ())}
    lost = [each["key"] for each in site_placement(subject.plan)["tolerations"] if each["key"] not in tolerated]
    if lost and None not in tolerated:
        message = f"This list replaces the rendered tolerations, so {', '.join(lost)} is no longer tolerated."
        yield Fault((*POD_SPEC, "tolerations"), message, "Add yours to kubernetes.placement.tolerations instead.")
    selected = [{each.get("key") for each in term.get("matchExpressions", ())} for term in node_terms(pod) or [{}]]
    if (ours := gpu_requirements(subject.plan)) and not all(ours[0]["key"] in keys for keys in selected):
        yield Fault(
            (*POD_SPEC, *_NODE_TERMS),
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
            "Remove it, or choose a kubernetes.security.profile that the namespace allows. The vendor profile needs "
            "the privileged level.",
        )


def _lost_restrictions(subject: Subject) -> Iterator[Route]:
    if not (pod := subject.patched_pod):
        return
    routes = {written["name"]: route for route, written in subject.patch_items("containers", "initContainers")}
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        own = container.get("securityContext", {})
        inherited = pod.get("securityContext", {}) | own
        if "allowPrivilegeEscalation" not in own or "ALL" not in (value_at(own, ("capabilities", "drop")) or ()):
            yield (*routes.get(container["name"], POD_SPEC), "securityContext")
        elif not {"runAsNonRoot", "seccompProfile"} <= inherited.keys():
            yield (*POD_SPEC, "securityContext")


def _privileges(subject: Subject, restricted: bool) -> Iterator[Route]:
    spec = subject.plan.kubernetes.pod_patch.get("spec", {})
    yield from _lost_restrictions(subject) if restricted else ()
    yield from ((*POD_SPEC, key) for key in ("hostIPC", "hostNetwork", "hostPID") if spec.get(key))
    for route, volume in subject.patch_items("volumes"):
        sources = (key for key, value in volume.items() if value is not None)
        yield from (
            (*route, key) for key in sources if key == "hostPath" or (restricted and key not in _RESTRICTED_VOLUMES)
        )
    for route, holder in ((POD_SPEC, spec), *subject.patch_items("containers", "initContainers")):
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

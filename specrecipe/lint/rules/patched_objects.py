"""What Kubernetes would refuse, or could never run, once the patches are applied."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.subject import POD_SPEC, SERVICE_PATCH, Subject
from specrecipe.recipe.patches import quantity
from specrecipe.recipe.sections.kubernetes_names import AITER_COPIER, AITER_FOLDER_VARIABLE, PORT_NAME, SERVER_CONTAINER
from specrecipe.recipe.source import Route, value_at

Container = dict[str, Any]


@rule("broken-pod", "error", "The patched pod could not start, or would never become ready.")
def broken_pod(subject: Subject) -> Iterator[Fault]:
    """Containers are merged by name. If a patch for the server uses a name other than `vllm`, it adds a new container
    without an image. A patch can also conflict with the resource requests, mounts and port name that render writes.
    """
    if not (pod := subject.patched_pod):
        return
    routes = {written["name"]: route for route, written in subject.patch_items("containers", "initContainers")}
    volumes = sorted(volume["name"] for volume in pod.get("volumes", ()))
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        name = container["name"]
        route = routes.get(name, POD_SPEC)
        if not container.get("image"):
            remedy = f"To change the server's container, name it {SERVER_CONTAINER}. To add one, give its image."
            yield Fault((*route, "name"), f"The container {name} has no image.", remedy)
        for mount in container.get("volumeMounts", ()):
            if mount.get("name") not in volumes:
                yield Fault(
                    (*route, "volumeMounts" if name in routes else "volumes"),
                    f"The container {name} mounts a volume at {mount['mountPath']} that the pod does not define.",
                    f"Name one of {', '.join(volumes) or 'your own'}, or add it under spec.volumes.",
                )
        yield from _limits_under_requests(container, route)
        yield from _unknown_ports(container, route)
    yield from _server_faults(subject, pod, routes.get(SERVER_CONTAINER, POD_SPEC))


def _limits_under_requests(container: Container, route: Route) -> Iterator[Fault]:
    for resource in ("cpu", "memory", "ephemeral-storage"):
        request, limit = (value_at(container, ("resources", kind, resource)) for kind in ("requests", "limits"))
        if request and limit and (quantity(limit) or 0) < (quantity(request) or 0):
            yield Fault(
                (*route, "resources"),
                f"The container {container['name']} requests {request} of {resource}, over its limit of {limit}.",
                "Give a request as well, or raise the limit.",
            )


def _unknown_ports(container: Container, route: Route) -> Iterator[Fault]:
    names = Counter(port["name"] for port in container.get("ports", ()) if port.get("name"))
    probes = (probe for key, probe in container.items() if key.endswith("Probe") and isinstance(probe, dict))
    asked = {value_at(probe, (handler, "port")) for probe in probes for handler in ("httpGet", "tcpSocket")}
    asked |= {PORT_NAME} if container["name"] == SERVER_CONTAINER else set()
    for name in sorted({*names, *(port for port in asked if isinstance(port, str))}):
        if names[name] != 1:
            yield Fault(
                (*route, "ports"),
                f"The container {container['name']} needs one port named {name}, and has {names[name]}.",
                f"Give each port a unique name. vLLM's port is named {PORT_NAME}, and kubernetes.port sets its number.",
            )


def _server_faults(subject: Subject, pod: dict[str, Any], route: Route) -> Iterator[Fault]:
    plan, vllm = subject.plan, pod["containers"][0]
    resource, needed = plan.kubernetes.placement.gpu_resource, plan.gpus_per_node
    counts = {value_at(vllm, ("resources", kind, resource)) for kind in ("requests", "limits")}
    if needed and counts != {str(needed)} and not value_at(vllm, ("resources", "claims")):
        yield Fault(
            (*route, "resources"),
            f"The layout needs {needed} of {resource} in each pod, and the patch changes that.",
            "Remove it from the patch. The hardware section sets the number of GPUs, and "
            "kubernetes.placement.gpu_resource sets the resource name.",
        )
    copies = any(each["name"] == AITER_COPIER for each in pod.get("initContainers", ()))
    if (
        plan.pod.copies_aiter
        and not copies
        and any(each["name"] == AITER_FOLDER_VARIABLE for each in vllm.get("env", ()))
    ):
        message = f"Without the init container {AITER_COPIER}, AITER rebuilds every kernel in each pod."
        yield Fault(
            (*POD_SPEC, "initContainers"), message, f"Keep it, or set {AITER_FOLDER_VARIABLE} yourself.", "warning"
        )


@rule("broken-service", "error", "Kubernetes would refuse the patched Service.")
def broken_service(subject: Subject) -> Iterator[Fault]:
    """Ports are merged by number. A patch with another number adds a second port next to the rendered one, and
    Kubernetes then requires a unique name for each.
    """
    if "ports" not in subject.plan.kubernetes.service.patch.get("spec", {}):
        return
    from specrecipe.render.kubernetes.service import service

    names = [port.get("name") for port in service(subject.plan)["spec"].get("ports", ())]
    if not names or (len(names) > 1 and (None in names or len(set(names)) < len(names))):
        yield Fault(
            (*SERVICE_PATCH, "spec", "ports"),
            f"The Service would have {len(names)} ports. It needs at least one, and a unique name for each if it has "
            "several.",
            "To change the port that clients use, set kubernetes.service.port.",
        )

"""Renaming containers and ports to the names that render expects, and away from the names that it reserves."""

from collections.abc import Collection
from itertools import count

from specrecipe.recipe.sections.kubernetes_names import AITER_COPIER, GATE_CONTAINER, PORT_NAME, SERVER_CONTAINER
from specrecipe.recipe.source import MappingNode
from specrecipe.sources.manifests.draft import Draft
from specrecipe.sources.manifests.nodes import mapping, mappings, mappings_below

_OWN_PORTS = (PORT_NAME, "gate")
_OWN_CONTAINERS = (SERVER_CONTAINER, GATE_CONTAINER, AITER_COPIER)
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def free_name(name: str, taken: Collection[str]) -> str:
    return next(free for number in count(2) if (free := f"{name}-{number}") not in taken)


def rename_containers(draft: Draft) -> None:
    names = {draft.server.setdefault("name", SERVER_CONTAINER): SERVER_CONTAINER}
    draft.server["name"] = SERVER_CONTAINER
    taken = [*names, *(one["name"] for one in draft.other_containers)]
    for container in () if draft.workload.is_rendered else draft.other_containers:
        if (name := container["name"]) in _OWN_CONTAINERS:
            container["name"] = names[name] = free_name(name, taken)
    draft.notes += [f"The container {old} is now called {new}." for old, new in names.items() if old != new]
    for node in mappings_below([draft.server, draft.pod]):
        if (field := mapping(node, "resourceFieldRef")).get("containerName") in names:
            field["containerName"] = names[field["containerName"]]
    annotations = mapping(draft.metadata, "annotations")
    if annotations.get(_DEFAULT_CONTAINER) in names:
        annotations[_DEFAULT_CONTAINER] = names[annotations[_DEFAULT_CONTAINER]]
    annotations |= {
        _APPARMOR + new: annotations.pop(_APPARMOR + old)
        for old, new in names.items()
        if _APPARMOR + old in annotations
    }


def rename_ports(draft: Draft) -> None:
    taken = [port.get("name", "") for container in draft.containers for port in mappings(container, "ports")]
    for container in draft.containers:
        names = {}
        for port in mappings(container, "ports"):
            old = port.get("name")
            if container is draft.server and port["containerPort"] == draft.port:
                port["name"] = PORT_NAME
            elif old in _OWN_PORTS:
                port["name"] = free_name(old, taken)
                taken.append(port["name"])
            if old and old != port["name"]:
                names[old] = port["name"]
                draft.notes.append(f"The port {old} of the container {container['name']} is now called {port['name']}.")
        _follow_ports(container, names)


def _follow_ports(container: MappingNode, names: dict[str, str]) -> None:
    for node in mappings_below(container):
        for action in (mapping(node, "httpGet"), mapping(node, "tcpSocket")):
            if action.get("port") in names:
                action["port"] = names[action["port"]]

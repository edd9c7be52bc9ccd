"""A `kubernetes` section being built. Pod fields move to recipe keys where possible; the rest become the patch."""

from typing import Any

from pydantic import ValidationError

from specrecipe.recipe.merge import nested
from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.source import Location, MappingNode
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.manifests.nodes import drop_empty, mapping, mappings, new_mapping, place_in, plain, set_items
from specrecipe.sources.manifests.tidy import tidied
from specrecipe.sources.manifests.workload import LiveWorkload


class Draft:
    def __init__(self, workload: LiveWorkload, invocation: Invocation, port: int) -> None:
        self.workload, self.invocation, self.port = workload, invocation, port
        self.notes = invocation.notes
        self.metadata = MappingNode()
        spec = mapping(workload.template, "spec").copy()
        set_items(spec, "containers", (one for one in mappings(spec, "containers") if one is not workload.container))
        self.pod = tidied(spec, "PodSpec", self.notes)  # without vLLM's container
        self.server = tidied(workload.container, "Container", self.notes)
        for key in ("image", "command", "args"):
            self.server.pop(key, None)

    @property
    def other_containers(self) -> list[MappingNode]:
        return [*mappings(self.pod, "containers"), *mappings(self.pod, "initContainers")]

    @property
    def containers(self) -> list[MappingNode]:
        return [self.server, *self.other_containers]

    def set(self, key: str, value: Any, place: Location | None = None) -> None:
        """`key` is dotted, and starts below `kubernetes`."""
        *parents, last = key.split(".")
        section = self.invocation.kubernetes
        for parent in parents:
            section = section.setdefault(parent, {})
        section[last] = value
        if place:
            self.invocation.places["kubernetes", *parents, last] = place

    def offer(self, key: str, value: Any, place: Location | None = None) -> bool:
        """Sets the key if it can hold this value. A value equal to the default is not written."""
        if value is None or not fits(key, value):
            return False
        if Kubernetes.model_validate(nested(tuple(key.split(".")), plain(value))) != Kubernetes():
            self.set(key, plain(value), place)
        return True

    def move(self, key: str, holder: MappingNode, field: str) -> None:
        if self.offer(key, holder.get(field), place_in(holder, field)):
            del holder[field]

    def pod_patch(self) -> MappingNode:
        set_items(self.pod, "containers", [self.server, *mappings(self.pod, "containers")])
        patch = new_mapping(metadata=self.metadata, spec=self.pod)
        drop_empty(patch, "metadata")
        return patch


def fits(key: str, value: Any) -> bool:
    try:
        Kubernetes.model_validate(nested(tuple(key.split(".")), plain(value)))
    except ValidationError:
        return False
    return True

"""The pod that a platform would make from its own kind of object, as far as that object says."""

from collections.abc import Iterable
from typing import Any

from specrecipe.recipe.source import Location, MappingNode, Scalar
from specrecipe.sources.commands import listed
from specrecipe.sources.manifests.nodes import mappings, new_mapping, set_items
from specrecipe.sources.manifests.workload import LiveWorkload


def workload_of(
    whole: MappingNode, pod: MappingNode, container: MappingNode, others: list[MappingNode]
) -> LiveWorkload:
    """`container` replaces the pod's container of the same name."""
    spec = pod.copy()
    beside = (one for one in mappings(pod, "containers") if one.get("name") != container.get("name"))
    set_items(spec, "containers", [container, *beside])
    return LiveWorkload(whole, new_mapping(spec=spec), container, others)


def picked(source: MappingNode, keys: Iterable[str], place: Location) -> MappingNode:
    """Those of the keys that are set, with their places."""
    return renamed(source, {key: key for key in keys}, place)


def renamed(source: MappingNode, names: dict[str, str], place: Location) -> MappingNode:
    result = new_mapping(place)
    for key, name in names.items():
        if source.get(key) not in (None, "", [], {}):
            result.put(name, source[key], source.places.get(key))
    return result


def overlaid(base: MappingNode, top: MappingNode) -> MappingNode:
    result = base.copy()
    result.update(top)
    result.places |= top.places
    return result


def placed(place: Location, *words: Any) -> list[Scalar]:
    return [Scalar.at(place, str(word)) for word in words]


def left_out(keys: Iterable[str]) -> list[str]:
    """The import note about these keys, if there are any."""
    names = listed(list(keys))
    return [f"Left out the keys that only the platform reads: {names}."] if names else []


def with_spec(one: MappingNode, spec: MappingNode) -> MappingNode:
    return overlaid(one, new_mapping(spec=spec))

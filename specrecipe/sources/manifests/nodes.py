"""Reading and changing parts of a manifest so that each value keeps its place."""

from collections.abc import Iterable, Iterator
from typing import Any

from specrecipe.recipe.source import Location, MappingNode, SequenceNode, value_at


def mapping(parent: Any, *route: str) -> MappingNode:
    found = value_at(parent, route)
    return found if isinstance(found, MappingNode) else MappingNode()


def mappings(parent: Any, *route: str) -> list[MappingNode]:
    items = value_at(parent, route)
    return [item for item in items if isinstance(item, MappingNode)] if isinstance(items, list) else []


def mappings_below(value: Any) -> Iterator[MappingNode]:
    if isinstance(value, MappingNode):
        yield value
    if isinstance(value, dict | list):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from mappings_below(item)


def place_of(node: Any) -> Location | None:
    return getattr(node, "place", None)


def place_in(parent: Any, key: str | int) -> Location | None:
    place: Location | None = getattr(parent, "places", {}).get(key)
    return place


def new_mapping(place: Location | None = None, /, **fields: Any) -> MappingNode:
    node = MappingNode()
    node.update(fields)
    if place:
        node.place = place
    return node


def set_items(parent: MappingNode, key: str, items: Iterable[MappingNode]) -> None:
    """An empty list is removed."""
    sequence = SequenceNode()
    sequence.extend(items)
    sequence.places = {index: place for index, item in enumerate(sequence) if (place := place_of(item))}
    parent[key] = sequence
    drop_empty(parent, key)


def drop_empty(parent: MappingNode, *keys: str) -> None:
    for key in keys:
        if parent.get(key) in ({}, []):
            del parent[key]


def plain(value: Any) -> Any:
    """A copy without places, as YAML can write it."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str) else value

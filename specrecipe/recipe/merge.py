"""How one partial recipe goes over another: mappings merge, lists replace, null removes."""

from collections.abc import Callable, Mapping
from typing import Any

from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.source import MappingNode, Route

# What was inherited for one method or checkpoint is wrong for another: (section, key, how it compares, what goes).
_DEPENDENT_KEYS: tuple[tuple[str, str, Callable[[Any], str], tuple[str, ...]], ...] = (
    ("speculation", "method", method_name, ("drafter", "revision", "shapes_from", "options")),
    ("speculation", "drafter", str, ("revision", "shapes_from")),
    ("target", "model", str, ("revision", "shapes_from")),
)


def merge_recipes(under: MappingNode, over: Mapping[str, Any]) -> MappingNode:
    for section, key, meaning, dependents in _DEPENDENT_KEYS:
        old, new = value_at(under, (section, key)), value_at(over, (section, key))
        if old is not None and new is not None and meaning(old) != meaning(new):
            for dependent in dependents:
                under = removed(under, (section, dependent))
    return _merge(under, over)


def _merge(under: Any, over: Mapping[str, Any]) -> MappingNode:
    merged = under.copy() if isinstance(under, MappingNode) else MappingNode()
    places = getattr(over, "places", {})
    for key, value in over.items():
        name = str(key)
        if value is None:
            merged.pop(name, None)
            merged.places.pop(name, None)
        else:
            merged.put(name, _merge(merged.get(name), value) if isinstance(value, dict) else value, places.get(key))
    return merged


def value_at(tree: Any, route: Route) -> Any:
    for step in route:
        tree = tree.get(step) if isinstance(tree, dict) else None
    return tree


def removed(tree: MappingNode, route: tuple[str, ...]) -> MappingNode:
    return tree if value_at(tree, route) is None else _merge(tree, nested(route, None))


def nested(route: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {route[0]: nested(route[1:], value) if route[1:] else value}

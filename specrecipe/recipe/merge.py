"""How one partial recipe is merged over another: mappings merge, lists replace, null removes."""

from collections.abc import Callable, Mapping
from typing import Any

from specrecipe.recipe.kubernetes_types import POD_TEMPLATE, SERVICE
from specrecipe.recipe.patches import combined
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.source import MappingNode, Route, value_at

# A value inherited for one method or checkpoint is wrong for another.
# Each row is (section, key, how to compare its values, the keys to drop when it changes).
_DEPENDENT_KEYS: tuple[tuple[str, str, Callable[[Any], str], tuple[str, ...]], ...] = (
    ("speculation", "method", method_name, ("drafter", "revision", "shapes_from", "options")),
    ("speculation", "drafter", str, ("revision", "shapes_from")),
    ("target", "model", str, ("revision", "shapes_from")),
)
# In patches, lists merge by their merge keys. A null is kept, because it removes a field that render writes.
_PATCHES: dict[Route, str] = {("kubernetes", "pod_patch"): POD_TEMPLATE, ("kubernetes", "service", "patch"): SERVICE}


def merge_recipes(under: MappingNode, over: Mapping[str, Any]) -> MappingNode:
    for section, key, meaning, dependents in _DEPENDENT_KEYS:
        old, new = value_at(under, (section, key)), value_at(over, (section, key))
        if old is not None and new is not None and meaning(old) != meaning(new):
            for dependent in dependents:
                under = removed(under, (section, dependent))
    return _merge(under, over)


def _merge(under: Any, over: Mapping[str, Any], route: Route = ()) -> MappingNode:
    merged = under.copy() if isinstance(under, MappingNode) else MappingNode()
    places = getattr(over, "places", {})
    for key, value in over.items():
        name = str(key)
        if value is None:
            merged.pop(name, None)
            merged.places.pop(name, None)
        elif isinstance(value, dict):
            below, inherited = (*route, name), merged.get(name)
            kind = _PATCHES.get(below)
            both = combined(inherited, value, kind) if kind else _merge(inherited, value, below)
            merged.put(name, both, places.get(key))
        else:
            merged.put(name, value, places.get(key))
    return merged


def removed(tree: MappingNode, route: tuple[str, ...]) -> MappingNode:
    return tree if value_at(tree, route) is None else _merge(tree, nested(route, None))


def nested(route: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {route[0]: nested(route[1:], value) if route[1:] else value}

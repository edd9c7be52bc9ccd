"""Changing values in a recipe file. Every byte outside the changed keys stays as it is."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.text import encoding_of
from specrecipe.recipe.layers import ENTRIES, SPELLINGS, Layer, layers_of
from specrecipe.recipe.leaves import Keys
from specrecipe.recipe.loading import LoadedRecipe
from specrecipe.recipe.merge import merge_recipes, nested
from specrecipe.recipe.reader import parse, read_source
from specrecipe.recipe.source import MappingNode, RecipeError, Source, value_at
from specrecipe.recipe.splice import ABSENT, is_own_mapping, spliced
from specrecipe.recipe.values import is_folder, rebase

Edits = Mapping[Keys, Any]
"""The new value for each key path. None removes a key, even an inherited one."""

_CODECS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def edited(path: Path, edits: Edits) -> bytes:
    """The file's bytes with these values in it. Nothing is written."""
    return _edited(path, path.read_bytes(), _merged(layers_of(read_source(path))[:-1]), edits)


def edited_entry(site: Path, data: bytes, loaded: LoadedRecipe, edits: Edits) -> bytes:
    """A site file's bytes with these values in its entry for `loaded`, which must have been loaded with that site."""
    own = next(layer for layer in reversed(loaded.layers) if layer.start.file == site)
    under = _merged([*takewhile(lambda part: part is not own, loaded.parts), own])
    entry, moved = (ENTRIES, loaded.recipe.name), {}
    for route, value in edits.items():
        is_path = isinstance(value, str) and is_folder(value)
        moved[*entry, *route] = rebase(value, loaded.folder, site.parent) if is_path else value
    return _edited(site, data, nested(entry, under), moved)


def _merged(layers: list[Layer]) -> MappingNode:
    return reduce(merge_recipes, (layer.tree for layer in layers), MappingNode())


def _edited(path: Path, data: bytes, inherited: Mapping[str, Any], edits: Edits) -> bytes:
    text = data.decode(encoding_of(data))
    # Keep the file's byte order and its byte order mark.
    codec = next(codec for codec in _CODECS if data.endswith(text.encode(codec)))
    mark = data[: -len(text.encode(codec))]

    root = before = _root(path, text)
    edits = {_as_spelt(before, route): value for route, value in edits.items()}
    steps = {**dict(_kept_removed(before, inherited, edits)), **dict(_steps(before, inherited, edits))}
    try:
        for route, value in steps.items():
            root = _root(path, spliced(root, route, value))
    except RecipeError:
        raise _refusal(path, edits) from None
    if _apart_from(root, set(steps)) != _apart_from(before, set(steps)):
        raise _refusal(path, edits)
    return mark + root.place.source.text.encode(codec)


def described(edits: Edits) -> list[str]:
    return [f"  {'.'.join(route)}: {'null' if value is None else value}" for route, value in edits.items()]


def _root(path: Path, text: str) -> MappingNode:
    root: MappingNode = parse(Source(path, text))[0].root
    return root


def _as_spelt(root: MappingNode, route: Keys) -> Keys:
    """The route as the file spells it, since a flag or an option may use either dashes or underscores."""
    for depth in range(2, len(route)):
        spelling, written = SPELLINGS.get(route[depth - 2 : depth]), value_at(root, route[:depth])
        if spelling and isinstance(written, dict):
            key = next((key for key in written if spelling(key) == spelling(route[depth])), route[depth])
            return (*route[:depth], key, *route[depth + 1 :])
    return route


def _steps(root: MappingNode, inherited: Mapping[str, Any], edits: Edits) -> Iterator[tuple[Keys, Any]]:
    for route, value in edits.items():
        parent, under = value_at(root, route[:-1]), value_at(inherited, route)
        if value is None and under is None:
            if value_at(root, route) is not None:
                yield route, ABSENT
        elif not isinstance(value, Mapping):
            yield route, value
        else:
            # Mappings merge, so what the bases give must be removed by name.
            wanted = {str(key): item for key, item in value.items()}
            wanted |= {key: None for key in (under if isinstance(under, dict) else ()) if key not in wanted}
            if isinstance(parent, MappingNode) and is_own_mapping(parent, route[-1]):
                wanted |= {key: None for key in parent[route[-1]] if key not in wanted}
                yield from _steps(root, inherited, {(*route, key): item for key, item in wanted.items()})
            else:
                yield route, wanted


def _kept_removed(root: MappingNode, inherited: Mapping[str, Any], edits: Edits) -> Iterator[tuple[Keys, None]]:
    """Nulls for the other inherited keys of a section that null removes. Writing into it would bring them back."""
    on_the_way = {route[:depth] for route in edits for depth in range(1, len(route) + 1)}
    for route, value in edits.items():
        is_removed = False
        first = 3 if route[0] == ENTRIES else 1  # an empty entry removes nothing
        for depth in range(first, len(route) if value is not None else 0):
            parent, under = value_at(root, route[: depth - 1]), value_at(inherited, route[:depth])
            is_removed = is_removed or (isinstance(parent, dict) and parent.get(route[depth - 1], ABSENT) is None)
            others = [(*route[:depth], key) for key in under] if is_removed and isinstance(under, dict) else []
            yield from ((other, None) for other in others if other not in on_the_way)


def _apart_from(tree: Any, routes: set[Keys], here: Keys = ()) -> dict[Keys, Any]:
    """Every value outside these routes, keyed by its route."""
    if here in routes:
        return {}
    if not isinstance(tree, dict):
        return {} if tree is None and any(route[: len(here)] == here for route in routes) else {here: tree}
    return {at: leaf for key, item in tree.items() for at, leaf in _apart_from(item, routes, (*here, key)).items()}


def _refusal(path: Path, edits: Edits) -> SpecrecipeError:
    message = f"{path} was not changed: the edit would change other keys too, for example through a YAML anchor."
    return SpecrecipeError(message, "\n".join(["Set these by hand:", *described(edits)]))

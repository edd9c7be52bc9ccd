"""Finding where a site file's value for all recipes overrides a value that was written for one recipe."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from specrecipe.base.methods import NONE
from specrecipe.recipe.layers import NOT_IN_AN_ENTRY, Layer
from specrecipe.recipe.leaves import Keys, is_secret, leaves
from specrecipe.recipe.loading import LoadedRecipe
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.source import Location, Route, locate
from specrecipe.recipe.values import as_boolean, json_value


class Override(NamedTuple):
    route: Route
    place: Location  # in the site file
    replaced: Location
    is_secret: bool
    undoes_off: bool  # an entry turns on the speculation that the recipe turns off


class _Written(NamedTuple):
    value: Any
    place: Location


def overrides_in(loaded: LoadedRecipe) -> Iterator[Override]:
    """Skips values from the recipe's bases, which are only defaults, and keys that a later site entry sets again."""
    parts = loaded.parts
    own = next(index for index, part in enumerate(parts) if part.start is loaded.start)
    specific: dict[Keys, _Written] = {}
    overrides: dict[Keys, Override] = {}
    for part in parts[own:]:
        is_general = part is not parts[own] and any(part is layer for layer in loaded.layers)
        for keys, route, written in _written_in(part):
            for other in [other for other in specific if other[: len(keys)] == keys[: len(other)]]:
                overrides.pop(other, None)
                if not is_general and not _turns_speculation_off(other, specific[other].value):
                    del specific[other]
                elif _meaning(written.value) != _meaning(specific[other].value):
                    overrides[other] = Override(
                        route, written.place, specific[other].place, is_secret(keys, written.value), not is_general
                    )
            if not is_general:
                specific.setdefault(keys, written)
    return iter(overrides.values())


def _turns_speculation_off(keys: Keys, value: Any) -> bool:
    """Speculation is often turned off in an emergency, so even a site entry that turns it back on gets a note."""
    return keys == ("speculation", "method") and method_name(value) == NONE.name


def _written_in(part: Layer) -> Iterator[tuple[Keys, Route, _Written]]:
    settings = {key: value for key, value in part.tree.items() if key not in NOT_IN_AN_ENTRY}
    for keys, route, value in leaves(settings):
        yield keys, route, _Written(value, locate(part.tree, route, part.start))


def _meaning(value: Any) -> Any:
    if not isinstance(value, str):
        return json_value(value)
    return meaning if (meaning := as_boolean(value)) is not None else json_value(value)

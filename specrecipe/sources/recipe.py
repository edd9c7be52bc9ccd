"""A recipe whose keys point at the lines of another kind of file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from specrecipe.base.methods import NONE
from specrecipe.recipe.loading import LoadedRecipe, load_tree
from specrecipe.recipe.model import FORMAT_VERSION
from specrecipe.recipe.sections.vllm import PER_REQUEST_STATISTICS, TYPED_FLAGS
from specrecipe.recipe.source import Location, MappingNode, Route
from specrecipe.sources.arguments import places_of_keys
from specrecipe.sources.invocation import Invocation, Variables
from specrecipe.sources.speculation import speculation_places

_UNNAMED = "imported"


class PlacedRecipe(NamedTuple):
    data: dict[str, Any]
    places: dict[Route, Location]  # where the source gives each key
    start: Location  # for a key that it does not give

    def with_section(self, name: str, section: dict[str, Any]) -> "PlacedRecipe":
        return self._replace(data=self.data | {name: section})

    def loaded(self) -> LoadedRecipe:
        """Raises RecipeError, with positions in the source file."""
        return load_tree(self._tree(self.data | {"name": self.data["name"] or _UNNAMED}, ()), self.start)

    def _tree(self, data: dict[str, Any], route: Route) -> MappingNode:
        tree = MappingNode()
        for key, value in data.items():
            if value is not None:
                below = (*route, key)
                needs_places = isinstance(value, dict) and not isinstance(value, MappingNode)
                tree.put(key, self._tree(value, below) if needs_places else value, self.places.get(below))
        return tree


def recipe_of(
    arguments: MappingNode, speculation: dict[str, Any], gpu: str, vllm: dict[str, Any], env: Variables
) -> dict[str, Any]:
    """A flag that has its own recipe key moves to that key. Flags that render adds anyway are left out."""
    recipe: dict[str, Any] = {
        "recipe": FORMAT_VERSION,
        "name": None,
        "target": {"model": arguments["model"]},
        "speculation": speculation,
        "hardware": {"gpu": gpu},
        "vllm": vllm | {"args": {}, "env": {name: as_written(str(value)) for name, value in env.items()}},
    }
    implied = {"served-model-name": arguments["model"]}
    if speculation["method"] != NONE.name and not arguments.get("disable-log-stats"):
        implied[PER_REQUEST_STATISTICS] = "summary"
    for name, value in arguments.items():
        section, _, key = TYPED_FLAGS.get(name, "").partition(".")
        if key:
            recipe[section][key] = as_written(value)
        elif name not in implied or implied[name] != value:
            recipe["vllm"]["args"][name] = as_written(value)
    return recipe


def route_of(flag: str) -> Route:
    return tuple(TYPED_FLAGS[flag].split(".")) if flag in TYPED_FLAGS else ("vllm", "args", flag)


def places_in(invocation: Invocation, arguments: MappingNode) -> dict[Route, Location]:
    places = dict(invocation.places)
    for name, place in arguments.places.items():
        flag, _, key = name.partition(".")
        if flag in arguments:
            places[(*route_of(flag), key) if key else route_of(flag)] = place
    places |= {("vllm", "env", name): value.place for name, value in invocation.env.items()}
    if invocation.image:
        places["vllm", "image"] = places["vllm", "version"] = invocation.image.place
    return places | speculation_places(arguments, places_of_keys(arguments, "speculative-config"))


def texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from texts_in(item)


def as_written(value: Any) -> Any:
    """Convert numeric text to a number, so that it needs no quotes, if YAML would write it back unchanged."""
    if isinstance(value, list):
        return [as_written(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"(0|[1-9][0-9]{0,14})(\.[0-9]{1,4})?", value):
        number = float(value) if "." in value else int(value)
        return number if str(number) == value else value
    return value

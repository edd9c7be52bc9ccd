"""From files to a validated recipe that still knows where each value was written."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from specrecipe.base.limits import LIMITS
from specrecipe.base.methods import NONE
from specrecipe.recipe.layers import ENTRIES, Layer, layers_of, misspells_the_version
from specrecipe.recipe.merge import merge_recipes, removed
from specrecipe.recipe.model import Recipe
from specrecipe.recipe.nulls import doubtful_nulls
from specrecipe.recipe.reader import read_source
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.sections.vllm import PER_REQUEST_STATISTICS
from specrecipe.recipe.source import (
    Location,
    MappingNode,
    Problem,
    RecipeError,
    Route,
    Source,
    dotted,
    locate,
    value_at,
)
from specrecipe.recipe.values import as_boolean
from specrecipe.recipe.wording import problems_of

PathName = str | os.PathLike[str]
Sites = PathName | Sequence[PathName] | None

_NEVER_INHERITED = ("name", "base", "extends", ENTRIES)
_ONLY_WITH_SPECULATION = (
    ("smoke", "baseline"),
    *(("smoke", "expect", key) for key, limit in LIMITS.items() if limit.needs_speculation),
    ("vllm", "args", PER_REQUEST_STATISTICS),
)


@dataclass(frozen=True, eq=False)
class LoadedRecipe:
    recipe: Recipe
    tree: MappingNode
    start: Location
    layers: tuple[Layer, ...]
    remarks: tuple[Problem, ...]

    @property
    def path(self) -> Path:
        return self.start.file

    @property
    def folder(self) -> Path:
        """Where the recipe's relative paths start."""
        return self.path.parent

    @property
    def parts(self) -> list[Layer]:
        """The recipe's files, and the entries that site files have for it, in merge order."""
        return [part for layer in self.layers for part in layer.parts_for(self.recipe.name)]

    def locate(self, route: Route) -> Location:
        return locate(self.tree, route, self.start)

    def changed(self, partial: Mapping[str, Any]) -> "LoadedRecipe":
        """This recipe with a partial one merged over it, as a site file is."""
        return _validated(merge_recipes(self.tree, partial), self.start, self.layers, [])

    def without_speculation(self) -> "LoadedRecipe":
        return self.changed({"speculation": {"method": NONE.name}})


def load_recipe(path: PathName, site: Sites = None) -> LoadedRecipe:
    """Read a recipe with its bases and any site files. Raises RecipeError, which lists every format error."""
    return load_whole(read_source(Path(path)), site)


def load_whole(source: Source, sites: Sites = None, unsaved: Source | None = None) -> LoadedRecipe:
    """`unsaved` is used instead of the site file that has the same path."""
    loaded = load_source(source, site_layers(sites, unsaved))
    if loaded is None:
        remedy = "Name a recipe that extends it, or pass a site file with --site."
        raise RecipeError(Problem(Location(source), "This is a base or a site file, not a whole recipe.", remedy))
    return loaded


def site_paths(sites: Sites) -> list[Path]:
    return [Path(site) for site in ([sites] if isinstance(sites, str | os.PathLike) else sites or ()) if site]


def site_layers(sites: Sites, unsaved: Source | None = None) -> list[Layer]:
    """The layers in merge order. A shared base is merged once, or it would undo what an earlier site file set."""
    layers: list[Layer] = []
    for path in site_paths(sites):
        *bases, own = layers_of(unsaved if unsaved and unsaved.path == path else read_source(path))
        merged = {layer.start.file.resolve() for layer in layers}
        layers += [*(base for base in bases if base.start.file.resolve() not in merged), own]
    return layers


def load_source(source: Source, site: list[Layer]) -> LoadedRecipe | None:
    """Returns None for a valid base or site file, which may be incomplete."""
    *bases, own = chain = layers_of(source)
    is_site = ENTRIES in own.tree and not any(value_at(layer.tree, ("target", "model")) for layer in chain)
    if as_boolean(own.tree.get("base")) or (is_site and not misspells_the_version(own.tree)):
        _check_partial(bases, own, site)
        return None
    name = name_of(own)
    tree, problems = _merged([*chain, *(part for layer in site for part in layer.parts_for(name))], own)
    tree.setdefault("name", name)
    return _validated(tree, own.start, (*chain, *site), [*problems, *_out_of_place(chain, site)])


def name_of(own: Layer) -> str:
    name = own.tree.get("name")
    return str(name) if name is not None else default_name(own.start.file)


def default_name(path: Path) -> str:
    return re.sub(r"[._ ]", "-", path.stem.lower())


def _merged(parts: Sequence[Layer], own: Layer) -> tuple[MappingNode, list[Problem]]:
    """The merged values, with the problems found in each file and in the merge."""
    tree, problems = MappingNode(), []
    for part in parts:
        problems += [*part.problems, *doubtful_nulls(part.nulls, tree)]
        dropped = _NEVER_INHERITED if part is not own else () if misspells_the_version(own.tree) else (ENTRIES,)
        tree = merge_recipes(tree, _without(part.tree, dropped))
    return tree, problems


def _check_partial(bases: list[Layer], own: Layer, site: list[Layer]) -> None:
    """Each entry is checked too, so that a mistake in it shows before any recipe is merged with it."""
    faults: list[Problem] = []
    for entry in ([], *([each] for each in own.entries.values())):
        tree, problems = _merged([*bases, own, *entry, *site], own)
        tree.setdefault("name", "base")
        try:
            _validated(tree, own.start, (), problems)
        except RecipeError as error:
            faults += [one for one in error.problems if one.rule != "missing-key" and one.severity == "error"]
    if faults:
        raise RecipeError(*dict.fromkeys(faults))


def _out_of_place(chain: list[Layer], site: list[Layer]) -> Iterator[Problem]:
    for tree in (layer.tree for layer in chain if isinstance(layer.tree.get(ENTRIES), MappingNode)):
        remedy = "Move it to a file that you pass with --site, or write these values in the recipe itself."
        yield Problem(tree.places[ENTRIES], f"{ENTRIES} belongs in a site file, not in a recipe or its base.", remedy)
    for tree in (layer.tree for layer in site if layer.tree.get("name") is not None):
        message, remedy = "A site file cannot name a recipe, so this has no effect.", "Set the name in the recipe."
        yield Problem(tree.places["name"], message, remedy, severity="warning")


def load_tree(tree: MappingNode, start: Location) -> LoadedRecipe:
    """Validate a whole recipe that was built in memory, such as an imported one."""
    return _validated(tree, start, (), [])


def _without(tree: MappingNode, keys: tuple[str, ...]) -> MappingNode:
    rest = tree.copy()
    for key in keys:
        rest.pop(key, None)
    return rest


def _validated(tree: MappingNode, start: Location, layers: tuple[Layer, ...], known: list[Problem]) -> LoadedRecipe:
    effective, problems = tree, list(known)
    missing: list[Route] = []
    method = value_at(tree, ("speculation", "method"))
    if method is not None and method_name(method) == NONE.name:
        effective, ignored = _speculation_off(tree)
        if ignored:
            message = f"Speculation is off, so this is ignored: {', '.join(ignored)}."
            place = locate(tree, ("speculation", "method"), start)
            problems.append(
                Problem(
                    place, message, "It applies again when you turn speculation back on.", "speculation-off", "note"
                )
            )
    elif method is not None and "proposal_length" not in tree["speculation"]:
        missing.append(("speculation", "proposal_length"))
    try:
        recipe = Recipe.model_validate(effective, context={"folder": start.file.parent})
    except ValidationError as error:
        raise RecipeError(*problems, *problems_of(error, missing, tree, start)) from None
    problems += problems_of(None, missing, tree, start)
    if any(problem.severity == "error" for problem in problems):
        raise RecipeError(*problems)
    return LoadedRecipe(recipe, tree, start, layers, tuple(problems))


def _speculation_off(tree: MappingNode) -> tuple[MappingNode, list[str]]:
    """Unused keys are removed before validation, so that an invalid one cannot stop you turning speculation off."""
    leftovers = [("speculation", key) for key in tree["speculation"] if key != "method"]
    routes = [route for route in (*leftovers, *_ONLY_WITH_SPECULATION) if value_at(tree, route) is not None]
    for route in routes:
        tree = removed(tree, route)
    return tree, [dotted(route) for route in routes]

"""The files that make up one recipe: its bases, itself and a site file."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, NoReturn

from specrecipe.base.sizes import MAX_EXTENDS_DEPTH
from specrecipe.files import bundled
from specrecipe.recipe.model import format_version
from specrecipe.recipe.nulls import Null, nulls_in
from specrecipe.recipe.reader import duplicate_key, parse, read_source
from specrecipe.recipe.sections.kubernetes_values import secret_names
from specrecipe.recipe.sections.vllm import flag_name
from specrecipe.recipe.source import Location, MappingNode, Problem, RecipeError, Source, dotted, value_at
from specrecipe.recipe.values import Invalid, closest, shown

CATALOGUE_PREFIX = "catalogue:"
ENTRIES = "recipes"
NOT_IN_AN_ENTRY = ("recipe", "name", "extends", "base", ENTRIES)

# vLLM reads hyphens and underscores alike, so files that spell a key differently must still merge.
SPELLINGS: dict[tuple[str, ...], Callable[[str], str]] = {
    ("vllm", "args"): flag_name,
    ("speculation", "options"): lambda option: option.replace("-", "_"),
}


class Layer(NamedTuple):
    tree: MappingNode
    start: Location
    problems: tuple[Problem, ...]
    nulls: tuple[Null, ...]
    quoted: tuple[Location, ...]
    entries: Mapping[str, "Layer"] = {}  # in a site file: the values for each recipe, by recipe name

    def parts_for(self, name: str) -> list["Layer"]:
        """What this file merges into the recipe of that name, in order."""
        return [self, self.entries[name]] if name in self.entries else [self]


def layers_of(source: Source) -> list[Layer]:
    """The file and all that it extends, the furthest base first."""
    chain = [own_layer(source)]
    while (base := _base_of(chain[-1])) is not None:
        place = chain[-1].tree.places["extends"]
        if any(os.path.abspath(base) == os.path.abspath(layer.start.file) for layer in chain):  # noqa: PTH100
            circle = " -> ".join([*(layer.start.file.name for layer in chain), base.name])
            _refuse(place, f"These files extend each other in a circle: {circle}.", "Remove one of these extends.")
        if len(chain) > MAX_EXTENDS_DEPTH:
            message = f"extends is over the limit of {MAX_EXTENDS_DEPTH} bases."
            _refuse(place, message, "Merge some of the bases into one file.", "over-limit")
        chain.append(_layer(base, read_source(base).text))
    return chain[::-1]


def own_layer(source: Source) -> Layer:
    """The file alone, whether or not its bases are there."""
    return _layer(source.path, source.text)


def catalogue_names() -> list[str]:
    return sorted(path.stem for path in bundled("recipes").glob("*.yaml"))


def _refuse(place: Location, message: str, remedy: str, rule: str = "invalid-extends") -> NoReturn:
    raise RecipeError(Problem(place, message, remedy, rule))


def _base_of(layer: Layer) -> Path | None:
    name = layer.tree.get("extends")
    if name is None:
        return None
    place = layer.tree.places["extends"]
    if not isinstance(name, str):
        _refuse(
            place,
            f"extends must name one file, not {shown(name)}.",
            "To use several bases, make each one extend the next.",
        )
    if name.startswith(CATALOGUE_PREFIX):
        return _catalogue_file(name.removeprefix(CATALOGUE_PREFIX).strip().removesuffix(".yaml"), place)
    path = place.file.parent / name
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        remedy = f"The path starts from the folder of {place.file.name}. For a shipped recipe, write catalogue:NAME."
        _refuse(place, f"extends names {shown(name)}, which is not a file.", remedy)
    return Path(os.path.realpath(path)) if ".." in path.parts else path


def _catalogue_file(name: str, place: Location) -> Path:
    bases = (f"bases/{path.stem}" for path in bundled("recipes").glob("bases/*.yaml"))
    names = catalogue_names()
    if name not in names and name not in bases:
        match = closest(name, names)
        remedy = f"Did you mean catalogue:{match}?" if match else f"Choose from: {', '.join(names)}."
        _refuse(place, f"The catalogue has no recipe {shown(name)}.", remedy)
    return bundled("recipes") / f"{name}.yaml"


@lru_cache(maxsize=64)
def _layer(path: Path, text: str) -> Layer:
    """Cached, since many recipes share a few bases. Nothing may change the tree afterwards."""
    source = Source(path, text)
    documents = parse(source)
    if not documents:
        _refuse(Location(source), "The file is empty.", "Run `specrecipe init` to start a recipe.", "yaml-syntax")
    if len(documents) > 1:
        message = "A second YAML document starts here."
        _refuse(documents[1].start, message, "Keep one recipe in each file.", "yaml-syntax")
    tree, start, problems, quoted = documents[0]
    if not isinstance(tree, MappingNode):
        remedy = "Start with 'recipe: 1'. To convert a `vllm serve` command, use `specrecipe import`."
        _refuse(start, "This file is not a YAML mapping, so it is not a recipe.", remedy, "yaml-syntax")
    _check_format_version(tree)
    entries = {}
    if isinstance(written := tree.get(ENTRIES), MappingNode):
        mappings = {name: entry for name, entry in written.items() if isinstance(entry, MappingNode)}
        entries = {name: _values(entry.copy(), written.places[name]) for name, entry in mappings.items()}
    whole = _values(tree, start)
    return Layer(tree, start, (*problems, *whole.problems, *_faulty_entries(tree)), whole.nulls, quoted, entries)


def _values(tree: MappingNode, start: Location) -> Layer:
    problems = _respell(tree)
    start.source.secret_names.update(secret_names(value_at(tree, ("kubernetes", "secrets"))))
    return Layer(tree, start, problems, tuple(null for null in nulls_in(tree) if null.route[0] != ENTRIES), ())


def _faulty_entries(tree: MappingNode) -> Iterator[Problem]:
    written, remedy = (
        tree.get(ENTRIES),
        "Write values under each recipe's name, as in 'chat: {kubernetes: {replicas: 5}}'.",
    )
    if not isinstance(written, MappingNode):
        if written is not None and not misspells_the_version(tree):
            yield Problem(tree.places[ENTRIES], f"{ENTRIES} must be a mapping, not {shown(written)}.", remedy)
        return
    for name, entry in written.items():
        if isinstance(entry, MappingNode):
            for key in (key for key in NOT_IN_AN_ENTRY if key in entry):
                message = f"{key} cannot be set in a site file's entry for a recipe."
                yield Problem(entry.places[key], message, "Remove it here, and set it in the recipe file.")
        elif entry is not None:
            message = f"{dotted((ENTRIES, name))} must be a mapping, not {shown(entry)}."
            yield Problem(written.places[name], message, remedy)


def misspells_the_version(tree: MappingNode) -> bool:
    """Whether the file has `recipes: 1` where it means `recipe: 1`."""
    return isinstance(value := tree.get(ENTRIES), str) and value.isdecimal()


def _check_format_version(tree: MappingNode) -> None:
    """Stop at once for another format version, because any further error would be misleading."""
    try:
        format_version(tree.get("recipe") or 1)
    except Invalid as error:
        _refuse(tree.places["recipe"], f"recipe {error.message}.", error.remedy, "invalid-value")


def _respell(tree: MappingNode) -> tuple[Problem, ...]:
    problems = []
    for (section, key), spelling in SPELLINGS.items():
        written = value_at(tree, (section, key))
        if isinstance(written, MappingNode):
            respelt = MappingNode()
            for name, place in written.places.items():
                if spelling(name) in respelt:
                    problems.append(duplicate_key(name, place, respelt.places[spelling(name)]))
                respelt.put(spelling(name), written[name], place)
            tree[section] = tree[section].copy()
            tree[section][key] = respelt
    return tuple(problems)

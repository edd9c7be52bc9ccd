"""Finding the recipes in a folder that also holds manifests, workflows and other YAML."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from specrecipe.base.errors import UsageError
from specrecipe.base.sizes import MAX_FILE_BYTES
from specrecipe.base.text import encoding_of
from specrecipe.recipe.layers import CATALOGUE_PREFIX, layers_of
from specrecipe.recipe.reader import read_source
from specrecipe.recipe.source import RecipeError, Source
from specrecipe.recipe.values import closest

_SUFFIXES = (".yaml", ".yml")
_SECTIONS = {"extends", "base", "target", "speculation", "hardware", "vllm", "kubernetes", "smoke", "tune", "distill"}
_BLOCK_KEY = re.compile(r"""^( *)["']?([\w-]+)["']? *:(.{0,200})""", re.MULTILINE)
_EXTENDS = re.compile(r"^extends *:.*\.ya?ml\b", re.MULTILINE)
_FLOW_RECIPE = re.compile(r"""^(--- *)?\{\s*["']?recipe["']? *:""", re.MULTILINE)


class RecipeFiles:
    """The files that some paths name. A file named outright is always taken; one in a folder, if it is a recipe."""

    def __init__(self, paths: Iterable[Path], sites: Iterable[Path] = ()) -> None:
        self.paths = list(paths)
        self.sites = list(sites)
        self.passed_over = 0
        for path in self.paths:
            if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
                shipped = str(path).startswith(CATALOGUE_PREFIX)
                remedy = f"Name a file that holds 'extends: {path}'." if shipped else "Name a recipe, or a folder."
                raise UsageError(f"{path} does not exist.", remedy)

    def __iter__(self) -> Iterator[Source | RecipeError]:
        sites = set(map(os.path.realpath, self.sites))
        seen = set()
        for given in self.paths:
            in_folder = given.is_dir()
            for path in _yaml_files(given) if in_folder else [given]:
                real = os.path.realpath(path)
                # A link of another name is another recipe, since the name comes from the file's.
                if real not in sites and (real, path.name) not in seen:
                    seen.add((real, path.name))
                    source = _read(path)
                    if not in_folder or _is_recipe(source, path):
                        yield source
                    else:
                        self.passed_over += 1


def _read(path: Path) -> Source | RecipeError:
    try:
        return read_source(path)
    except RecipeError as error:
        return error


def _is_recipe(source: Source | RecipeError, path: Path) -> bool:
    if isinstance(source, RecipeError):
        return looks_like_recipe(_head(path))
    return looks_like_recipe(source.text) or _inherits_a_target(source)


def _inherits_a_target(source: Source) -> bool:
    """Such a file may hold nothing else that marks a recipe, not even the format version."""
    try:
        return bool(_EXTENDS.search(source.text)) and any("target" in layer.tree for layer in layers_of(source))
    except RecipeError:
        return False


def _head(path: Path) -> str:
    """As much as can be made of a file that is too large or wrongly encoded. An unreadable one may be a recipe."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES // 16)
    except OSError:
        return "recipe: 1"
    return data.decode(encoding_of(data), errors="replace")


def _yaml_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        paths = (Path(parent, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES))
        yield from (path for path in paths if path.is_file() or _is_broken_link(path))


def _is_broken_link(path: Path) -> bool:
    """It may have been a recipe. A hidden one is an editor's lock."""
    return not path.exists() and not path.name.startswith(".")


def top_keys(text: str) -> dict[str, str]:
    """Each with the rest of its line."""
    keys = _BLOCK_KEY.findall(text)
    return {key: value for indent, key, value in keys if indent == keys[0][0]}


def looks_like_recipe(text: str) -> bool:
    """Judged from the text, so that a recipe with broken YAML or a misspelt first key is still reported."""
    top = top_keys(text)
    if "apiVersion" in top:
        return False
    if re.match(r"""\s*["']?\d""", top.get("recipe", "")) or "speculation" in top or _FLOW_RECIPE.search(text):
        return True
    sections = _SECTIONS.intersection(top)
    return bool(
        (sections and closest("recipe", list(top)[:50]))
        or ("target" in top and len(sections) > 1)
        or CATALOGUE_PREFIX in top.get("extends", "")
    )

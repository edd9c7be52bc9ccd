"""The recipes as a commit has them, with the bases, sites, locks and workloads that they name."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from specrecipe.facts.checkpoints.lock import LOCK_NAME
from specrecipe.recipe import RecipeError
from specrecipe.recipe.discovery import GENERATED, SUFFIXES, is_recipe
from specrecipe.recipe.layers import CATALOGUE_PREFIX, own_layer
from specrecipe.recipe.reader import read_source
from specrecipe.recipe.sections.kubernetes_names import REVISION_LABEL
from specrecipe.recipe.source import value_at
from specrecipe.recipe.values import is_folder
from specrecipe.render.kubernetes import WORKLOAD_FILES
from specrecipe.report.diff.commit import Commit

_FILE_KEYS = (("smoke", "workload"), ("smoke", "baseline"))
_FOLDER_KEYS = (
    ("target", "model"),
    ("target", "shapes_from"),
    ("speculation", "drafter"),
    ("speculation", "shapes_from"),
)
_REVISION = re.compile(rf'^ +{re.escape(REVISION_LABEL)}: "?(\w+)', re.MULTILINE)


def earlier_site(commit: Commit, site: Path) -> Path | None:
    """Return the commit's copy of a site file, under the name that it had then."""
    copy = commit.copy_of(site)
    return next(iter(_fetched(commit, [commit.former_names.get(copy, copy)])), None)


def earlier_recipes(commit: Commit, paths: Iterable[Path]) -> list[Path]:
    """Return copies of the paths that the commit has, and of the recipes that have since moved to those paths."""
    copies = [commit.copy_of(path) for path in paths]
    moved = [
        old
        for new, old in commit.former_names.items()
        if new.name.lower().endswith(SUFFIXES) and any(map(new.is_relative_to, copies))
    ]
    return [*_fetched(commit, copies), *filter(_is_a_recipe, _fetched(commit, moved))]


def _is_a_recipe(path: Path) -> bool:
    try:
        return is_recipe(read_source(path))
    except RecipeError:
        return False


def _fetched(commit: Commit, copies: list[Path]) -> list[Path]:
    """Write out the files and folders that the commit has, with every file that they refer to."""
    below = [file for copy in copies for file in commit.files_under(copy)]
    recipes = [file for file in below if file.name.lower().endswith(SUFFIXES)]
    _borrow(commit, filter(commit.is_foreign, commit.fetch([*copies, *recipes])))
    waiting, seen = {*copies, *recipes}, set()
    folders = {path.parent for path in waiting} | {path for path in copies if path.is_dir()}
    locks = {above / LOCK_NAME for folder in folders for above in (folder.resolve(), *folder.resolve().parents)}
    _borrow(commit, filter(commit.is_foreign, commit.fetch(locks)))
    while waiting:
        seen |= waiting
        named = {pair for path in waiting for pair in _named_in(path)}
        _borrow(commit, commit.fetch(path for path, _ in named))
        waiting = {path for path, is_base in named if is_base} - seen
    return [copy for copy in copies if copy.exists()]


def committed_revisions(commit: Commit, out: Path, names: Iterable[str]) -> dict[str, str]:
    """The revision of each recipe's pods in the rendered output that the commit holds."""
    files = {commit.copy_of(out / name / file): name for name in names for file in WORKLOAD_FILES}
    absent = set(commit.fetch(files))
    texts = ((name, file.read_text(errors="replace")) for file, name in files.items() if file not in absent)
    return {name: match[1] for name, text in texts if (match := _REVISION.search(text))}


def _named_in(path: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file or folder that a recipe refers to, and whether it is a base."""
    with suppress(RecipeError):
        if not path.is_file() or GENERATED in (source := read_source(path)).text.partition("\n")[0]:
            return
        layer = own_layer(source)
        if isinstance(base := layer.tree.get("extends"), str) and not base.startswith(CATALOGUE_PREFIX):
            yield from _beside(path, base, is_base=True)
        for tree in (part.tree for part in (layer, *layer.entries.values())):
            for route in (*_FILE_KEYS, *_FOLDER_KEYS):
                if isinstance(name := value_at(tree, route), str) and (route in _FILE_KEYS or is_folder(name)):
                    yield from _beside(path, name, is_base=False)


def _beside(path: Path, name: str, *, is_base: bool) -> Iterator[tuple[Path, bool]]:
    if "\0" not in name:
        named = path.parent / name
        yield (named.resolve() if ".." in named.parts else named), is_base


def _borrow(commit: Commit, copies: Iterable[Path]) -> None:
    """Use the work tree's version of what git does not hold, such as a checkpoint folder or an ignored workload."""
    for copy in copies:
        with suppress(OSError):
            original, place = commit.original_of(copy), copy.resolve()
            if original.exists() and not copy.exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                # A base is copied, because through a link its relative paths would lead back into the work tree.
                shutil.copyfile(original, place) if place.suffix in SUFFIXES else place.symlink_to(original)

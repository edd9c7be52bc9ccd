"""Update the lock files of some recipes. If any checkpoint cannot be read, no file is changed."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.lock import LOCK_NAME, lock_key, nearest_lock, read_lock, write_lock
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.sections.speculation import Speculation
from specrecipe.recipe.sections.tune import Candidate
from specrecipe.recipe.source import Route
from specrecipe.recipe.values import is_folder

Fetch = Callable[[str, str | None], Checkpoint]


class Wanted(NamedTuple):
    model: str
    revision: str | None

    @property
    def key(self) -> str:
        return lock_key(self.model, self.revision)


class Pin(NamedTuple):
    key: str
    checkpoint: Checkpoint
    previous: str | None  # the commit that the lock held before
    changed: bool


class LockUpdate(NamedTuple):
    path: Path
    pins: list[Pin]


def update_locks(
    recipes: Sequence[LoadedRecipe], paths: Sequence[Path], fetch: Fetch, *, refresh: bool = False, write: bool = True
) -> list[LockUpdate]:
    """Pin the checkpoints that are not pinned yet. With `refresh`, update the existing pins too.

    Entries for other recipes are kept.
    """
    wanted = _wanted_by_lock(recipes, paths)
    locks = {path: _entries(path) for path in wanted}
    missing = {one: None for path, ones in wanted.items() for one in ones if refresh or one.key not in locks[path]}
    fetched = _fetch_all(list(missing), fetch)
    updates = []
    for path, ones in wanted.items():
        # Another run may have written the file while this one read the hub, so read it again under the mutex.
        with _turn_at(path):
            old = _entries(path)
            absent = [one for one in ones if refresh or one.key not in old]
            new = old | {one.key: fetched.get(one) or locks[path][one.key] for one in absent}
            if write and new != old:
                write_lock(path, new)
        pins = [_pin(one.key, new[one.key], old.get(one.key)) for one in ones]
        updates.append(LockUpdate(path, pins))
    return updates


def _pin(key: str, new: Checkpoint, old: Checkpoint | None) -> Pin:
    return Pin(key, new, old.revision if old else None, old is None or old.to_record() != new.to_record())


def _entries(path: Path) -> dict[str, Checkpoint]:
    return dict(read_lock(path)) if path.exists() else {}


def _turn_at(path: Path) -> AbstractContextManager[object]:
    """A mutex for one lock file. It lives in the temporary folder, so that it cannot end up in version control."""
    from filelock import FileLock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"specrecipe-{name}.lock"), mode=0o666)


def is_hub_id(model: str) -> bool:
    """Not a folder, an object store's URL, or a GGUF repository with its quantization."""
    return not is_folder(model) and ":" not in model


def _fetch_all(wanted: list[Wanted], fetch: Fetch) -> dict[Wanted, Checkpoint]:
    fetched, failures = {}, []
    for one in wanted:
        try:
            fetched[one] = fetch(*one)
        except SpecrecipeError as failure:
            failures.append(failure)
            if isinstance(failure, NoVerdictError):
                break  # the remaining reads would time out on the same hub
    if failures:
        # The first failure sets the error type, so a refusal wins over an unreachable hub, which can only be last.
        reasons = "".join(f"\n  {failure.message}\n    {failure.remedy}" for failure in failures)
        raise type(failures[0])(f"Nothing was locked:{reasons}")
    return fetched


def _wanted_by_lock(recipes: Sequence[LoadedRecipe], paths: Sequence[Path]) -> dict[Path, list[Wanted]]:
    """The checkpoints for each lock file.

    If a recipe has no lock file above it, one is created in the outermost of the given folders that contains it.
    """
    folders = sorted({place.resolve() for place in (*filter(Path.is_dir, paths), *(one.folder for one in recipes))})
    wanted: dict[Path, set[Wanted]] = {}
    for loaded in recipes:
        folder = loaded.folder.resolve()
        path = nearest_lock(folder) or next(top for top in folders if folder.is_relative_to(top)) / LOCK_NAME
        wanted.setdefault(path, set()).update(hub_checkpoints(loaded).values())
    return {path: sorted(ones, key=lambda one: one.key) for path, ones in wanted.items() if ones}


def hub_checkpoints(loaded: LoadedRecipe) -> dict[Route, Wanted]:
    """The recipe's hub checkpoints, by the recipe key that names each one."""
    recipe = loaded.recipe
    named: dict[Route, tuple[str | None, str | None]] = {
        ("target", "model"): (recipe.target.model, recipe.target.revision),
        ("target", "shapes_from"): (recipe.target.shapes_from, None),
    }
    drafting: dict[Route, Speculation | Candidate] = {("speculation",): recipe.speculation}
    drafting |= {("tune", "candidates", index): one for index, one in enumerate(recipe.tune.candidates)}
    for route, one in drafting.items():
        named |= {(*route, "drafter"): (one.drafter, one.revision), (*route, "shapes_from"): (one.shapes_from, None)}
    return {route: Wanted(model, revision) for route, (model, revision) in named.items() if model and is_hub_id(model)}

"""Bring the lock files of some recipes up to date, all of them or none."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.lock import LOCK_NAME, lock_key, nearest_lock, read_lock, write_lock
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.sections.speculation import Speculation
from specrecipe.recipe.sections.tune import Candidate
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


class LockUpdate(NamedTuple):
    path: Path
    pins: list[Pin]


def update_locks(
    recipes: Sequence[LoadedRecipe], paths: Sequence[Path], fetch: Fetch, *, refresh: bool = False
) -> list[LockUpdate]:
    """Pin what is not pinned yet; with `refresh`, move the pins too. Entries of other recipes stay."""
    wanted = _wanted_by_lock(recipes, paths)
    locks = {path: dict(read_lock(path)) if path.exists() else {} for path in wanted}
    missing = {one: None for path, ones in wanted.items() for one in ones if refresh or one.key not in locks[path]}
    fetched = _fetch_all(list(missing), fetch)
    updates = []
    for path, old in locks.items():
        new = old | {one.key: fetched[one] for one in wanted[path] if refresh or one.key not in old}
        if new != old:
            write_lock(path, new)
        pins = [Pin(one.key, new[one.key], old[one.key].revision if one.key in old else None) for one in wanted[path]]
        updates.append(LockUpdate(path, pins))
    return updates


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
                break  # the rest would only wait for the same hub
    if failures:
        # A refusal outranks an unreachable hub, which can only come last.
        reasons = "".join(f"\n  {failure.message}\n    {failure.remedy}" for failure in failures)
        raise type(failures[0])(f"Nothing was locked:{reasons}")
    return fetched


def _wanted_by_lock(recipes: Sequence[LoadedRecipe], paths: Sequence[Path]) -> dict[Path, list[Wanted]]:
    """A recipe with no lock above it gets one in the highest folder that holds it, of those that were named."""
    folders = sorted({place.resolve() for place in (*filter(Path.is_dir, paths), *(one.folder for one in recipes))})
    wanted: dict[Path, set[Wanted]] = {}
    for loaded in recipes:
        folder = loaded.folder.resolve()
        path = nearest_lock(folder) or next(top for top in folders if folder.is_relative_to(top)) / LOCK_NAME
        wanted.setdefault(path, set()).update(_hub_checkpoints(loaded))
    return {path: sorted(ones, key=lambda one: one.key) for path, ones in wanted.items() if ones}


def _hub_checkpoints(loaded: LoadedRecipe) -> Iterator[Wanted]:
    target = loaded.recipe.target
    named: list[tuple[str | None, str | None]] = [(target.model, target.revision), (target.shapes_from, None)]
    drafting: list[Speculation | Candidate] = [loaded.recipe.speculation, *loaded.recipe.tune.candidates]
    for one in drafting:
        named += [(one.drafter, one.revision), (one.shapes_from, None)]
    return (Wanted(model, revision) for model, revision in named if model and is_hub_id(model))

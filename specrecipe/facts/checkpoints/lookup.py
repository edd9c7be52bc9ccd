"""Find the facts of a recipe's checkpoints: a folder, then the lock, then any just fetched, then the shipped ones."""

import os
from pathlib import Path

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.copies import published_copy
from specrecipe.facts.checkpoints.lock import NO_ENTRIES, Lock, lock_for, lock_key
from specrecipe.facts.checkpoints.shipped import shipped
from specrecipe.facts.pairings import known_spelling
from specrecipe.recipe.values import is_folder


def pinned_revision(folder: Path, model: str, revision: str | None) -> str | None:
    """The commit that the lock holds for the model at this revision; without a lock, the revision itself."""
    entry = None if is_folder(model) else lock_for(folder).get(lock_key(model, revision))
    return entry.revision if entry else revision


def find(
    folder: Path, model: str, revision: str | None = None, shapes_from: str | None = None, fetched: Lock = NO_ENTRIES
) -> Checkpoint | None:
    """The model's facts. If there are none, the shapes of `shapes_from` or of the model that this is a copy of."""
    own = _own_facts(folder, model, revision, fetched)
    if own or not shapes_from:
        return own or published_copy(known_spelling(model))
    lender = find(folder, shapes_from, fetched=fetched)
    return lender.lent_to(model) if lender else None


def holds_config(folder: Path) -> bool:
    try:
        return (folder / "config.json").is_file()
    except (OSError, ValueError):
        return False


def _own_facts(folder: Path, model: str, revision: str | None, fetched: Lock) -> Checkpoint | None:
    if is_folder(model):
        # Digesting takes several modules that recipes of hub models never need.
        from specrecipe.facts.checkpoints.folder import read_folder

        return read_folder(model, Path(os.path.realpath(folder / model)))
    key = lock_key(model, revision)
    return lock_for(folder).get(key) or fetched.get(key) or shipped(known_spelling(model))

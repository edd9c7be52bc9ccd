"""Find the facts of a recipe's checkpoints: a folder, then the lock, then the shipped ones."""

import os
from pathlib import Path

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.lock import lock_for, lock_key
from specrecipe.facts.checkpoints.shipped import shipped
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.values import is_folder


def target_of(loaded: LoadedRecipe) -> Checkpoint | None:
    target = loaded.recipe.target
    return find(loaded.folder, target.model, target.revision, target.shapes_from)


def drafter_of(loaded: LoadedRecipe) -> Checkpoint | None:
    """None if nothing is known of the drafter, and also if the recipe names none."""
    speculation = loaded.recipe.speculation
    if speculation.drafter is None:
        return None
    return find(loaded.folder, speculation.drafter, speculation.revision, speculation.shapes_from)


def pinned_revision(loaded: LoadedRecipe, model: str, *, as_drafter: bool = False) -> str | None:
    """The commit that the lock holds for the model, at the revision that the recipe asks for.

    `as_drafter` matters where one repository is both target and drafter, at two revisions.
    """
    if is_folder(model):
        return None
    recipe = loaded.recipe
    is_target = model == recipe.target.model and not as_drafter
    asked = recipe.target.revision if is_target else recipe.speculation.revision
    entry = lock_for(loaded.folder).get(lock_key(model, asked))
    return entry.revision if entry else None


def find(folder: Path, model: str, revision: str | None = None, shapes_from: str | None = None) -> Checkpoint | None:
    """The model's own facts, or failing those the shapes that it borrows."""
    own = _own_facts(folder, model, revision)
    if own or not shapes_from:
        return own
    lender = _own_facts(folder, shapes_from, None)
    return lender.lent_to(model) if lender else None


def _own_facts(folder: Path, model: str, revision: str | None) -> Checkpoint | None:
    if is_folder(model):
        # Digesting takes several modules that recipes of hub models never need.
        from specrecipe.facts.checkpoints.folder import read_folder

        return read_folder(model, Path(os.path.realpath(folder / model)))
    return lock_for(folder).get(lock_key(model, revision)) or shipped(model)

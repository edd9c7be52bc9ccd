"""From what the user typed to a model and its facts."""

from pathlib import Path

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.locking import is_hub_id
from specrecipe.facts.checkpoints.lookup import find
from specrecipe.facts.checkpoints.shipped import shipped_records
from specrecipe.facts.published import sweeps
from specrecipe.recipe.values import closest, is_folder, rebase


def model_name(typed: str, folder: Path) -> str:
    """The name as a recipe in `folder` writes it. It takes a hub page's address, and a known name in any case."""
    name = typed.strip().removeprefix("https://huggingface.co/").removeprefix("hf://")
    name = name.rstrip("/") or name
    if not name:
        raise UsageError("The model's name is empty.", "Name a hub id, such as Qwen/Qwen3-8B, or a folder.")
    if is_folder(name) or _holds_config(name):
        if not name.startswith("/") and not _holds_config(name):
            raise UsageError(f"{name} holds no config.json.", "Name a checkpoint's folder, or a hub id.")
        return rebase(name, Path(), folder)
    spellings = (known for known in shipped_records() if name.lower() in (known.lower(), _unowned(known)))
    return next(spellings, name)


def read_target(model: str, folder: Path) -> Checkpoint | None:
    """None for a checkpoint that is out of sight, such as a folder in the pod."""
    target = find(folder, model) or (_from_hub(model) if is_hub_id(model) else None)
    if target and target.drafter_format:
        pairs = (sweep.target for sweep in sweeps() if sweep.drafter == model)
        verifier = next(pairs, target.verifier)
        remedy = f"Name its target, {verifier}." if verifier else "Name the model that it drafts for."
        raise UsageError(f"{model} is a drafter, not a model to serve.", remedy)
    return target


def _from_hub(model: str) -> Checkpoint:
    from specrecipe.facts.checkpoints.hub import fetch

    try:
        return fetch(model)
    except SpecrecipeError as error:
        match = closest(model, {sweep.target for sweep in sweeps()})
        other_way = f"Or did you mean {match}?" if match else "A folder that holds its config.json works too."
        raise type(error)(error.message, f"{error.remedy} {other_way}") from error


def _holds_config(name: str) -> bool:
    try:
        return Path(name, "config.json").is_file()
    except (OSError, ValueError):
        return False


def _unowned(model: str) -> str:
    return model.partition("/")[2].lower()

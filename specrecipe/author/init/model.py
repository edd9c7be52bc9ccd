"""From what the user typed to a model and its facts."""

from pathlib import Path

from specrecipe.base.errors import NoVerdictError, SpecrecipeError, UsageError
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.locking import is_hub_id
from specrecipe.facts.checkpoints.lookup import find
from specrecipe.facts.pairings import known_checkpoints, published_method, published_targets, variants_of
from specrecipe.facts.vllm_recipes import has_speculation, setups_of
from specrecipe.recipe.gpus import CPU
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
    spellings = (known for known in known_checkpoints() if name.lower() in (known.lower(), _unowned(known)))
    return next(spellings, name)


def read_target(model: str, gpu: str, folder: Path) -> Checkpoint | None:
    """None for a folder in the pod, and where vLLM's recipes say all that init needs."""
    if targets := published_targets(model):
        raise _not_a_target(model, targets[0])
    target = find(folder, model)
    if not target and is_hub_id(model) and not (gpu in setups_of(model) and has_speculation(model)):
        target = _target_from_hub(model, gpu)
    if target and target.drafter_format:
        raise _not_a_target(model, target.verifier)
    return target


def read_drafter(drafter: str, folder: Path, *, is_needed: bool) -> Checkpoint | None:
    """One that is not needed may be left unread while the hub is out of reach."""
    facts = find(folder, drafter)
    if facts or not is_hub_id(drafter) or published_method(drafter):
        return facts
    try:
        return _from_hub(drafter, "Without the hub, name its --method.")
    except NoVerdictError:
        if is_needed:
            raise
        return None


def _not_a_target(drafter: str, verifier: str | None) -> UsageError:
    remedy = f"Name its target, {verifier}." if verifier else "Name the model that it drafts for."
    return UsageError(f"{drafter} is a drafter, not a model to serve.", remedy)


def _target_from_hub(model: str, gpu: str) -> Checkpoint:
    try:
        return _from_hub(model, "A folder that holds its config.json works too.")
    except SpecrecipeError as error:
        if gpu == CPU or not any(map(has_speculation, variants_of(model))):
            raise
        gpus, others = list(setups_of(model)), [name for name in variants_of(model) if gpu in setups_of(name)]
        ways = [f"They offer it on {', '.join(gpus)}."] if gpus else []
        ways += [f"On {gpu} they offer {', '.join(others)}."] if others else []
        message = f"vLLM's recipes do not offer {model} on {gpu}, and init could not read it. {error.message}"
        raise SpecrecipeError(message, " ".join(ways) or error.remedy) from error


def _from_hub(model: str, other_way: str) -> Checkpoint:
    from specrecipe.facts.checkpoints.hub import fetch

    try:
        return fetch(model)
    except SpecrecipeError as error:
        if model not in known_checkpoints() and (match := closest(model, known_checkpoints())):
            other_way = f"Or did you mean {match}?"
        raise type(error)(error.message, f"{error.remedy} {other_way}") from error


def _holds_config(name: str) -> bool:
    try:
        return Path(name, "config.json").is_file()
    except (OSError, ValueError):
        return False


def _unowned(model: str) -> str:
    return model.partition("/")[2].lower()

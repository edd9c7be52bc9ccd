"""From what the user typed to a model and its facts."""

from pathlib import Path

from specrecipe.author.init.request import Request
from specrecipe.base.errors import NoVerdictError, SpecrecipeError, UsageError
from specrecipe.base.methods import NGRAM
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.locking import is_hub_id
from specrecipe.facts.checkpoints.lookup import find, holds_config
from specrecipe.facts.model_names import meant_by
from specrecipe.facts.pairings import known_checkpoints, published_drafter, published_targets, variants_of
from specrecipe.facts.vllm_recipes import family_of, has_speculation, setups_of
from specrecipe.recipe.values import closest, is_folder, rebase


def model_name(typed: str, folder: Path) -> str:
    """The name as a recipe in `folder` writes it. It accepts a hub URL, and a known name in any letter case."""
    name = typed.strip().removeprefix("https://huggingface.co/").removeprefix("hf://")
    name = name.rstrip("/") or name
    if not name:
        raise UsageError("The model's name is empty.", "Name a hub id, such as Qwen/Qwen3-8B, or a folder.")
    if is_folder(name) or holds_config(Path(name)):
        if not name.startswith("/") and not holds_config(Path(name)):
            raise UsageError(f"{name} holds no config.json.", "Name a checkpoint's folder, or a hub id.")
        return rebase(name, Path(), folder)
    spellings = (known for known in known_checkpoints() if name.lower() in (known.lower(), _unowned(known)))
    return next(spellings, name)


def read_target(request: Request) -> Checkpoint | None:
    """Returns None for a folder that exists only in the pod, or if vLLM's recipes say all that init needs."""
    model = request.model
    if targets := published_targets(model):
        raise _not_a_target(model, targets[0])
    target = find(request.path.parent, model)
    if not target and is_hub_id(model) and not _is_published(request):
        target = _target_from_hub(request)
    if target and target.drafter_format:
        raise _not_a_target(model, target.verifier)
    return target


def read_drafter(drafter: str, folder: Path, *, is_needed: bool) -> Checkpoint | None:
    """If the hub cannot be reached and the drafter's facts are not needed, this returns None instead of failing."""
    facts = find(folder, drafter)
    if facts or not is_hub_id(drafter) or published_drafter(drafter):
        return facts
    try:
        return _from_hub(drafter, meant_by(drafter, known_checkpoints()))
    except NoVerdictError as error:
        if not is_needed:
            return None
        raise NoVerdictError(
            error.message, f"{error.remedy} To go on without the hub, pass the drafter's --method."
        ) from error


def _is_published(request: Request) -> bool:
    """A method that vLLM's recipe does not give may still be built into the checkpoint."""
    if not (request.setup and has_speculation(request.model)):
        return False
    methods = (None, NGRAM.name, *(one.method for one in request.setup.speculations))
    return bool(request.drafter) or request.method in methods


def _not_a_target(drafter: str, verifier: str | None) -> UsageError:
    remedy = f"Name its target, {verifier}." if verifier else "Name the model that it drafts for."
    return UsageError(f"{drafter} is a drafter, not a model to serve.", remedy)


def _target_from_hub(request: Request) -> Checkpoint:
    meant = None if request.model in known_checkpoints() else closest(request.model, known_checkpoints())
    try:
        return _from_hub(request.model, meant, "A folder that holds its config.json works too.")
    except SpecrecipeError as error:
        if request.on_cpu or not family_of(request.model):
            raise
        lack, other_ways = _not_published(request)
        message = f"vLLM's recipes do not offer {request.model} {lack}, and init could not read it. {error.message}"
        raise type(error)(message, " ".join([error.remedy, *other_ways])) from error


def _not_published(request: Request) -> tuple[str, list[str]]:
    """What vLLM's recipes lack, and what they have instead."""
    model, gpu = request.model, request.gpu
    if request.later_release:
        return f"before vLLM {request.later_release}", [f"Or pass --vllm-version {request.later_release}."]
    if request.setup:
        methods = ", ".join(dict.fromkeys(one.method for one in request.setup.speculations))
        ways = [f"The recipes offer it with {methods}."] if methods else []
        return f"with {request.method or 'speculation'} on {gpu}", ways
    gpus, others = list(setups_of(model)), [name for name in variants_of(model) if gpu in setups_of(name)]
    ways = [f"The recipes offer it on {', '.join(gpus)}."] if gpus else []
    return f"on {gpu}", ways + ([f"On {gpu} the recipes offer {', '.join(others)}."] if others else [])


def _from_hub(model: str, meant: str | None, other_way: str = "") -> Checkpoint:
    from specrecipe.facts.checkpoints.hub import fetch

    try:
        return fetch(model)
    except SpecrecipeError as error:
        hint = f"Or did you mean {meant}?" if meant else other_way
        raise type(error)(error.message, f"{error.remedy} {hint}".strip()) from error


def _unowned(model: str) -> str:
    return model.partition("/")[2].lower()

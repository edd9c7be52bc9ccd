"""An invocation as a recipe, with a note for each way in which the two differ."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from specrecipe.author.importing.arguments import ArgumentReader, Arguments, refuse_unresolved
from specrecipe.author.importing.forms import invocation_in
from specrecipe.author.importing.invocation import Invocation, unresolved_in
from specrecipe.author.importing.manifest import SECRET_VARIABLES
from specrecipe.author.importing.speculation import take_speculation
from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.base.secrets import holds_secret, is_secret_name
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.plan import CPU_IMAGE, PER_REQUEST_STATISTICS, ROCM_IMAGE
from specrecipe.recipe.loading import load_source
from specrecipe.recipe.model import FORMAT_VERSION
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS, TYPED_FLAGS
from specrecipe.recipe.source import RecipeError, Source
from specrecipe.recipe.writing import recipe_text

_CUDA_IMAGE = "vllm/vllm-openai"
_SECRET_FLAGS = {"api-key": "api_key", "hf-token": "hub_token"}
_SECRET_NAMES = {"api_key": "vllm-api-key", "hub_token": "hub-token"}


class Imported(NamedTuple):
    text: str
    notes: list[str]
    plan: Plan


def import_recipe(source: Source, gpu: str | None = None, version: str | None = None) -> Imported:
    """`gpu` and `version` supply what the source lacks."""
    invocation = invocation_in(source, release_for(version or latest_version()))
    notes, folder = invocation.notes, source.path.parent
    vllm = _release_and_image(invocation, version)
    arguments = ArgumentReader(release_for(vllm["version"]), folder, notes).read(invocation.words)
    given = set(arguments)
    if not isinstance(arguments.get("model"), str):
        raise SpecrecipeError("No model is named.", "Put it after `vllm serve`, or under 'model:' in a config file.")
    _take_secrets(arguments, invocation)
    if bound := [f"--{flag}" for flag in LAUNCH_FLAGS if arguments.pop(flag, None) is not None]:
        notes.append(f"Left out what is bound at launch: {', '.join(bound)}.")
    refuse_unresolved([name for text in _texts([arguments, invocation.env, vllm]) for name in unresolved_in(text)])
    recipe = {
        "recipe": FORMAT_VERSION,
        "name": invocation.name,
        "target": {},
        "speculation": take_speculation(arguments, folder, notes),
        "hardware": {"gpu": _gpu(invocation, gpu)},
        "vllm": vllm,
        "kubernetes": _pruned(invocation.kubernetes),
    }
    _place_arguments(recipe, arguments)
    vllm["env"] = {name: _as_written(value) for name, value in invocation.env.items()}
    text = recipe_text(recipe)
    plan = _plan_of(text, folder)
    return Imported(text, notes + list(_additions(plan, given)), plan)


def _release_and_image(invocation: Invocation, supplied: str | None) -> dict[str, Any]:
    image = invocation.image
    repository, _, tag = (image or "").removeprefix("docker.io/").rpartition(":")
    release = re.fullmatch(r"v(\d+\.\d+\.\d+)(-rocm)?", tag) if "vllm" in repository else None
    version = release[1] if release else supplied or latest_version()
    if supplied and supplied != version:
        invocation.notes.append(f"The image is vLLM {version}, so --vllm-version {supplied} is not used.")
    elif not release and not supplied:
        invocation.notes.append(f"No vLLM release is named, so the recipe says {version}; --vllm-version sets it.")
    if _CUDA_IMAGE in (repository, image):
        invocation.notes.append(f"{image} is built for NVIDIA GPUs, so the recipe uses {ROCM_IMAGE}:v{version}.")
        image = None
    if repository == CPU_IMAGE:
        invocation.gpu = "cpu"
    if release and repository in (ROCM_IMAGE, CPU_IMAGE):
        image = None
    # Without a tag or a registry, a bare word would be read as a tag of the official image.
    return {"version": version, "image": f"{image}:latest" if image and not re.search("[/:]", image) else image}


def _gpu(invocation: Invocation, supplied: str | None) -> str:
    gpu = invocation.gpu or supplied
    if gpu is None:
        raise UsageError("The input does not say which GPU it is for.", "Name it, as in --gpu MI300X.")
    if supplied and supplied != gpu:
        invocation.notes.append(f"The input is for {gpu}, so --gpu {supplied} is not used.")
    return gpu


def _take_secrets(arguments: Arguments, invocation: Invocation) -> None:
    secrets = invocation.kubernetes.setdefault("secrets", {})
    for values, known, prefix in ((arguments, _SECRET_FLAGS, "--"), (invocation.env, SECRET_VARIABLES, "")):
        for name, value in list(values.items()):
            if name in known:
                del values[name]
                reference = secrets.setdefault(known[name], _SECRET_NAMES[known[name]])
                invocation.notes.append(f"{prefix}{name} becomes kubernetes.secrets.{known[name]}.{_how_to(reference)}")
            elif _is_secret(name, value):
                del values[name]
                remedy = "Supply it from a Secret, with a kustomize overlay."
                invocation.notes.append(f"Left out {prefix}{name}, since it holds a secret. {remedy}")


def _how_to(reference: object) -> str:
    create = f" Create it: kubectl create secret generic {reference} --from-file=token=FILE"
    return create if isinstance(reference, str) else ""


def _is_secret(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_is_secret(key, item) for key, item in value.items())
    texts = list(_texts(value))
    return any(map(holds_secret, texts)) or (is_secret_name(name) and any(len(text) > 1 for text in texts))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _texts(item)


def _place_arguments(recipe: dict[str, Any], arguments: Arguments) -> None:
    """Typed keys take their flags, and what render adds by itself is not stated again."""
    implied = {"served-model-name": arguments["model"]}
    if recipe["speculation"]["method"] != "none" and not arguments.get("disable-log-stats"):
        implied[PER_REQUEST_STATISTICS] = "summary"
    args = recipe["vllm"]["args"] = {}
    for name, value in arguments.items():
        section, _, key = TYPED_FLAGS.get(name, "").partition(".")
        if key:
            recipe[section][key] = _as_written(value)
        elif name not in implied or implied[name] != value:
            args[name] = _as_written(value)
    recipe["target"] = {"model": recipe["target"].pop("model"), **recipe["target"]}


def _as_written(value: Any) -> Any:
    """A number needs no quotes, where YAML would write it back in the same way."""
    if isinstance(value, list):
        return [_as_written(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"(0|[1-9][0-9]{0,14})(\.[0-9]{1,4})?", value):
        number = float(value) if "." in value else int(value)
        return number if str(number) == value else value
    return value


def _pruned(data: Any) -> Any:
    if isinstance(data, dict):
        pruned = {key: _pruned(value) for key, value in data.items()}
        return {key: value for key, value in pruned.items() if value not in (None, [], {})}
    if isinstance(data, list):
        return [_pruned(item) for item in data]
    return _as_written(str(data)) if isinstance(data, str) else data


def _plan_of(text: str, folder: Path) -> Plan:
    try:
        loaded = load_source(Source(folder / "imported.yaml", text), [])
    except RecipeError as error:
        mistakes = "".join(f"\n  {problem.message} {problem.remedy}" for problem in error.problems)
        raise SpecrecipeError(f"This does not make a valid recipe:{mistakes}") from None
    assert loaded is not None, "only a base loads as None"
    return build_plan(loaded, folder)


def _additions(plan: Plan, given: set[str]) -> Iterator[str]:
    rendered = {flag[0].removeprefix("--") for flag in plan.flags}
    if "served-model-name" not in given:
        yield "Render adds --served-model-name, with the name that vLLM would choose."
    if PER_REQUEST_STATISTICS in rendered - given:
        yield f"Render adds --{PER_REQUEST_STATISTICS} summary, which the smoke test reads."
    if any(not folder.startswith("/") for folder in plan.folders):
        yield "A relative folder starts from the recipe, so save the recipe where the command ran."

"""An invocation as a recipe, with a note for each way in which the two differ."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.base.methods import NONE
from specrecipe.base.secrets import has_secret
from specrecipe.facts.images import CPU_IMAGE, CUDA_IMAGE, ROCM_IMAGE, image_of
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.gpus import CPU
from specrecipe.recipe.loading import LoadedRecipe, load_tree
from specrecipe.recipe.model import FORMAT_VERSION
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS, PER_REQUEST_STATISTICS, TYPED_FLAGS
from specrecipe.recipe.source import Location, MappingNode, Route, Source
from specrecipe.sources.arguments import flags_in
from specrecipe.sources.forms import invocation_in
from specrecipe.sources.invocation import SECRET_VARIABLES, Invocation, is_unresolved, refuse_unresolved
from specrecipe.sources.manifests.section import Live, take_over, with_patches
from specrecipe.sources.speculation import speculation_places, take_speculation

_UNNAMED = "imported"
_SHORTEST_KEY = 8
_SECRET_FLAGS = {"api-key": "api_key", "hf-token": "hub_token"}
_SECRET_NAMES = {"api_key": "vllm-api-key", "hub_token": "hub-token"}


class SourceRecipe(NamedTuple):
    data: dict[str, Any]
    places: dict[Route, Location]  # where the source gives each key
    start: Location
    flags: set[str]  # all that the source gives, by their own names
    notes: list[str]
    live: Live | None = None  # of manifests

    def with_patches(self, pod_patch: MappingNode, service_patch: MappingNode) -> "SourceRecipe":
        section = with_patches(self.data["kubernetes"], pod_patch, service_patch)
        return self._replace(data=self.data | {"kubernetes": section})

    def loaded(self) -> LoadedRecipe:
        """Raises RecipeError, at the source's own lines."""
        return load_tree(self._tree(self.data | {"name": self.data["name"] or _UNNAMED}, ()), self.start)

    def _tree(self, data: dict[str, Any], route: Route) -> MappingNode:
        tree = MappingNode()
        for key, value in data.items():
            if value is not None:
                below = (*route, key)
                needs_places = isinstance(value, dict) and not isinstance(value, MappingNode)
                tree.put(key, self._tree(value, below) if needs_places else value, self.places.get(below))
        return tree


def read_as_recipe(source: Source, gpu: str | None = None, version: str | None = None) -> SourceRecipe:
    """`gpu` and `version` supply what the source lacks."""
    invocation = invocation_in(source)
    notes, folder = invocation.notes, source.path.parent
    vllm = _release_and_image(invocation, version)
    arguments = flags_in(invocation, release_for(vllm["version"]), folder)
    given = set(arguments)
    invocation.plain_secrets = _plain_secrets(arguments, invocation)
    live = take_over(invocation.workload, invocation, arguments) if invocation.workload else None
    places = _places(invocation, arguments)
    if not isinstance(arguments.get("model"), str):
        raise SpecrecipeError("No model is named.", "Put it after `vllm serve`, or under 'model:' in a config file.")
    _take_secrets(arguments, invocation)
    if bound := [f"--{flag}" for flag in LAUNCH_FLAGS if arguments.pop(flag, None) is not None]:
        notes.append(f"Left out what is bound at launch: {', '.join(bound)}.")
    refuse_unresolved(*_texts([arguments, invocation.env, vllm]))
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
    vllm["env"] = {name: _as_written(str(value)) for name, value in invocation.env.items()}
    # A key that the source does not give is reported at the model's name.
    start = places["target", "model"]
    read = SourceRecipe(recipe, places, start if start.source is source else Location(source), given, notes, live)
    return read.with_patches(live.pod_patch, live.service_patch) if live else read


def _places(invocation: Invocation, arguments: MappingNode) -> dict[Route, Location]:
    places = dict(invocation.places)
    for name in arguments:
        places[tuple(TYPED_FLAGS[name].split(".")) if name in TYPED_FLAGS else ("vllm", "args", name)] = (
            arguments.places[name]
        )
    places |= {("vllm", "env", name): value.place for name, value in invocation.env.items()}
    if invocation.image:
        places["vllm", "image"] = places["vllm", "version"] = invocation.image.place
    return places | speculation_places(arguments)


def _release_and_image(invocation: Invocation, supplied: str | None) -> dict[str, Any]:
    reference = invocation.image and str(invocation.image)
    image = image_of((reference or "").removeprefix("docker.io/"))
    tagged = re.fullmatch(r"v(\d+\.\d+\.\d+)(-rocm)?", image.tag) if "vllm" in image.repository else None
    version = tagged[1] if tagged else supplied or latest_version()
    if supplied and supplied != version:
        invocation.notes.append(f"The image is vLLM {version}, so --vllm-version {supplied} is not used.")
    elif not tagged and not supplied:
        invocation.notes.append(f"No vLLM release is named, so the recipe says {version}; --vllm-version sets it.")
    if image.repository == CUDA_IMAGE:
        invocation.notes.append(f"{reference} is built for NVIDIA GPUs, so the recipe uses {ROCM_IMAGE}:v{version}.")
        reference = None
    if image.repository == CPU_IMAGE:
        invocation.gpu = CPU
    if tagged and not image.digest and image.repository in (ROCM_IMAGE, CPU_IMAGE):
        reference = None
    # Without a tag or a registry, a bare word would be read as a tag of the official image.
    is_bare = reference and not re.search("[/:]", reference)
    return {"version": version, "image": f"{reference}:latest" if is_bare else reference}


def _gpu(invocation: Invocation, supplied: str | None) -> str:
    gpu = invocation.gpu or supplied
    if gpu is None:
        raise UsageError("The input does not say which GPU it is for.", "Name it, as in --gpu MI300X.")
    if supplied and supplied != gpu:
        invocation.notes.append(f"The input is for {gpu}, so --gpu {supplied} is not used.")
    return gpu


def _plain_secrets(arguments: MappingNode, invocation: Invocation) -> list[str]:
    """A short one, such as `EMPTY`, may be any word elsewhere."""
    given = [*map(arguments.get, _SECRET_FLAGS), *map(invocation.env.get, SECRET_VARIABLES)]
    return [str(text) for text in _texts(given) if len(text) >= _SHORTEST_KEY and not is_unresolved(text)]


def _take_secrets(arguments: MappingNode, invocation: Invocation) -> None:
    secrets = invocation.kubernetes.setdefault("secrets", {})
    for values, known, prefix in ((arguments, _SECRET_FLAGS, "--"), (invocation.env, SECRET_VARIABLES, "")):
        for name, value in list(values.items()):
            if name in known:
                del values[name]
                supplied = invocation.secret_keys.get(str(value))
                reference = secrets.setdefault(known[name], supplied or _SECRET_NAMES[known[name]])
                invocation.notes.append(f"{prefix}{name} becomes kubernetes.secrets.{known[name]}.{_how_to(reference)}")
                if isinstance(value, list) and len(value) > 1:
                    invocation.notes.append(
                        f"That holds one key. Clients of the other {len(value) - 1} will be refused."
                    )
            elif has_secret(name, value) or (not prefix and any(key in value for key in invocation.plain_secrets)):
                del values[name]
                remedy = "Supply it from a Secret, with a secretKeyRef in kubernetes.pod_patch."
                invocation.notes.append(f"Left out {prefix}{name}, since it holds a secret. {remedy}")


def _how_to(reference: object) -> str:
    create = f" Create it: kubectl create secret generic {reference} --from-file=token=FILE"
    return create if isinstance(reference, str) else ""


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _texts(item)


def _place_arguments(recipe: dict[str, Any], arguments: MappingNode) -> None:
    """Typed keys take their flags, and what render adds by itself is not stated again."""
    implied = {"served-model-name": arguments["model"]}
    if recipe["speculation"]["method"] != NONE.name and not arguments.get("disable-log-stats"):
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

"""An invocation as the recipe that can replace it, with a note for each way in which the two differ."""

import re
from typing import Any, NamedTuple

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.base.secrets import has_secret
from specrecipe.facts.images import CPU_IMAGE, CUDA_IMAGE, ROCM_IMAGE
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.gpus import CPU
from specrecipe.recipe.loading import LoadedRecipe
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS, TYPED_FLAGS
from specrecipe.recipe.source import Location, MappingNode, RecipeError, Source
from specrecipe.sources.arguments import flags_in
from specrecipe.sources.forms import invocation_in
from specrecipe.sources.invocation import (
    SECRET_FLAGS,
    SECRET_VARIABLES,
    UNRESOLVED,
    Invocation,
    is_unresolved,
    refuse_unresolved,
)
from specrecipe.sources.manifests.section import Live, take_over, with_patches
from specrecipe.sources.recipe import PlacedRecipe, as_written, places_in, recipe_of, texts_in
from specrecipe.sources.release import image_named, in_full, release_in
from specrecipe.sources.speculation import take_speculation

_SHORTEST_KEY = 8
_LOCAL_ENGINES = "data-parallel-size-local"
_ENGINE_LAUNCH_FLAGS = ("data-parallel-address", "data-parallel-start-rank")  # vLLM derives them from the node's rank
_SECRET_NAMES = {"api_key": "vllm-api-key", "hub_token": "hub-token"}


class SourceRecipe(NamedTuple):
    recipe: PlacedRecipe
    flags: set[str]  # the full names of all flags in the source
    notes: list[str]
    live: Live | None = None  # set when the source is Kubernetes manifests

    @property
    def data(self) -> dict[str, Any]:
        return self.recipe.data

    def with_kubernetes(self, section: dict[str, Any]) -> "SourceRecipe":
        return self._replace(recipe=self.recipe.with_section("kubernetes", section))

    def with_patches(self, pod_patch: MappingNode, service_patch: MappingNode) -> "SourceRecipe":
        return self.with_kubernetes(with_patches(self.data["kubernetes"], pod_patch, service_patch))

    def loaded(self) -> LoadedRecipe:
        return self.recipe.loaded()


def read_as_recipe(source: Source, gpu: str | None = None, version: str | None = None) -> SourceRecipe:
    """`gpu` and `version` supply what the source lacks."""
    invocation = invocation_in(source)
    notes, folder = invocation.notes, source.path.parent
    vllm = _release_and_image(invocation, version)
    arguments = flags_in(invocation, release_for(vllm["version"]), folder)
    _announce_or_refuse(invocation)
    given = set(arguments)
    invocation.plain_secrets = _plain_secrets(arguments, invocation)
    live = take_over(invocation.workload, invocation, arguments) if invocation.workload else None
    places = places_in(invocation, arguments)
    if not isinstance(arguments.get("model"), str):
        raise SpecrecipeError("No model is named.", "Put it after `vllm serve`, or under 'model:' in a config file.")
    _take_secrets(arguments, invocation)
    launch_flags: tuple[str, ...] = LAUNCH_FLAGS
    if nodes := _nodes_of_engines(arguments):
        arguments["nnodes"], places["hardware", "nodes"] = str(nodes), arguments.places[_LOCAL_ENGINES]
        launch_flags += _ENGINE_LAUNCH_FLAGS
    if bound := [f"--{flag}" for flag in launch_flags if arguments.pop(flag, None) is not None]:
        notes.append(f"Left out the flags that are set at launch: {', '.join(bound)}.")
    if live:
        _leave_out_what_the_cluster_fills_in(arguments, notes)
    refuse_unresolved(*texts_in([arguments, invocation.env, vllm]))
    speculation = take_speculation(arguments, folder, notes)
    data = recipe_of(arguments, speculation, _gpu(invocation, gpu), vllm, invocation.env)
    data |= {"name": invocation.name, "kubernetes": _pruned(invocation.kubernetes)}
    start = places["target", "model"]
    recipe = PlacedRecipe(data, places, start if start.source is source else Location(source))
    read = SourceRecipe(recipe, given, notes, live)
    return read.with_patches(live.pod_patch, live.service_patch) if live else read


def _nodes_of_engines(arguments: MappingNode) -> int | None:
    """Without --nnodes, a data-parallel server spans nodes by saying how many of its engines each one runs."""
    sizes = [str(arguments.get(flag)) for flag in ("data-parallel-size", _LOCAL_ENGINES)]
    if "nnodes" in arguments or not all(re.fullmatch(r"[1-9][0-9]{0,5}", size) for size in sizes):
        return None
    engines, local = map(int, sizes)
    return -(-engines // local) if local < engines else None


def _announce_or_refuse(invocation: Invocation) -> None:
    if invocation.faults:
        raise RecipeError(*invocation.faults)
    for place, what, remedy, _, stops_import in invocation.unseen:
        if stops_import:
            raise SpecrecipeError(f"Line {place.line}: the input does not hold {what}.", remedy)
        invocation.notes.append(f"The recipe lacks {what} (line {place.line}). {remedy}".rstrip())
    invocation.notes += (f"Line {trap.location.line}: {trap.message}" for trap in invocation.traps)


def _leave_out_what_the_cluster_fills_in(arguments: MappingNode, notes: list[str]) -> None:
    """A recipe's flags are literal text, so that serve.sh and the pod run the same command."""
    for name in [name for name in arguments if name not in TYPED_FLAGS]:
        references = [one for text in texts_in(arguments[name]) for one in UNRESOLVED.findall(text)]
        if references and all(one.startswith("$(") and one[2:-1].isupper() for one in references):
            del arguments[name]
            notes.append(
                f"Left out --{name}, since only the cluster knows {references[0]}. "
                "Give it a fixed value in vllm.args, or add it to the container's args with an overlay."
            )


def _release_and_image(invocation: Invocation, supplied: str | None) -> dict[str, Any]:
    reference = invocation.image and str(invocation.image)
    image = image_named(reference)
    tagged = release_in(image)
    version = tagged or supplied or latest_version()
    if supplied and supplied != version:
        invocation.notes.append(f"The image is vLLM {version}, so --vllm-version {supplied} is not used.")
    elif not tagged and not supplied:
        invocation.notes.append(f"No vLLM release is named, so the recipe says {version}; --vllm-version sets it.")
    if image.repository == CUDA_IMAGE:
        invocation.notes.append(f"{reference} is built for NVIDIA GPUs, so the recipe uses {ROCM_IMAGE}:v{version}.")
        reference = None
    if image.repository == CPU_IMAGE:
        invocation.gpu = CPU
    is_default = image.tag in (f"v{version}", f"v{version}-rocm") and image.repository in (ROCM_IMAGE, CPU_IMAGE)
    return {"version": version, "image": in_full(reference) if reference and (image.digest or not is_default) else None}


def _gpu(invocation: Invocation, supplied: str | None) -> str:
    gpu = invocation.gpu or supplied
    if gpu is None:
        raise UsageError("The input does not say which GPU it is for.", "Name it, as in --gpu MI300X.")
    if supplied and supplied != gpu:
        invocation.notes.append(f"The input is for {gpu}, so --gpu {supplied} is not used.")
    return gpu


def _plain_secrets(arguments: MappingNode, invocation: Invocation) -> list[str]:
    """The secrets given in plain text. Short ones, such as `EMPTY`, are skipped: they would match ordinary words."""
    given = [*map(arguments.get, SECRET_FLAGS), *map(invocation.env.get, SECRET_VARIABLES)]
    return [str(text) for text in texts_in(given) if len(text) >= _SHORTEST_KEY and not is_unresolved(text)]


def _take_secrets(arguments: MappingNode, invocation: Invocation) -> None:
    secrets = invocation.kubernetes.setdefault("secrets", {})
    for values, known, prefix in ((arguments, SECRET_FLAGS, "--"), (invocation.env, SECRET_VARIABLES, "")):
        for name, value in list(values.items()):
            if name in known:
                del values[name]
                supplied = invocation.secret_keys.get(str(value))
                reference = secrets.setdefault(known[name], supplied or _SECRET_NAMES[known[name]])
                invocation.notes.append(f"{prefix}{name} becomes kubernetes.secrets.{known[name]}.{_how_to(reference)}")
                if isinstance(value, list) and len(value) > 1:
                    invocation.notes.append(
                        f"That Secret holds one key. Clients that use the other {len(value) - 1} will be refused."
                    )
            elif has_secret(name, value) or (not prefix and any(key in value for key in invocation.plain_secrets)):
                del values[name]
                remedy = "Supply it from a Secret, with a secretKeyRef in kubernetes.pod_patch."
                invocation.notes.append(f"Left out {prefix}{name}, since it holds a secret. {remedy}")


def _how_to(reference: object) -> str:
    create = f" Create it: kubectl create secret generic {reference} --from-file=token=FILE"
    return create if isinstance(reference, str) else ""


def _pruned(data: Any) -> Any:
    if isinstance(data, dict):
        pruned = {key: _pruned(value) for key, value in data.items()}
        return {key: value for key, value in pruned.items() if value not in (None, [], {})}
    if isinstance(data, list):
        return [_pruned(item) for item in data]
    return as_written(str(data)) if isinstance(data, str) else data

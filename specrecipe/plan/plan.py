from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specrecipe.base.methods import LOOKUP_METHODS
from specrecipe.facts.checkpoints import pinned_revision
from specrecipe.facts.releases import Release, release_for
from specrecipe.plan.command import Flag, flags_of, speculative_config
from specrecipe.recipe import LoadedRecipe, Recipe
from specrecipe.recipe.sections.vllm import ArgumentValue
from specrecipe.recipe.values import as_boolean, is_folder, rebase

ROCM_IMAGE = "vllm/vllm-openai-rocm"
CPU_IMAGE = "vllm/vllm-openai-cpu"
PER_REQUEST_STATISTICS = "per-request-spec-decode-metrics"


@dataclass(frozen=True, eq=False)
class Plan:
    """What to run. Host, port and node rank are bound at launch; relative model folders start from `workdir`."""

    loaded: LoadedRecipe
    workdir: Path
    model: str
    flags: tuple[Flag, ...]
    speculative_config: Mapping[str, Any] | None
    image: str
    served_name: str
    target_revision: str | None
    drafter_revision: str | None

    @property
    def recipe(self) -> Recipe:
        return self.loaded.recipe

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def argv(self) -> list[str]:
        return ["vllm", "serve", self.model, *(word for flag in self.flags for word in flag)]

    @property
    def env(self) -> dict[str, str]:
        return dict(self.recipe.vllm.env)

    @property
    def gpus_per_node(self) -> int:
        hardware = self.recipe.hardware
        return 0 if hardware.gpu == "cpu" else -(-hardware.world_size // hardware.nodes)

    @property
    def folders(self) -> list[str]:
        """The checkpoints that are folders, as the command names them."""
        models = [self.model, (self.speculative_config or {}).get("model", "")]
        return [model for model in dict.fromkeys(models) if is_folder(model)]

    def baseline(self) -> "Plan":
        return build_plan(self.loaded.without_speculation(), self.workdir)


def build_plan(loaded: LoadedRecipe, workdir: Path | None = None) -> Plan:
    """Compile a recipe for a server that starts in `workdir`, by default the current folder. It is not linted."""
    recipe, workdir = loaded.recipe, workdir or Path()
    release = release_for(recipe.vllm.version)
    target, speculation = recipe.target, recipe.speculation

    def as_served(model: str) -> str:
        return rebase(model, loaded.folder, workdir) if is_folder(model) else model

    target_revision = pinned_revision(loaded, target.model) or target.revision
    drafter_revision = _drafter_revision(loaded, target_revision)
    drafter = speculation.drafter and as_served(speculation.drafter)
    config = speculative_config(speculation, drafter, drafter_revision, release) if speculation.enabled else None
    arguments = {"served-model-name": target.model} | _typed_arguments(recipe, target_revision)
    if config:
        arguments |= {"speculative-config": config} | _statistics_argument(recipe, release)
    arguments |= recipe.vllm.args
    names = arguments["served-model-name"]
    return Plan(
        loaded=loaded,
        workdir=workdir,
        model=as_served(target.model),
        flags=tuple(flags_of(arguments, release)),
        speculative_config=config,
        image=_image(recipe),
        served_name=names[0] if isinstance(names, tuple) else str(names),
        target_revision=target_revision,
        drafter_revision=drafter_revision,
    )


def _drafter_revision(loaded: LoadedRecipe, target_revision: str | None) -> str | None:
    speculation = loaded.recipe.speculation
    if speculation.drafter:
        return pinned_revision(loaded, speculation.drafter, as_drafter=True) or speculation.revision
    # vLLM does not hand the target's revision to a drafter that lives in the target's own repository.
    drafts_from_weights = speculation.method not in ("none", *LOOKUP_METHODS)
    return speculation.revision or (target_revision if drafts_from_weights else None)


def _typed_arguments(recipe: Recipe, revision: str | None) -> dict[str, ArgumentValue]:
    hardware = recipe.hardware
    sizes = {
        "tensor-parallel-size": hardware.tensor_parallel,
        "pipeline-parallel-size": hardware.pipeline_parallel,
        "data-parallel-size": hardware.data_parallel,
        "nnodes": hardware.nodes,
    }
    stated = {"revision": revision, "max-model-len": recipe.target.max_model_len}
    stated |= {flag: size for flag, size in sizes.items() if size > 1}
    return {flag: str(value) for flag, value in stated.items() if value is not None}


def _statistics_argument(recipe: Recipe, release: Release) -> dict[str, ArgumentValue]:
    """With these, the smoke test counts its own drafts whatever other traffic the server has."""
    offered = PER_REQUEST_STATISTICS in release.flags and not as_boolean(recipe.vllm.args.get("disable-log-stats"))
    return {PER_REQUEST_STATISTICS: "summary"} if offered else {}


def _image(recipe: Recipe) -> str:
    official = CPU_IMAGE if recipe.hardware.gpu == "cpu" else ROCM_IMAGE
    image = recipe.vllm.image or "v" + recipe.vllm.version.partition("+")[0]
    if image.startswith("sha256:"):
        return f"{official}@{image}"
    return image if "/" in image or ":" in image else f"{official}:{image}"

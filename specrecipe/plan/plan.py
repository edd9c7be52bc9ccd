"""The resolved deployment. Whatever lint, render, memory, tune and distill need to know is decided here, once."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.lock import NO_ENTRIES, Lock
from specrecipe.facts.flags import Arguments
from specrecipe.plan.command import Flag, flags_of
from specrecipe.plan.context import Budget, Context, budget_of, context_of
from specrecipe.plan.models import ServedModel, served_model
from specrecipe.plan.pod import Pod, pod_of
from specrecipe.plan.runtime import Runtime, runtime_of
from specrecipe.plan.speculator import Speculator, speculator_of
from specrecipe.recipe import LoadedRecipe, Recipe
from specrecipe.recipe.gpus import GPUS, Gpu
from specrecipe.recipe.sections.hardware import Hardware
from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.sections.smoke import Smoke
from specrecipe.recipe.sections.vllm import PER_REQUEST_STATISTICS, ArgumentValue


@dataclass(frozen=True, eq=False)
class Plan:
    """What to run. Host, port and node rank are set at launch. Relative model folders start from `workdir`."""

    loaded: LoadedRecipe  # what was written, for pointing at a line or deriving another recipe
    workdir: Path
    name: str
    runtime: Runtime
    hardware: Hardware
    gpu: Gpu | None  # None on a CPU
    target: ServedModel
    speculator: Speculator
    args: Arguments  # the recipe's own flags
    env: dict[str, str]
    kubernetes: Kubernetes
    smoke: Smoke

    @property
    def recipe(self) -> Recipe:
        return self.loaded.recipe

    @property
    def image(self) -> str:
        return self.runtime.image.reference

    @property
    def served_name(self) -> str:
        return self.args.text("served-model-name") or self.target.name

    @property
    def gpus_per_node(self) -> int:
        return -(-self.hardware.world_size // self.hardware.nodes) if self.gpu else 0

    @property
    def models(self) -> list[ServedModel]:
        """The models that vLLM loads."""
        return [model for model in (self.target, self.speculator.drafter) if model]

    @property
    def drafting_checkpoint(self) -> Checkpoint | None:
        """Where the drafter's config comes from: its own checkpoint, or the target's."""
        method, drafter = self.speculator.method, self.speculator.drafter
        if not method.loads_weights or "subfolder" in self.speculator.options:
            return None
        return drafter.facts if drafter else self.target.facts if method.built_in else None

    @property
    def stated_context(self) -> int | None:
        return self.recipe.target.stated_context

    @cached_property
    def context(self) -> Context:
        return context_of(self.recipe.target.max_model_len, self.target.facts, self.speculator, self.args, self.runtime)

    @cached_property
    def budget(self) -> Budget | None:
        return budget_of(self.args, self.runtime.release, self.context.asked, on_gpu=self.gpu is not None)

    @cached_property
    def pod(self) -> Pod:
        return pod_of(self.kubernetes, self.runtime, self.args, self.env, self.gpus_per_node, self.hardware.nodes)

    @property
    def model(self) -> str:
        return self.target.seen_from(self.workdir)

    @property
    def argv(self) -> list[str]:
        return self.argv_with(self._own_arguments())

    @property
    def flags(self) -> list[Flag]:
        return self._flags_with(self._own_arguments())

    def argv_with(self, own: Mapping[str, ArgumentValue]) -> list[str]:
        """The command, with the flags in `own` instead of those in the recipe."""
        return ["vllm", "serve", self.model, *(word for flag in self._flags_with(own) for word in flag)]

    @property
    def speculative_config(self) -> dict[str, Any] | None:
        speculator, written = self.speculator, self.recipe.speculation
        stated = {
            "method": written.method,
            "model": speculator.named and speculator.named.seen_from(self.workdir),
            "revision": speculator.revision,
            "num_speculative_tokens": speculator.length,
            "num_speculative_tokens_per_batch_size": written.schedule and [list(row) for row in written.schedule],
        }
        config = {key: value for key, value in stated.items() if value is not None} | dict(speculator.options)
        return config if speculator.enabled else None

    @property
    def folders(self) -> list[str]:
        """The checkpoints that are folders, as the command names them."""
        named = (model for model in (self.target, self.speculator.named) if model and model.is_folder)
        return list(dict.fromkeys(model.seen_from(self.workdir) for model in named))

    @property
    def files_in_flags(self) -> dict[str, str]:
        """The flags whose value is the path of a file, as seen from `workdir`."""
        texts = ((name, value) for name, value in self.args.values.items() if isinstance(value, str))
        return {name: text for name, text in texts if os.path.isfile(self.workdir / text)}  # noqa: PTH113 (any text)

    def baseline(self) -> "Plan":
        return build_plan(self.loaded.without_speculation(), self.workdir, self.target.fetched)

    def beside_its_recipe(self) -> "Plan":
        """The same Plan with paths relative to the recipe, so that stored output ignores the current folder."""
        return replace(self, workdir=self.loaded.folder)

    def _own_arguments(self) -> dict[str, ArgumentValue]:
        if self.runtime.is_certain:
            return self.args.values
        # What looks like an abbreviation may be a whole flag of the vLLM that will really run.
        cut_short = {one.key: self.recipe.vllm.args[one.key] for one in self.args.all if one.abbreviated}
        return Arguments(one for one in self.args.all if not one.abbreviated).values | cut_short

    def _flags_with(self, own: Mapping[str, ArgumentValue]) -> list[Flag]:
        sizes = {
            "tensor-parallel-size": self.hardware.tensor_parallel,
            "pipeline-parallel-size": self.hardware.pipeline_parallel,
            "data-parallel-size": self.hardware.data_parallel,
            "nnodes": self.hardware.nodes,
        }
        typed = {"revision": self.target.revision, "max-model-len": self.recipe.target.max_model_len}
        typed |= {flag: size for flag, size in sizes.items() if size > 1}
        arguments: dict[str, ArgumentValue] = {"served-model-name": self.target.name}
        arguments |= {flag: str(value) for flag, value in typed.items() if value is not None}
        if config := self.speculative_config:
            arguments["speculative-config"] = config
            # With these, the smoke test counts its own drafts whatever other traffic the server has.
            if PER_REQUEST_STATISTICS in self.runtime.release.flags and not self.args.switch("disable-log-stats"):
                arguments[PER_REQUEST_STATISTICS] = "summary"
        return list(flags_of({**arguments, **own}, self.runtime.release))


def build_plan(loaded: LoadedRecipe, workdir: Path | None = None, fetched: Lock = NO_ENTRIES) -> Plan:
    """Compile a recipe for a server that starts in `workdir`, by default the current folder. It is not linted."""
    recipe, runtime = loaded.recipe, runtime_of(loaded.recipe)
    args = Arguments.of(recipe.vllm.args, runtime.release)
    if not recipe.speculation.enabled:
        args = Arguments(argument for argument in args.all if argument.name != PER_REQUEST_STATISTICS)
    target = served_model(recipe.target.model, recipe.target, loaded.folder, fetched, args)
    return Plan(
        loaded=loaded,
        workdir=workdir or Path(),
        name=recipe.name,
        runtime=runtime,
        hardware=recipe.hardware,
        gpu=GPUS.get(recipe.hardware.gpu),
        target=target,
        speculator=speculator_of(recipe.speculation, target, loaded.folder, runtime.release, fetched),
        args=args,
        env=dict(recipe.vllm.env),
        kubernetes=recipe.kubernetes,
        smoke=recipe.smoke,
    )

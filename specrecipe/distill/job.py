"""What a recipe asks the distiller to do. Everything here is checked before torch is imported."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.base.methods import Method
from specrecipe.base.workload import Prompt
from specrecipe.distill.kinds import length_to_train, longest_response, method_to_train, settings_of
from specrecipe.files import check_outputs
from specrecipe.plan import Plan
from specrecipe.plan.inputs import input_files, workload_of
from specrecipe.plan.models import ServedModel
from specrecipe.probe.client import server_root
from specrecipe.recipe.sections.distill import Distill

FEWEST_HELD_OUT = 5
INSTALL = (
    "In a checkout of specrecipe run: pip install '.[distill]'. Without one: "
    "pip install 'specrecipe[distill] @ git+URL', with the URL of its repository (it is not on PyPI). "
    "For an AMD GPU, install PyTorch's ROCm build first."
)


@dataclass(frozen=True)
class Job:
    plan: Plan
    method: Method
    max_tokens: int
    prompts: list[Prompt]
    general: list[Prompt]
    out: Path
    url: str | None = None
    device: str | None = None

    @cached_property
    def settings(self) -> Distill:
        return settings_of(self.plan)

    @property
    def training_settings(self) -> dict[str, Any]:
        """The settings that decide the trained weights, given the responses."""
        unused = {"workload", "general_workload", "general_prompts", "job", *(["new_drafter"] if self.original else ())}
        return self.settings.model_dump(exclude=unused) | {"max_tokens": self.max_tokens}

    @property
    def original(self) -> ServedModel | None:
        """The checkpoint that training starts from."""
        return None if self.settings.new_drafter else self.plan.speculator.drafter

    @property
    def proposal_length(self) -> int:
        return length_to_train(self.plan)

    @property
    def held_out_count(self) -> int:
        """The held-out prompts are the first of the workload, which the smoke test also sends first."""
        return max(FEWEST_HELD_OUT, round(self.settings.held_out * len(self.prompts)))

    @property
    def work(self) -> Path:
        """It lies beside the output, so that runs share responses and the drafter's folder holds no prompts."""
        return self.out.parent / ".distill"

    @property
    def run_folder(self) -> Path:
        return self.work / "runs" / self.out.name

    @property
    def held_out_file(self) -> Path:
        return self.run_folder / "held-out.jsonl"

    def request_for(self, prompt: Prompt) -> dict[str, Any]:
        """The request's fields. As in the smoke test, a row overrides the recipe but cannot raise max_tokens."""
        request = {"temperature": 0, **self.plan.smoke.request, **prompt.fields}
        limits = (request.pop(name, None) for name in ("max_tokens", "max_completion_tokens"))
        own_limit = min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=math.inf)
        if request["temperature"] != 0:
            request.setdefault("seed", self.settings.seed + int(prompt.id, 16))
        return {**request, "max_tokens": min(self.max_tokens, own_limit)}


def job_for(plan: Plan, out: Path | None, url: str | None = None, device: str | None = None) -> Job:
    method, prompts = method_to_train(plan), _prompts(plan)
    place = Path(os.path.realpath(out or Path("drafters", plan.name)))
    server = None if url is None else server_root(url)
    job = Job(plan, method, longest_response(plan), prompts, _general(plan, prompts), place, server, device)
    _check_size(job)
    _check_output(job)
    return job


def require_extra() -> None:
    if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
        raise UsageError(f"Distilling needs the distill extra, and Python finds no {' or '.join(missing)}.", INSTALL)


def _prompts(plan: Plan) -> list[Prompt]:
    settings = plan.recipe.distill
    return _text_only(workload_of(plan, settings.workload).prompts[: settings.max_prompts], "distill.workload")


def _general(plan: Plan, own: list[Prompt]) -> list[Prompt]:
    settings, used = plan.recipe.distill, {prompt.id for prompt in own}
    sources = [settings.general_workload] if settings.general_workload else BUILT_IN_WORKLOADS
    in_turns = (
        prompt for row in zip(*(workload_of(plan, each).prompts for each in sources), strict=False) for prompt in row
    )
    unused = [prompt for prompt in in_turns if prompt.id not in used]
    return _text_only(unused[: settings.general_prompts], "distill.general_workload")


def _text_only(prompts: list[Prompt], key: str) -> list[Prompt]:
    for prompt in prompts:
        if any(not _is_text(message.get("content")) for message in prompt.messages):
            raise SpecrecipeError(
                f"{prompt.where} holds something other than text, which distill cannot train on.",
                f"Leave rows with images, audio or video out of {key}.",
            )
    return prompts


def _is_text(content: object) -> bool:
    if isinstance(content, list):
        return all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content)
    return content is None or isinstance(content, str)


def _check_size(job: Job) -> None:
    if job.held_out_count >= len(job.prompts):
        raise SpecrecipeError(
            f"Of {len(job.prompts)} prompts, none is left to train on once {job.held_out_count} are held out.",
            "Give distill.workload more prompts (hundreds at least, for a real gain), or lower distill.held_out.",
        )


def _check_output(job: Job) -> None:
    for role, model in zip(("target", "drafter"), job.plan.models, strict=False):
        folder = Path(os.path.realpath(model.folder / model.name))
        if job.out.is_relative_to(folder):
            raise UsageError(
                f"The output {job.out} would change the {role}'s own folder.", "Name a new folder with --out."
            )
    if job.out.exists() and (not job.out.is_dir() or any(job.out.iterdir())):
        raise UsageError(f"{job.out} already exists, and is never overwritten.", "Name a new folder with --out.")
    check_outputs(input_files(job.plan), [job.held_out_file])
    if job.out == job.work or os.path.ismount(job.out):
        raise UsageError(
            f"The output cannot replace {job.out}, which is a mount point or the working folder.",
            "Name a new folder inside it with --out.",
        )

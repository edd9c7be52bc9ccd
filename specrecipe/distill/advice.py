"""What to know before a run, and what to do with its drafter."""

from pathlib import Path
from typing import Any

from specrecipe.base.methods import NGRAM
from specrecipe.distill import lookup
from specrecipe.distill.job import Job
from specrecipe.distill.outcome import Outcome
from specrecipe.plan import Plan
from specrecipe.recipe.values import rebase
from specrecipe.yaml_text import yaml_text

_FLOORS_OF_A_METHOD = ("min_accepted_length", "min_acceptance_rate")
_OTHER_DRAFTING = ("dspark_draft_topk", "draft_lm_head_quantization", "draft_sample_method", "rejection_sample_method")


def cautions(plan: Plan, ranks: int) -> list[str]:
    speculator, settings, said = plan.speculator, plan.recipe.distill, []
    if idle := -settings.batch_size % ranks:
        said.append(
            f"A batch of {settings.batch_size} responses leaves {idle} of {ranks} ranks waiting. "
            f"Set distill.batch_size to a multiple of {ranks}."
        )
    if settings.new_drafter:
        uncompared = f"The new drafter is not compared with the recipe's own {speculator.method}. Use smoke for that."
        return [*said, uncompared] if speculator.method.loads_weights else said
    if options := [name for name in _OTHER_DRAFTING if name in speculator.options]:
        said.append(f"The accepted lengths are those of vLLM's default drafting, without {', '.join(options)}.")
    if speculator.verifies_adaptively:
        said.append("A confidence head is not trained, so measure adaptive verification again with the new weights.")
    return said


def next_steps(job: Job, outcome: Outcome) -> str:
    recipe, verdict = job.plan.loaded.path, outcome.verdict()
    if outcome.loses_to_lookup:
        verdict += f"\nTo use prompt lookup, set in {recipe}:\n\n{_lookup_change(job)}\n"
    opening = f"To serve them, set in {recipe}:" if outcome.worth_serving else "To try them anyway, set:"
    lines = [f"{verdict}\nThe new weights are in {_from(Path(), job.out)}. {opening}", recipe_change(job)]
    if outcome.worth_serving:
        lines.append(
            "Then measure it on a server, and set its floors with `specrecipe smoke --write-floors`. It does better on "
            "the prompts that it was trained on, so set smoke.workload to the held-out ones, which are "
            f"in {_from(Path(), job.held_out_file)}."
        )
    return "\n\n".join(lines)


def recipe_change(job: Job) -> str:
    """The keys that described the old drafter are removed with it."""
    drafter = {"drafter": _from(job.plan.loaded.folder, job.out)}
    if job.original:
        return _text({"speculation": drafter | _removed(job, "revision", "shapes_from")})
    new = {"method": job.method.name, **drafter, "proposal_length": job.proposal_length}
    old = _removed(job, "revision", "shapes_from", "schedule", "options")
    return _text({"speculation": new | old, "distill": {"new_drafter": None}} | _without_floors(job))


def _lookup_change(job: Job) -> str:
    options = dict.fromkeys(job.plan.recipe.speculation.options) | lookup.OPTIONS
    new = {"method": NGRAM.name, "proposal_length": job.proposal_length, "options": options}
    return _text({"speculation": new | _removed(job, "drafter", "revision", "shapes_from")} | _without_floors(job))


def _without_floors(job: Job) -> dict[str, Any]:
    """They were set for another method, whose acceptance the new one may be unable to reach."""
    floors = [key for key in _FLOORS_OF_A_METHOD if getattr(job.plan.smoke.expect, key)]
    return {"smoke": {"expect": dict.fromkeys(floors)}} if floors else {}


def _removed(job: Job, *keys: str) -> dict[str, Any]:
    return {key: None for key in keys if getattr(job.plan.recipe.speculation, key)}


def _text(change: dict[str, Any]) -> str:
    return yaml_text([change]).rstrip()


def _from(start: Path, path: Path) -> str:
    """The path is relative if it is nearby, because a recipe with relative paths can be moved."""
    inside = path.is_relative_to(start.resolve().parent)
    return rebase(path.name, path.parent, start) if inside else str(path)

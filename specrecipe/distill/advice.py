"""What to do with a new drafter."""

from pathlib import Path

from specrecipe.distill.job import Job
from specrecipe.distill.outcome import Outcome
from specrecipe.recipe.values import rebase
from specrecipe.yaml_text import yaml_text


def next_steps(job: Job, outcome: Outcome) -> str:
    where = f"The new weights are in {_from(Path(), job.out)}."
    opening = f"To serve them, set in {job.plan.loaded.path}:" if outcome.better else "To try them anyway, set:"
    lines = [f"{outcome.verdict()}\n{where} {opening}", recipe_change(job)]
    if outcome.better:
        lines.append(
            "Then measure it on a server. Prompts that it was trained on flatter it; "
            f"the held-out ones, for smoke.workload, are in {_from(Path(), job.held_out_file)}."
        )
    return "\n\n".join(lines)


def recipe_change(job: Job) -> str:
    """What described the old drafter goes with it."""
    speculation = job.plan.recipe.speculation
    change: dict[str, str | None] = {"drafter": _from(job.plan.loaded.folder, job.out)}
    change |= {key: None for key in ("revision", "shapes_from") if getattr(speculation, key)}
    return yaml_text([{"speculation": change}]).rstrip()


def _from(start: Path, path: Path) -> str:
    """Relative where that is short, since a recipe with relative paths can move."""
    inside = path.is_relative_to(start.resolve().parent)
    return rebase(path.name, path.parent, start) if inside else str(path)

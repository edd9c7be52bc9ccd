import os
import sys
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import typer

from specrecipe.base.errors import FAILED, UsageError
from specrecipe.base.events import ignore
from specrecipe.cli.options import RecipeArgument, SiteOption, checked_plan
from specrecipe.cli.progress import progress_display
from specrecipe.plan import Plan
from specrecipe.yaml_text import yaml_text


def command(
    recipe: RecipeArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the drafter. Default: drafters/NAME.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="A running server of the target, which then writes the responses."),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="cpu, cuda or cuda:N. An AMD GPU is cuda too. Default: a GPU, if any."),
    ] = None,
    site: SiteOption = None,
    form: Annotated[
        Literal["job"] | None, typer.Option("--as", help="Print a Kubernetes Job that does this, and train nothing.")
    ] = None,
) -> None:
    """Adapt a drafter to your traffic, or train a new one.

    It trains DFlash, DSpark, EAGLE-3 and standalone drafters on the target's answers to your prompts. Held-out
    prompts judge the result: the exit code is 1 if the drafter got no better. An interrupted run resumes when
    the command is repeated. Training needs the distill extra.

    Examples:
      specrecipe distill qwen.yaml
      specrecipe distill qwen.yaml --url http://127.0.0.1:8000 --out /models/qwen-drafter --device cuda:1
      torchrun --standalone --nproc-per-node 8 -m specrecipe distill qwen.yaml
      specrecipe distill qwen.yaml --site prod.yaml --as job | kubectl apply -f -
    """
    if form and device:
        raise UsageError("--device does not go with --as job, which takes the recipe's GPUs.", "Leave --device out.")
    plan = checked_plan(recipe, site)
    if form:
        _print_job(plan, out, url)
    else:
        _train(plan, out, url, device)


def _print_job(plan: Plan, out: Path | None, url: str | None) -> None:
    from specrecipe.distill.cluster_job import job_notes, job_objects

    folder = PurePosixPath(out.as_posix()) if out else None
    objects = job_objects(plan, folder, url)
    sys.stdout.write(yaml_text(objects))
    for note in job_notes(plan, objects[-1], folder, url):
        typer.echo(f"note: {note}", err=True)


def _train(plan: Plan, out: Path | None, url: str | None, device: str | None) -> None:
    from specrecipe.distill.advice import next_steps
    from specrecipe.distill.job import job_for, require_extra

    job = job_for(plan, out, url, device)
    require_extra()
    # Huge pages spare a CPU the page faults of fresh gradients at each step. PyTorch reads this as it starts.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

    from specrecipe.distill.ranks import launched_rank
    from specrecipe.distill.run import distill

    if not launched_rank().leads:
        distill(job, ignore)
        return
    with progress_display() as on_event:
        outcome = distill(job, on_event)
    typer.echo(f"{outcome.table()}\n\n{next_steps(job, outcome)}")
    if not outcome.passed:
        raise typer.Exit(FAILED)

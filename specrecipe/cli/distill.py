import os
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.errors import FAILED
from specrecipe.cli.options import RecipeArgument, SiteOption, checked_plan
from specrecipe.cli.progress import progress_display


def command(
    recipe: RecipeArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the drafter. Default: drafters/NAME.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            "--url", metavar="URL", help="The root of a running server of the target, to write the responses."
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="cpu, cuda or cuda:N; ROCm is cuda too. Default: a GPU if there is one."),
    ] = None,
    site: SiteOption = None,
) -> None:
    """Adapt a standalone drafter to your traffic.

    The target answers the workload's prompts, and corrects the drafter on the drafter's own proposals. Held-out
    prompts judge the result: the exit code is 1 if the drafter got no better. An interrupted run resumes when
    the command is repeated. Needs the distill extra.

    Examples:
      specrecipe distill qwen.yaml
      specrecipe distill qwen.yaml --url http://127.0.0.1:8000 --out /models/qwen-drafter --device cuda:1
    """
    from specrecipe.distill.advice import next_steps
    from specrecipe.distill.job import job_for, require_extra

    job = job_for(checked_plan(recipe, site), out, url, device)
    require_extra()
    # Huge pages spare a CPU the page faults of fresh gradients at each step. PyTorch reads this as it starts.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

    from specrecipe.distill.run import distill

    with progress_display() as on_event:
        outcome = distill(job, on_event)
    typer.echo(f"{outcome.table()}\n\n{next_steps(job, outcome)}")
    if not outcome.better:
        raise typer.Exit(FAILED)

import sys
from typing import Annotated, Literal

import typer

from specrecipe.base.errors import FAILED
from specrecipe.cli.options import PathsArgument, SiteOption, require_recipes, wants_colour
from specrecipe.lint.engine import LintRun
from specrecipe.lint.formats import FOR_MACHINES, as_text, counted, tally
from specrecipe.lint.sight import Sight


def command(
    paths: PathsArgument,
    site: SiteOption = None,
    format_: Annotated[
        Literal["text", "github", "sarif", "json"], typer.Option("--format", help="How to print the findings.")
    ] = "text",
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    online: Annotated[
        bool, typer.Option("--online", help="Read checkpoints that are not locked from the hub. Nothing is written.")
    ] = False,
    locked: Annotated[bool, typer.Option("--locked", help="Fail on any hub checkpoint that is not locked.")] = False,
) -> None:
    """Check recipes offline, against their checkpoints and vLLM release.

    Examples:
      specrecipe lint recipes/
      specrecipe lint recipes/ --online
      specrecipe lint recipes/ --site prod.yaml --strict --format github
    """
    run = LintRun(paths, site, Sight(online=online, locked=locked)).finish()
    require_recipes(run, bases_count=True)
    findings = sorted(run.findings)
    sys.stdout.write(
        as_text(findings, wants_colour(sys.stdout)) if format_ == "text" else FOR_MACHINES[format_](findings)
    )
    sys.stdout.flush()
    bases = f" and {counted(run.bases, 'base')}" if run.bases else ""
    others = f" Passed over {counted(run.files.passed_over, 'other YAML file')}." if run.files.passed_over else ""
    typer.echo(f"Checked {counted(run.recipes, 'recipe')}{bases}: {tally(findings)}.{others}", err=True)
    if run.sight.unchecked_pairings:
        typer.echo(_blind_spot(run.sight), err=True)
    failing = ("error", "warning") if strict else ("error",)
    if any(finding.severity in failing for finding in findings):
        raise typer.Exit(FAILED)


def _blind_spot(sight: Sight) -> str:
    pairings = counted(sight.unchecked_pairings, "pairing")
    advice = "" if sight.online else " For those on the hub, pass --online or run `specrecipe lock`."
    return f"Not checked: {pairings} of a target and its drafter, since a checkpoint is unknown.{advice}"

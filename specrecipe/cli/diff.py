import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from specrecipe.base.errors import SpecrecipeError
from specrecipe.cli.options import PathsArgument, SiteOption, complain
from specrecipe.lint.finding import finding_of
from specrecipe.recipe import RecipeError


def command(
    paths: PathsArgument,
    base: Annotated[str, typer.Option(metavar="REF", help="The git commit, branch or tag to compare with.")] = "HEAD",
    site: SiteOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            help="Where that commit has the rendered output. It shows the restarts that a new specrecipe causes.",
        ),
    ] = None,
    format_: Annotated[
        Literal["text", "markdown", "json"], typer.Option("--format", help="How to print the changes.")
    ] = "text",
) -> None:
    """Show what your changes do to the servers: restarts, downtime, GPUs and floors.

    It compares the recipes in the work tree, with their bases, sites and lock, against a git commit. It writes no file.

    Examples:
      specrecipe diff recipes/ --base main
      specrecipe diff recipes/ --base main --site prod.yaml --out deploy/prod
      specrecipe diff recipes/ --base origin/main --format json
    """
    from specrecipe.report.diff.fleet import fleet_change
    from specrecipe.report.diff.forms import FORMS

    try:
        found = fleet_change(paths, site or [], base, out)
    except RecipeError as error:
        complain(map(finding_of, error.problems))
        raise SpecrecipeError("A recipe cannot be read, so nothing was compared.") from None
    sys.stdout.write(FORMS[format_](found))

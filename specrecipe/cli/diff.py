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
            help="The folder that holds the rendered output in that commit. With it, diff also shows the restarts "
            "that an upgrade of specrecipe causes.",
        ),
    ] = None,
    format_: Annotated[
        Literal["text", "markdown", "json"],
        typer.Option(
            "--format",
            help="How to print the changes: text for a terminal, markdown for a pull request, or json for programs.",
        ),
    ] = "text",
) -> None:
    """Show what your changes do to the servers: restarts, downtime, GPUs and floors.

    It compares the recipes in the work tree, with their bases, site files and lock file, against a git commit. It
    writes no file and does not lint. The exit code is 0 whatever changes, and 1 if a recipe in the work tree cannot
    be read.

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

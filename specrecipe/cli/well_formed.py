"""Load recipes without applying lint's rules, for the commands that help to fix what those rules report."""

from collections.abc import Iterable
from pathlib import Path

from specrecipe.base.errors import SpecrecipeError
from specrecipe.cli.options import complain, require_recipes
from specrecipe.lint.engine import LintRun
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.loading import Sites


def well_formed_recipes(paths: Iterable[Path], site: Sites) -> list[LoadedRecipe]:
    return well_formed_in(LintRun(paths, site))


def well_formed_in(run: LintRun) -> list[LoadedRecipe]:
    recipes = list(run.loaded_recipes())
    require_recipes(run)
    if run.unreadable:
        complain(finding for finding in run.findings if finding.severity == "error")
        raise SpecrecipeError("A recipe cannot be read, so nothing was done.")
    return recipes

"""Lint and plan a recipe for a run that does not use the file in smoke.baseline."""

from contextlib import suppress
from pathlib import Path

from specrecipe.cli.options import checked_plan, complain
from specrecipe.lint.checking import has_errors, lint_loaded
from specrecipe.plan import Plan, build_plan
from specrecipe.recipe import RecipeError, load_recipe
from specrecipe.recipe.loading import Sites


def plan_without_named_baseline(recipe: Path, site: Sites) -> Plan:
    """A stale smoke.baseline is a lint error, which must not block the run that replaces it."""
    with suppress(RecipeError):
        loaded = load_recipe(recipe, site)
        if loaded.recipe.smoke.baseline:
            loaded = loaded.changed({"smoke": {"baseline": None}})
            findings = [finding for finding in lint_loaded(loaded) if finding.severity != "note"]
            if not has_errors(findings):
                complain(findings)
                return build_plan(loaded)
    return checked_plan(recipe, site)

"""Writing what a run measured into its recipe, unless lint would refuse the result."""

from pathlib import Path

from specrecipe.base.errors import SpecrecipeError
from specrecipe.files import write_atomically
from specrecipe.lint import lint_loaded
from specrecipe.recipe import RecipeError
from specrecipe.recipe.edit import Edits, described, edited
from specrecipe.recipe.loading import Sites, load_whole
from specrecipe.recipe.reader import source_of


def update_recipe(path: Path, sites: Sites, edits: Edits) -> None:
    """An error that the recipe had before, such as a stale baseline, does not stand in the way."""
    new = edited(path, edits)
    if errors := sorted(_errors(new, path, sites) - _errors(path.read_bytes(), path, sites)):
        message = f"{path} was left as it is, because the edit would give it an error. {errors[0]}"
        raise SpecrecipeError(message, "\n".join(["Fix that and run again, or set these by hand:", *described(edits)]))
    write_atomically(path, new)


def _errors(data: bytes, path: Path, sites: Sites) -> set[str]:
    try:
        findings = lint_loaded(load_whole(source_of(data, path), sites))
    except RecipeError as error:
        return {error.message}
    return {finding.message for finding in findings if finding.severity == "error"}

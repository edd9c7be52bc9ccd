"""What a team runs today, written out as a recipe, with a note for each way in which the two differ."""

from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.author.adoption import adoption_notes
from specrecipe.author.shortening import shortened
from specrecipe.base.errors import SpecrecipeError
from specrecipe.plan import Plan, build_plan
from specrecipe.recipe.loading import load_whole
from specrecipe.recipe.sections.vllm import PER_REQUEST_STATISTICS
from specrecipe.recipe.source import RecipeError, Source
from specrecipe.recipe.writing import recipe_text
from specrecipe.sources.converted import read_as_recipe
from specrecipe.sources.manifests.nodes import plain


class Imported(NamedTuple):
    text: str
    notes: list[str]
    plan: Plan  # its keys point at the lines of the source


def import_recipe(source: Source, gpu: str | None = None, version: str | None = None) -> Imported:
    """`gpu` and `version` supply what the source lacks."""
    read, folder = read_as_recipe(source, gpu, version), source.path.parent
    try:
        read = shortened(read, folder)
        text = recipe_text(plain(read.data))
        load_whole(Source(folder / "imported.yaml", text))  # the written YAML must also be within the size limits
        plan = build_plan(read.loaded(), folder)
    except RecipeError as error:
        mistakes = "".join(f"\n  {problem.message} {problem.remedy}" for problem in error.problems)
        raise SpecrecipeError(f"This does not make a valid recipe:{mistakes}") from None
    adoption = adoption_notes(read.live, plan) if read.live else []
    return Imported(text, [*read.notes, *_additions(plan, read.flags), *adoption], plan)


def _additions(plan: Plan, given: set[str]) -> Iterator[str]:
    rendered = {flag[0].removeprefix("--") for flag in plan.flags}
    if "served-model-name" not in given:
        yield "Render adds --served-model-name, with the name that vLLM would choose."
    if PER_REQUEST_STATISTICS in rendered - given:
        yield f"Render adds --{PER_REQUEST_STATISTICS} summary, which the smoke test reads."
    if any(not folder.startswith("/") for folder in plan.folders):
        yield "A relative path starts from the recipe's folder, so save the recipe in the folder where the command ran."

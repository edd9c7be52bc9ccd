"""The parameters that several commands share, and the lint check that runs before them."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, TextIO

import typer

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.lint.checking import has_errors
from specrecipe.lint.engine import LintRun
from specrecipe.lint.finding import Finding
from specrecipe.lint.formats import as_text, counted, tally
from specrecipe.plan import Plan, build_plan
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.loading import Sites
from specrecipe.recipe.sections.hardware import gpu_name
from specrecipe.recipe.sections.vllm import release_name
from specrecipe.recipe.values import Invalid

_IGNORED_SETTINGS = ("speculation-off", "site-override")

RecipeArgument = Annotated[Path, typer.Argument(metavar="RECIPE", help="The recipe file.", exists=True, dir_okay=False)]
PathsArgument = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Recipe files, or folders to search for recipes.")
]
SiteOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="A site file: a partial recipe that is merged over each recipe. Repeat the option to merge several "
        "files in order.",
        exists=True,
        dir_okay=False,
    ),
]
WriteToOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Write the new values under recipes.NAME in this site file, and leave the recipe unchanged. No "
        "other option is needed to turn writing on.",
        dir_okay=False,
    ),
]
GpuOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The GPU model, such as MI300X, for a manifest or script that does not name one."
    ),
]
VersionOption = Annotated[
    str | None,
    typer.Option(
        metavar="VERSION",
        help="The vLLM release, for a manifest or script whose image tag does not name one. The default is the "
        "latest release that lint has facts for.",
    ),
]
AllOption = Annotated[
    bool,
    typer.Option(
        "--all",
        help="In folders, read manifests and shell or Slurm scripts as well as recipes. A file that you name is "
        "always read.",
    ),
]


def gpu_and_version(gpu: str | None, version: str | None) -> tuple[str | None, str | None]:
    return (
        gpu and parsed_option("--gpu", gpu, gpu_name),
        version and parsed_option("--vllm-version", version, release_name),
    )


def parsed_option(flag: str, value: str, parse: Callable[[str], str]) -> str:
    """Parse a flag's value in the same way as the matching recipe key."""
    try:
        return parse(value)
    except Invalid as error:
        raise UsageError(f"{flag} {error.message}.", error.remedy) from None


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def complain(findings: Iterable[Finding]) -> None:
    sys.stderr.write(as_text(sorted(findings), wants_colour(sys.stderr)))


def require_recipes(run: LintRun, *, bases_count: bool = False) -> None:
    if run.recipes or run.deployment_files or (bases_count and run.bases):
        return
    where = ", ".join(map(str, run.files.paths))
    if run.bases:
        raise UsageError(f"{where}: a base is not a whole recipe.", "Name a recipe that extends it.")
    if run.in_place and (run.in_place.in_folders or not any(path.is_dir() for path in run.files.paths)):
        remedy = "Name a recipe, or a file that starts `vllm serve`. A chart's templates go through `helm template`."
        raise UsageError(f"There is no recipe and no vLLM server in {where}.".replace(" -.", " the input."), remedy)
    if run.in_place and run.files.deployments_passed_over:
        raise UsageError(f"There is no recipe in {where}.", "Pass --all for the manifests and scripts there.")
    others = f", only {counted(run.files.passed_over, 'other YAML file')}" if run.files.passed_over else ""
    raise UsageError(f"There is no recipe in {where}{others}.", "A recipe is a YAML file that starts with 'recipe: 1'.")


def hidden_models(run: LintRun) -> str:
    return f"{counted(run.sight.hidden_models, 'server')} whose target or drafter cannot be determined"


def checked_recipes(paths: Iterable[Path], site: Sites) -> list[LoadedRecipe]:
    """Lint's errors stop the command and its warnings are shown. Notes are shown only if a setting is ignored."""
    run = LintRun(paths, site)
    recipes = list(run.loaded_recipes())
    require_recipes(run)
    shown = [finding for finding in run.findings if finding.severity != "note" or finding.rule in _IGNORED_SETTINGS]
    complain(shown)
    if has_errors(shown):
        raise SpecrecipeError(f"Lint found {tally(shown)}, so nothing was written or started.")
    return recipes


def checked_plan(path: Path, site: Sites) -> Plan:
    return build_plan(checked_recipes([path], site)[0])

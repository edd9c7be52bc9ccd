"""Linting every file under the given paths."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from specrecipe.base.errors import SpecrecipeError
from specrecipe.lint.checking import has_errors, lint_loaded
from specrecipe.lint.finding import Finding, display_path, finding_of
from specrecipe.lint.fleet import Fleet
from specrecipe.lint.sight import Sight
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.discovery import RecipeFiles, is_recipe
from specrecipe.recipe.loading import PathName, Sites, load_source, site_layers, site_paths
from specrecipe.recipe.sections.hardware import gpu_name
from specrecipe.recipe.sections.vllm import release_name
from specrecipe.recipe.source import Source


def lint_paths(
    *paths: PathName, site: Sites = None, gpu: str | None = None, vllm_version: str | None = None
) -> list[Finding]:
    """Every finding in some recipes, folders of recipes or deployment files, in the order of their positions.

    `gpu` and `vllm_version` supply what a deployment file lacks.
    """
    in_place = InPlace(gpu and gpu_name(gpu), vllm_version and release_name(vllm_version))
    return sorted(LintRun(map(Path, paths), site, in_place=in_place).finish().findings)


class InPlace(NamedTuple):
    """How to lint files that are not recipes, such as manifests and scripts."""

    gpu: str | None = None
    version: str | None = None
    in_folders: bool = False


class LintRun:
    """Lints files one at a time, and keeps only their findings.

    The findings are a set, so that one in a base that several recipes share counts once.
    """

    def __init__(
        self, paths: Iterable[Path], sites: Sites = None, sight: Sight | None = None, in_place: InPlace | None = None
    ) -> None:
        self.sight, self.in_place = sight or Sight(), in_place
        self.files = RecipeFiles(paths, site_paths(sites), with_deployments=bool(in_place and in_place.in_folders))
        self.findings: set[Finding] = set()
        self.recipes = 0
        self.bases = 0
        self.servers = 0  # in files that are not recipes
        self.deployment_files = 0
        self.unreadable = 0
        self._fleet = Fleet(self.files)

    def loaded_recipes(self) -> Iterator[LoadedRecipe]:
        """Lint each file in turn, and yield the recipes that could be loaded."""
        for source in self.files:
            if isinstance(source, Source) and self._is_foreign(source):
                yield from self._lint_in_place(source)
                continue
            try:
                loaded = self._load(source)
            except RecipeError as error:
                self.recipes += 1
                self.unreadable += 1
                self.findings.update(map(finding_of, error.problems))
                continue
            if loaded is None:
                self.bases += 1
                continue
            self.recipes += 1
            self.findings.update(lint_loaded(loaded, self.sight), self._fleet.add(loaded))
            yield loaded
        self.findings.update(self._fleet.findings(is_whole=not self.unreadable))

    def finish(self) -> "LintRun":
        for _ in self.loaded_recipes():
            pass
        return self

    def _is_foreign(self, source: Source) -> bool:
        if is_recipe(source):
            return False
        from specrecipe.sources.forms import is_foreign  # a run of recipes alone never loads the other readers

        return is_foreign(source) or not self.files.is_named(source.path)

    def _lint_in_place(self, source: Source) -> list[LoadedRecipe]:
        from specrecipe.lint.in_place import lint_in_place

        if self.in_place is None:
            remedy = "Use `specrecipe lint` to check it as it is, or `specrecipe import` to turn it into a recipe."
            raise SpecrecipeError(f"{display_path(source.path)} is not a recipe.", remedy)
        linted = lint_in_place(source, self.sight, self.in_place.gpu, self.in_place.version)
        self.findings.update(linted.findings)
        self.servers += linted.servers
        self.deployment_files += bool(linted.servers or linted.findings)
        self.unreadable += not linted.servers and has_errors(linted.findings)
        self.files.passed_over += not (linted.servers or linted.findings)
        return linted.recipes

    def _load(self, source: Source | RecipeError) -> LoadedRecipe | None:
        if isinstance(source, RecipeError):
            raise source
        return load_source(source, site_layers(self.files.sites))

"""Running every rule over one recipe, or over all those that some paths name."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.lint.finding import Finding, display_path, finding_of
from specrecipe.lint.rule import Fault, all_rules
from specrecipe.lint.sight import Sight
from specrecipe.lint.subject import Subject
from specrecipe.lint.suppression import Suppression, suppressions_in
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.discovery import RecipeFiles
from specrecipe.recipe.loading import PathName, Sites, load_source, site_layers, site_paths
from specrecipe.recipe.source import Problem, Source


def lint_paths(*paths: PathName, site: Sites = None) -> list[Finding]:
    """Every finding in some recipes, or folders of them, in the order of their positions."""
    return sorted(LintRun(map(Path, paths), site).finish().findings)


def lint_loaded(loaded: LoadedRecipe, sight: Sight | None = None) -> list[Finding]:
    """What every rule says about one recipe, less what its comments suppress."""
    comments = [comment for layer in loaded.layers for comment in suppressions_in(layer)]
    problems = [*loaded.remarks, *(comment for comment in comments if isinstance(comment, Problem))]
    secret_lines, sight = set(), sight or Sight()
    try:
        subject = Subject(sight.plan_of(loaded))
    except NoVerdictError:
        raise
    except SpecrecipeError as error:
        problems.append(Problem(loaded.start, error.message, error.remedy, "unreadable-file"))
    else:
        for fault, problem in _apply_rules(subject, sight):
            if fault.hide_source:  # from every finding on that line
                secret_lines.update(_lines_of(problem))
            if not any(isinstance(one, Suppression) and one.covers(problem.rule, fault.route) for one in comments):
                problems.append(problem)
    return sorted({finding_of(problem, hide_source=_lines_of(problem)[0] in secret_lines) for problem in problems})


def _lines_of(problem: Problem) -> list[tuple[Source, int]]:
    source, start, end = problem.location
    return [(source, line) for line in range(source.position(start)[0], source.position(end)[0] + 1)]


def _apply_rules(subject: Subject, sight: Sight) -> Iterator[tuple[Fault, Problem]]:
    for name, fault in sight.faults(subject.loaded):
        place = subject.loaded.locate(fault.route)
        yield fault, Problem(place, fault.message, fault.remedy, name, fault.severity or "error")
    for rule in all_rules().values():
        for fault in rule.check(subject) if rule.check else ():
            severity = fault.severity or rule.severity
            if severity == "error" and rule.by_release and not subject.plan.runtime.is_certain:
                severity = "warning"
            yield fault, Problem(subject.loaded.locate(fault.route), fault.message, fault.remedy, rule.name, severity)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


class LintRun:
    """Lints files one at a time, and keeps only their findings. A set, so that one in a shared base counts once."""

    def __init__(self, paths: Iterable[Path], sites: Sites = None, sight: Sight | None = None) -> None:
        self.sight = sight or Sight()
        self.files = RecipeFiles(paths, site_paths(sites))
        self.findings: set[Finding] = set()
        self.recipes = 0
        self.bases = 0
        self._file_by_name: dict[str, Path] = {}

    def loaded_recipes(self) -> Iterator[LoadedRecipe]:
        """Lints each file as it goes, and yields the recipes whose form is sound."""
        for source in self.files:
            try:
                loaded = self._load(source)
            except RecipeError as error:
                self.recipes += 1
                self.findings.update(map(finding_of, error.problems))
                continue
            if loaded is None:
                self.bases += 1
                continue
            self.recipes += 1
            self.findings.update(lint_loaded(loaded, self.sight), self._collisions(loaded))
            yield loaded

    def finish(self) -> "LintRun":
        for _ in self.loaded_recipes():
            pass
        return self

    def _load(self, source: Source | RecipeError) -> LoadedRecipe | None:
        if isinstance(source, RecipeError):
            raise source
        return load_source(source, site_layers(self.files.sites))

    def _collisions(self, loaded: LoadedRecipe) -> Iterator[Finding]:
        name = loaded.recipe.name
        first = self._file_by_name.setdefault(name, loaded.path)
        if first != loaded.path:
            message = f"{display_path(first)} is named {name} too, so one would replace the other."
            remedy = "Give one of them another 'name:'. Recipes for different clusters can be linted apart."
            yield finding_of(Problem(loaded.locate(("name",)), message, remedy, "name-collision"))

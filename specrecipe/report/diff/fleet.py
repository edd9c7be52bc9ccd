"""Compare every recipe under some paths with its version at a commit."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.lint.finding import display_path
from specrecipe.plan import build_plan
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.discovery import RecipeFiles, is_recipe
from specrecipe.recipe.loading import default_name, load_source, site_layers
from specrecipe.recipe.source import Problem, Source
from specrecipe.report.diff import change
from specrecipe.report.diff.change import RecipeChange
from specrecipe.report.diff.commit import Commit
from specrecipe.report.diff.earlier import committed_revisions, earlier_recipes, earlier_site
from specrecipe.report.diff.side import Side


class FleetChange(NamedTuple):
    base: str  # as the user named it
    commit: str
    recipes: list[RecipeChange]
    unchanged: int
    notes: list[str]


def fleet_change(paths: list[Path], sites: list[Path], base: str, out: Path | None = None) -> FleetChange:
    """Raises RecipeError if a recipe in the work tree cannot be read. An unreadable one in the commit is a warning."""
    now = _work_tree([path for path in paths if os.path.lexists(path)], sites)
    with TemporaryDirectory(prefix="specrecipe-") as scratch:
        commit = Commit(base, paths[0], Path(scratch))
        for path in paths:
            if commit.is_foreign(commit.copy_of(path)):
                raise UsageError(f"{path} is not in the repository {commit.root}.", "Run diff for each repository.")
        old_paths, old_sites = earlier_recipes(commit, paths), {site: earlier_site(commit, site) for site in sites}
        for path in paths:
            if not os.path.lexists(path) and commit.copy_of(path) not in old_paths:
                raise UsageError(f"{path} does not exist, and did not in {base}.", "Name a recipe, or a folder.")
        then = list(_sides(old_paths, list(filter(None, old_sites.values()))))
        if not (now or then):
            where = ", ".join(map(str, paths))
            raise UsageError(f"There is no recipe in {where}, and was none in {base}.", "Name recipes or their folder.")
        revisions = committed_revisions(commit, out, now) if out else {}
        changes = sorted(_changes(commit, then, now, revisions), key=lambda each: each.name)
    notes = [
        f"{site} is not in {base}, so the recipes are compared with what they were without it."
        for site, copy in old_sites.items()
        if copy is None
    ]
    if out and then and not revisions:
        notes.append(f"{base} has no rendered output of these recipes in {out}.")
    return FleetChange(base, commit.id, changes, len(now.keys() - {each.name for each in changes}), notes)


def _sides(paths: list[Path], sites: list[Path]) -> Iterator[tuple[Path, Side | RecipeError]]:
    files = RecipeFiles(paths, sites)
    for source in files:
        try:
            if isinstance(source, RecipeError):
                raise source
            if (files.is_named(source.path) or is_recipe(source)) and (
                loaded := load_source(source, site_layers(sites))
            ):
                yield source.path, _side_of(loaded)
        except RecipeError as error:
            yield source.path if isinstance(source, Source) else error.problems[0].location.file, error


def _side_of(loaded: LoadedRecipe) -> Side:
    try:
        return Side(build_plan(loaded, loaded.folder))
    except SpecrecipeError as error:
        raise RecipeError(Problem(loaded.start, error.message, error.remedy, "unreadable-file")) from None


def _work_tree(paths: list[Path], sites: list[Path]) -> dict[str, Side]:
    sides: dict[str, Side] = {}
    problems: list[Problem] = []
    for path, side in _sides(paths, sites):
        if isinstance(side, RecipeError):
            problems += side.problems
        elif (first := sides.setdefault(side.plan.name, side)) is not side:
            message = (
                f"{display_path(first.plan.loaded.path)} and {display_path(path)} are both named {side.plan.name}."
            )
            raise SpecrecipeError(message, "Give one of them another 'name:', or run diff on each separately.")
    if problems:
        raise RecipeError(*dict.fromkeys(problems))
    return sides


def _changes(
    commit: Commit, then: list[tuple[Path, Side | RecipeError]], now: dict[str, Side], revisions: dict[str, str]
) -> Iterator[RecipeChange]:
    name_by_copy = {commit.copy_of(side.plan.loaded.path): name for name, side in now.items()}
    unmatched = dict(now)
    for copy, old in then:
        name = old.plan.name if isinstance(old, Side) else name_by_copy.get(copy) or default_name(copy)
        path, new = commit.original_of(copy), unmatched.pop(name, None)
        if new is None:
            # A broken file that is still there, and is no recipe now, was a base or a site file.
            if name not in now and (isinstance(old, Side) or not path.exists()):
                yield change.removed(name, display_path(path), old if isinstance(old, Side) else None)
        elif isinstance(old, RecipeError):
            yield change.repaired(new, commit.in_own_words(old.message.partition("\n")[0]))
        elif found := change.changed(old, new, revisions.get(name)):
            yield found
    yield from map(change.added, unmatched.values())

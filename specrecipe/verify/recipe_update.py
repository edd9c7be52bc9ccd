"""Writing what a run measured into its recipe or a site file, unless lint would refuse the result."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.base.text import encoding_of
from specrecipe.files import check_outputs, write_atomically
from specrecipe.lint import lint_loaded
from specrecipe.plan import Plan
from specrecipe.plan.inputs import baseline_files, input_files
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.edit import Edits, described, edited, edited_entry
from specrecipe.recipe.layers import NOT_IN_AN_ENTRY, layers_of
from specrecipe.recipe.loading import Sites, load_whole, site_paths
from specrecipe.recipe.reader import read_source, source_of
from specrecipe.recipe.source import dotted, value_at

_NEW_SITE = b"recipe: 1\nbase: true\n"
_NAME_A_SITE = "Name the site file of your cluster, or a new file."
_PUBLISHED_FLOOR = ("smoke", "expect", "min_accepted_length")
# The comment with which `init` and the catalogue's recipes explain that floor.
_PUBLISHED_COMMENT = re.compile(
    r"(min_accepted_length:[^#\r\n]*?)[ \t]+# \d+% under the lowest published, [\d.]+[ \t]*(?![^\r\n])"
)


@dataclass(frozen=True)
class Destination:
    """`site_file` is one of `sites`, and may not exist yet. Without it, the recipe's own file is changed."""

    recipe: Path
    sites: list[Path]
    site_file: Path | None = None

    @property
    def path(self) -> Path:
        return self.site_file or self.recipe

    @property
    def sites_to_measure(self) -> list[Path]:
        return [site for site in self.sites if site != self.site_file or not _is_new(site)]

    def check(self, plan: Plan, others: Iterable[Path | None]) -> None:
        """Refuse now what could not be written after the run. `others` are the run's further inputs and outputs."""
        inputs = [*input_files(plan), *baseline_files(plan)]
        inputs = [path for path in inputs if path != self.path] + [self.recipe] * bool(self.site_file)
        check_outputs([*inputs, *(site for site in self.sites if site != self.site_file), *others], [self.path])

    def load(self, data: bytes | None = None) -> LoadedRecipe:
        """The recipe as it would be with `data` in the destination's file."""
        source = source_of(data or self._data(), self.path)
        return load_whole(read_source(self.recipe) if self.site_file else source, self.sites, source)

    def write(self, edits: Edits) -> list[str]:
        """Returns warnings. An error that the recipe already had, such as a stale baseline, does not stop the write."""
        old = self._data()
        new = edited_entry(self.path, old, self.load(), edits) if self.site_file else edited(self.path, edits)
        if _PUBLISHED_FLOOR in edits and not self.site_file:
            new = _without_published_comment(new)
        if errors := sorted(self._errors(new) - self._errors(old)):
            message = f"{self.path} was left as it is, because the edit would give it an error. {errors[0]}"
            remedy = "\n".join(["Fix that and run again, or set these by hand:", *described(edits)])
            raise SpecrecipeError(message, remedy)
        write_atomically(self.path, new)
        return self._cautions(edits, was_new=old == _NEW_SITE)

    def _data(self) -> bytes:
        return _NEW_SITE if self.site_file and _is_new(self.site_file) else self.path.read_bytes()

    def _errors(self, data: bytes) -> set[str]:
        try:
            findings = lint_loaded(self.load(data))
        except RecipeError as error:
            return {error.message}
        return {finding.message for finding in findings if finding.severity == "error"}

    def _cautions(self, edits: Edits, was_new: bool) -> list[str]:
        parts = self.load().parts
        last = max(index for index, part in enumerate(parts) if part.start.file == self.path)
        cautions = [
            f"The site file {part.start.file} sets {dotted(route)} too, and so overrides the new value."
            for part in parts[last + 1 :]
            for route in edits
            if value_at(part.tree, route) is not None
        ]
        if was_new:
            cautions.append(f"{self.path} is new. Pass it with --site from now on.")
        if self.sites and not self.site_file:
            cautions.append(
                "These values hold for every site. To limit them to one site, use --write-to with its site file."
            )
        return cautions


def destination_of(recipe: Path, sites: Sites, site_file: Path | None = None) -> Destination:
    """The file that is written to counts as a site file, so that the run is judged by the floors that it replaces."""
    paths = site_paths(sites)
    if site_file is None:
        return Destination(recipe, paths)
    if site_file.resolve() in {layer.start.file.resolve() for layer in layers_of(read_source(recipe))}:
        raise UsageError("--write-to takes a site file, and this is the recipe or one of its bases.", _NAME_A_SITE)
    if given := [path for path in paths if path.resolve() == site_file.resolve()]:
        return Destination(recipe, paths, given[-1])
    layers = [] if _is_new(site_file) else layers_of(read_source(site_file))
    if any(value_at(layer.tree, ("target", "model")) for layer in layers):
        raise UsageError(
            f"--write-to takes a site file, and {site_file} names a model, as a recipe does.", _NAME_A_SITE
        )
    if paths and any(key not in NOT_IN_AN_ENTRY for layer in layers for key in layer.tree):
        message = f"{site_file} has settings of its own, and this run would measure without them."
        raise UsageError(message, f"Add --site {site_file}, or write to one of the site files that you gave.")
    return Destination(recipe, [*paths, site_file], site_file)


def _without_published_comment(data: bytes) -> bytes:
    """The comment is untrue of a measured floor. Every other byte stays, including a byte-order mark."""
    codec = encoding_of(data).removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        codec += "-le" if data.startswith(b"\xff\xfe") else "-be"
    return _PUBLISHED_COMMENT.sub(r"\1", data.decode(codec)).encode(codec)


def _is_new(path: Path) -> bool:
    return not path.exists() or not read_source(path).text.strip()

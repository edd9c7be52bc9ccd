"""Problems that show only when several recipes and their site files are checked together."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from specrecipe.lint.finding import Finding, display_path, finding_of
from specrecipe.lint.formats import some_of
from specrecipe.lint.suppression import is_suppressed, suppressions_for, suppressions_in
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.discovery import RecipeFiles
from specrecipe.recipe.layers import ENTRIES, own_layer
from specrecipe.recipe.loading import name_of, site_layers
from specrecipe.recipe.overrides import Override, overrides_in
from specrecipe.recipe.source import Problem, Source, dotted
from specrecipe.recipe.values import closest

_COLLISION, _UNKNOWN, _OVERRIDE = "name-collision", "unknown-recipe", "site-override"


class Fleet:
    def __init__(self, files: RecipeFiles) -> None:
        self._files = files
        self._file_by_name: dict[str, Path] = {}
        self._file_by_service: dict[tuple[str | None, str], Path] = {}
        self._overridden: dict[tuple[Path, int], dict[str, Override]] = defaultdict(dict)

    def add(self, loaded: LoadedRecipe) -> list[Finding]:
        name = loaded.recipe.name
        for override in overrides_in(loaded) if self._files.sites else ():
            if not is_suppressed(_OVERRIDE, override.route, suppressions_for(loaded)):
                self._overridden[override.place.file, override.place.start][name] = override
        if (first := self._file_by_name.setdefault(name, loaded.path)) == loaded.path:
            return self._shared_service(loaded)
        message = f"{display_path(first)} is named {name} too, so one would replace the other."
        remedy = "Give one of them another 'name:'. If they are for different clusters, lint them separately."
        return [finding_of(Problem(loaded.locate(("name",)), message, remedy, _COLLISION))]

    def _shared_service(self, loaded: LoadedRecipe) -> list[Finding]:
        site = loaded.recipe.kubernetes
        service = site.service.name or loaded.recipe.name
        if (first := self._file_by_service.setdefault((site.namespace, service), loaded.path)) == loaded.path:
            return []
        message = f"The Service of {display_path(first)} is named {service} too, so one would replace the other."
        place = loaded.locate(("kubernetes", "service", "name") if site.service.name else ("name",))
        return [finding_of(Problem(place, message, "Give one of them another kubernetes.service.name.", _COLLISION))]

    def findings(self, *, is_whole: bool) -> Iterator[Finding]:
        """`is_whole` says that every recipe could be read. If not, a site entry may name an unreadable recipe."""
        yield from map(_overriding, self._overridden.values())
        if is_whole and self._file_by_name:
            yield from self._unknown_entries()

    def _unknown_entries(self) -> Iterator[Finding]:
        layers, known = site_layers(self._files.sites), set(self._file_by_name)
        unknown = {name for layer in layers for name in layer.entries} - known
        others = self._other_names()
        while unknown - known and (name := next(others, None)):
            known.add(name)
        for layer in layers:
            for name in (name for name in layer.entries if name not in known):
                if not is_suppressed(_UNKNOWN, (ENTRIES, name), suppressions_in(layer)):
                    match = closest(name, known)
                    remedy = f"Did you mean {match}?" if match else "Correct the name, or remove the entry."
                    message = f"No recipe is named {name}, so these values are not used."
                    yield finding_of(Problem(layer.entries[name].start, message, remedy, _UNKNOWN, "warning"))

    def _other_names(self) -> Iterator[str]:
        """The names of nearby recipes, since a site file may have entries for recipes that this run was not given."""
        folders = list(dict.fromkeys(path.parent.resolve() for path in self._file_by_name.values()))
        repositories = [above for above in folders[0].parents if (above / ".git").exists()]
        for source in RecipeFiles([*folders, *repositories[:1]], self._files.sites):
            with suppress(RecipeError):
                if isinstance(source, Source) and "base" not in (own := own_layer(source)).tree:
                    yield name_of(own)


def _overriding(by_recipe: dict[str, Override]) -> Finding:
    name, first = next(iter(by_recipe.items()))
    key, setter = dotted(first.route), first.replaced
    if len(by_recipe) == 1:
        message = f"This overrides the {key} of {name}, which is set in {display_path(setter.file)}:{setter.line}."
    else:
        message = f"This overrides the {key} that {some_of(list(by_recipe))} set themselves."
    remedy = f"Remove one of the two, or state the value that you want in this file under {ENTRIES}.{name}."
    if first.undoes_off:
        message = f"{name} turns speculation off in {display_path(setter.file)}, and this turns it on again."
        remedy = "To turn it off on this site too, remove this line or set it to none."
    return finding_of(
        Problem(first.place, message, remedy, _OVERRIDE, "warning" if first.undoes_off else "note"),
        hide_source=first.is_secret,
    )

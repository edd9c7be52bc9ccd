"""The top output folder: one Kustomization for all recipes, and the leftover output of removed recipes."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from specrecipe.base.errors import SpecrecipeError
from specrecipe.recipe.discovery import unread_recipes
from specrecipe.recipe.loading import default_name
from specrecipe.recipe.sections.kubernetes_names import INSTANCE_LABEL, MANAGED_BY_LABEL
from specrecipe.render.folder import Changes
from specrecipe.render.kubernetes.kustomization import FILE_NAME, listing
from specrecipe.render.orphans import kubectl_in, objects_in
from specrecipe.render.signature import contents_of, refuse_foreign, signed
from specrecipe.yaml_text import yaml_text

_KUSTOMIZATIONS = (FILE_NAME, "kustomization.yaml", "kustomization.yml")  # kustomize refuses a folder with two


class Leftover(NamedTuple):
    """The folder of a recipe that this run does not have."""

    folder: Path
    own: dict[Path, str]
    others: list[Path]

    def remove(self) -> None:
        Changes({}, list(self.own)).apply()
        if not self.others:
            self.folder.rmdir()

    @property
    def delete_command(self) -> str:
        """The command that deletes its objects from the cluster. It selects by label, to find old smoke Jobs too."""
        objects = objects_in(self.own)
        kinds = ",".join(sorted({one.kind for one in objects}))
        kubectl = kubectl_in(next((one.namespace for one in objects), None))
        return f"{kubectl} delete {kinds} -l {MANAGED_BY_LABEL}=specrecipe,{INSTANCE_LABEL}={self.folder.name}"


def refuse_doubtful(gone: list[Leftover], folders: list[Path]) -> None:
    names = {each.folder.name for each in gone}
    for path in (path for path in unread_recipes(folders) if default_name(path) in names) if names else ():
        message = f"{path} is empty or is in a symlinked folder, so it was not read. Nothing was written or removed."
        raise SpecrecipeError(message, "Restore it or name its folder too. To remove its output, delete the file.")


def leftovers_in(out: Path, names: Collection[str]) -> list[Leftover]:
    """Find the output of other recipes. A folder that the user copied is skipped, since its labels name another."""
    found = []
    for folder in contents_of(out):
        if folder.name not in names and folder.is_dir() and not folder.is_symlink():
            contents = contents_of(folder)
            own = {path: text for path, text in contents.items() if text is not None}
            label = re.compile(rf'^    {re.escape(INSTANCE_LABEL)}: "?{re.escape(folder.name)}"?$', re.MULTILINE)
            if any(map(label.search, own.values())):
                found.append(Leftover(folder, own, [path for path in contents if path not in own]))
    return found


def has_kustomization(out: Path) -> bool:
    return contents_of(out).get(out / FILE_NAME) is not None


def kustomization_changes(out: Path, names: Iterable[str]) -> Changes:
    present, path = contents_of(out), out / FILE_NAME
    refuse_foreign([each for each, text in present.items() if each.name in _KUSTOMIZATIONS and text is None])
    text = signed(FILE_NAME, yaml_text([listing(sorted(names))]))
    return Changes({} if present.get(path) == text else {path: text}, [])

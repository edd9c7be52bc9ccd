"""The folder above the recipes' own: one Kustomization over them all, and what is left of recipes that are gone."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from specrecipe.recipe.sections.kubernetes_names import INSTANCE_LABEL, MANAGED_BY_LABEL
from specrecipe.render.folder import Changes
from specrecipe.render.kubernetes.kustomization import FILE_NAME, listing
from specrecipe.render.signature import contents_of, refuse_foreign, signed
from specrecipe.yaml_text import yaml_text

_KUSTOMIZATIONS = (FILE_NAME, "kustomization.yaml", "kustomization.yml")  # kustomize refuses a folder with two
_KIND = re.compile(r"^kind: (?!Kustomization)(\w+)$", re.MULTILINE)
_NAMESPACE = re.compile(r'^  namespace: "?([\w-]+)', re.MULTILINE)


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
        """For its objects in the cluster, which outlive their files."""
        text = "".join(text for path, text in self.own.items() if path.suffix == ".yaml")
        kinds = ",".join(sorted({kind.lower() for kind in _KIND.findall(text)}))
        namespace = f" -n {match[1]}" if (match := _NAMESPACE.search(text)) else ""
        return f"kubectl{namespace} delete {kinds} -l {MANAGED_BY_LABEL}=specrecipe,{INSTANCE_LABEL}={self.folder.name}"


def leftovers_in(out: Path, names: Collection[str]) -> list[Leftover]:
    """A folder that the user copied from one of ours is theirs: its objects are not named after it."""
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

"""A recipe's output folder: what belongs in it, how it differs from what is there, and bringing it up to date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from specrecipe.base.errors import SpecrecipeError
from specrecipe.files import is_executable, write_atomically
from specrecipe.plan import Plan
from specrecipe.render.kubernetes import manifests
from specrecipe.render.kubernetes.kustomization import NAMES_FILE, name_references
from specrecipe.render.kubernetes.probe_container import CODE_FILE
from specrecipe.render.orphans import delete_commands
from specrecipe.render.shell import serve_script
from specrecipe.render.signature import contents_of, is_script, refuse_foreign, signed
from specrecipe.templating import render_template
from specrecipe.yaml_text import yaml_text

_ATTRIBUTES = ".gitattributes"
_CODE_HEADER = "# @generated: the source of the gate and the smoke test. It changes only with specrecipe's release.\n"


@dataclass(frozen=True)
class Changes:
    writes: dict[Path, str]
    removals: list[Path]
    delete_commands: Sequence[str] = ()  # for the server's objects that are no longer rendered

    @property
    def paths(self) -> list[Path]:
        return sorted([*self.writes, *self.removals])

    def apply(self) -> None:
        for path, text in self.writes.items():
            write_atomically(path, text, executable=is_script(text))
        for path in self.removals:
            path.unlink()


def manifests_text(plan: Plan) -> str:
    return yaml_text(one for name, objects in manifests(plan).items() if name != "Kustomization" for one in objects)


def rendered_files(plan: Plan, folder: Path) -> dict[str, str]:
    files = {name: yaml_text(objects) for name, objects in manifests(plan).items()}
    files[NAMES_FILE] = yaml_text([name_references()])
    files["serve.sh"] = serve_script(plan, folder)
    if plan.kubernetes.smoke_job:
        sources = list(filter(_is_of_the_test, files))
        files["test_smoke.py"] = render_template("test_smoke.py.j2", name=plan.name, manifests=sources)
    if CODE_FILE in files:
        files[CODE_FILE] = _CODE_HEADER + files[CODE_FILE]
        files[_ATTRIBUTES] = f"{CODE_FILE} linguist-generated gitlab-generated\n"
    return {name: signed(name, text) for name, text in files.items()}


def changes_for(plan: Plan, out: Path) -> Changes:
    """Raises if writing would replace a file that render did not write, or would go outside the folder."""
    folder = out / plan.name
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        raise SpecrecipeError(f"{folder} is a link or a file, not a folder.", "Move it away, or choose another --out.")
    wanted = {folder / name: text for name, text in rendered_files(plan, folder).items()}
    present = contents_of(folder)
    if present.get(folder / _ATTRIBUTES, "") is None:  # the user wrote this one, so leave it alone
        wanted.pop(folder / _ATTRIBUTES, None)
    refuse_foreign([path for path in wanted if present.get(path, "") is None])
    return Changes(
        writes={path: text for path, text in wanted.items() if present.get(path) != text or _lost_its_mode(path, text)},
        removals=[path for path, text in present.items() if text is not None and path not in wanted],
        delete_commands=delete_commands(_of_the_server(present), _of_the_server(wanted)),
    )


def _of_the_server(files: Mapping[Path, str | None]) -> dict[Path, str]:
    return {path: text for path, text in files.items() if text and not _is_of_the_test(path.name)}


def _is_of_the_test(name: str) -> bool:
    return name.startswith("smoke-") or name == CODE_FILE


def _lost_its_mode(path: Path, text: str) -> bool:
    return is_script(text) and not is_executable(path)

"""Files as a git commit has them, in a scratch folder. The work tree and its index are only read."""

import os
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from specrecipe.base.errors import NoVerdictError, UsageError

_LINK, _SUBMODULE = "120000", "160000"
_FETCH = "Name a branch, tag or commit. A shallow clone, as CI makes, must fetch it first."


class Commit:
    """The scratch folder mirrors the whole file system, so that a relative path may lead out of the repository."""

    def __init__(self, name: str, inside: Path, scratch: Path) -> None:
        self.name, self._scratch = name, Path(os.path.realpath(scratch))
        self._mirror = self._scratch / "files"
        self.root = next(folder for folder in (inside.resolve(), *inside.resolve().parents) if folder.is_dir())
        remedy = "diff compares recipes with a git commit, so they must be in a git repository."
        self.root = Path(self._git("rev-parse", "--show-toplevel", remedy=remedy).removesuffix("\n"))
        wanted = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        self.id = self._git("rev-parse", *wanted, failure=f"git knows no commit {name}.", remedy=_FETCH).strip()
        rows = (row.split("\t", 1) for row in self._git("ls-tree", "-r", "-z", self.id).split("\0") if row)
        self._modes = {path: details.partition(" ")[0] for details, path in rows}
        self._written: set[str] = set()
        self._git("read-tree", self.id)
        self._check_out(path for path, mode in self._modes.items() if mode == _LINK)

    def copy_of(self, path: Path) -> Path:
        """Return the path in the scratch folder for the commit's version of this file."""
        whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link in the repository is the commit's own)
        whole = whole if whole.is_relative_to(self.root) else whole.parent.resolve() / whole.name
        return self._mirror / whole.relative_to(whole.anchor)

    def original_of(self, copy: Path) -> Path:
        real = Path(os.path.realpath(copy))
        return Path(self.root.anchor) / real.relative_to(self._mirror) if real.is_relative_to(self._mirror) else real

    def in_own_words(self, text: str) -> str:
        """Replace the scratch paths in a message with the paths that the files have in the repository."""
        return text.replace(f"{self.copy_of(self.root)}{os.sep}", "").replace(str(self._mirror), "")

    def is_foreign(self, copy: Path) -> bool:
        """Whether the file is outside the repository or in a submodule, so that the commit does not hold it."""
        name = self._name_of(copy)
        return name is None or any(self._modes.get(each.as_posix()) == _SUBMODULE for each in (name, *name.parents))

    def files_under(self, copy: Path) -> list[Path]:
        name, top = self._name_of(copy), self.copy_of(self.root)
        prefix = "" if name == Path() else f"{name and name.as_posix()}/"
        return [top / path for path in self._modes if name and path.startswith(prefix)]

    @cached_property
    def former_names(self) -> dict[Path, Path]:
        """Map the scratch path of each file that was renamed since the commit to the scratch path of its old name."""
        asked = ("--cached", "--find-renames", "--diff-filter=R", "--name-status", "-z", self.id)
        words, top = self._git("diff-index", *asked, own_index=False).split("\0"), self.copy_of(self.root)
        return {top / new: top / old for old, new in zip(words[1::3], words[2::3], strict=True)}

    def fetch(self, copies: Iterable[Path]) -> list[Path]:
        """Write the files that the commit has, and return the others."""
        names = {copy: name.as_posix() if (name := self._name_of(copy)) else "" for copy in copies}
        held = {name for name in names.values() if self._modes.get(name, _SUBMODULE) != _SUBMODULE}
        self._check_out(held)
        return [copy for copy, name in names.items() if name not in held]

    def _name_of(self, copy: Path) -> Path | None:
        original = self.original_of(copy)
        return original.relative_to(self.root) if original.is_relative_to(self.root) else None

    def _check_out(self, names: Iterable[str]) -> None:
        if new := sorted(set(names) - self._written):
            self._written.update(new)
            prefix = f"--prefix={self.copy_of(self.root)}/"
            self._git("checkout-index", prefix, "-z", "--stdin", stdin="".join(f"{name}\0" for name in new))

    def _git(self, *words: str, stdin: str = "", failure: str = "", remedy: str = "", own_index: bool = True) -> str:
        plain = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false")
        command = ["git", "-C", str(self.root), *plain, *words]
        env = os.environ | ({"GIT_INDEX_FILE": str(self._scratch / "index")} if own_index else {})
        try:
            done = subprocess.run(command, input=os.fsencode(stdin), env=env, capture_output=True, check=False)
        except OSError as error:
            raise NoVerdictError(f"Cannot run git: {error.strerror}.", "Install git, and put it on the PATH.") from None
        if done.returncode:
            said = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
            raise (UsageError if remedy else NoVerdictError)(failure or f"git says: {said}", remedy)
        return os.fsdecode(done.stdout)

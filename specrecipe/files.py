"""Files on disk: atomic writes, and the folders that ship in the wheel."""

import os
from functools import cache
from pathlib import Path
from typing import Literal

from specrecipe.base.errors import UsageError


@cache
def bundled(name: Literal["recipes", "templates"]) -> Path:
    """A wheel holds these folders inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    installed = package / "bundled" / name
    return installed if installed.is_dir() else package.parent / name


def write_atomically(path: Path, content: str | bytes, *, executable: bool = False) -> None:
    """Replace the file whole or not at all. An existing file keeps its permissions, and a link its target."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a device or a pipe must be written to, not replaced
        else:
            _replace(path.resolve(), data, executable)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}", "Choose a place that you can write to.") from error


def _replace(path: Path, data: bytes, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        scratch.write_bytes(data)
        mode = (path if path.exists() else scratch).stat().st_mode
        scratch.chmod(mode | 0o111 if executable else mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)

"""Safe file writes, and the folders that ship in the wheel."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, TextIO

from specrecipe.base.errors import UsageError


@cache
def bundled(name: Literal["recipes", "templates"]) -> Path:
    """A wheel holds these folders inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    installed = package / "bundled" / name
    return installed if installed.is_dir() else package.parent / name


def write_atomically(path: Path, content: str | bytes, *, executable: bool = False) -> None:
    """Replace the file whole or not at all. An existing file keeps its permissions, and a link is followed."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if stream := _own_stream(path):
            stream.flush()
            stream.buffer.write(data)
            stream.flush()
        elif _is_stream(path):
            with path.open("ab") as file:
                file.write(data)
        else:
            _replace(path.resolve(), data, executable)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}.",
            "Check the permissions and the free space, or choose another path.",
        ) from error


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that would replace an input or cannot be written, before a long run starts."""
    read, written = {os.path.realpath(path) for path in inputs if path}, set()
    for path in filter(None, outputs):
        real = Path(os.path.realpath(path))
        if str(real) in read:
            raise UsageError(f"{path} is one of this run's inputs, and would be overwritten.", "Name another file.")
        if _own_stream(path) or _is_stream(path):
            continue
        if real in written:
            raise UsageError(f"{path} is named twice, and would be overwritten.", "Give each output its own file.")
        written.add(real)
        nearest = next(place for place in (real, *real.parents) if os.path.exists(place))  # noqa: PTH110
        if not os.access(nearest, os.W_OK) or (nearest != real and not nearest.is_dir()):
            raise UsageError(f"Cannot write {path}.", "Choose a path that you can write to.")


def is_executable(path: Path) -> bool:
    """Always true on Windows, which has no executable bit."""
    return os.name == "nt" or bool(path.stat().st_mode & stat.S_IXUSR)


def _own_stream(path: Path) -> TextIO | None:
    """Standard output or error, if the path leads there. Opening it again would write over what was printed."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            if os.path.samestat(path.stat(), os.fstat(stream.fileno())):
                return stream
    return None


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor must be written to, not replaced."""
    is_descriptor = path.parent in (Path("/dev/fd"), Path("/proc/self/fd"))
    return is_descriptor or (os.path.exists(path) and not (path.is_file() or path.is_dir()))  # noqa: PTH110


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

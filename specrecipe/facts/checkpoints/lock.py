"""specrecipe.lock: the commit and the facts of each hub checkpoint that recipes name."""

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.json_file import Stamp, one_fact_a_line, read_object, stamp
from specrecipe.files import write_atomically

LOCK_NAME = "specrecipe.lock"
LOCK_FORMAT = 1

Lock = Mapping[str, Checkpoint]
NO_ENTRIES: Lock = {}


def lock_key(model: str, revision: str | None) -> str:
    """One entry for each revision that recipes ask for."""
    return f"{model}@{revision}" if revision else model


def nearest_lock(folder: Path) -> Path | None:
    found = _nearest(folder)
    return found[0] if found else None


def lock_for(folder: Path) -> Lock:
    """The entries of the nearest lock at or above the folder; none if there is no lock."""
    found = _nearest(folder)
    return _read_cached(*found) if found else {}


def read_lock(path: Path) -> Lock:
    try:
        document = read_object(path)
        _check_format(path, document.get("lock"))
        entries = document.get("checkpoints")
        if not isinstance(entries, dict):
            raise ValueError("it has no checkpoints")
        return {key: _entry(key, record) for key, record in entries.items()}
    except (OSError, ValueError) as error:
        raise SpecrecipeError(
            f"{shown(path)} cannot be read: {error}.",
            "Restore it from version control, or delete it and run `specrecipe lock` again.",
        ) from error


def write_lock(path: Path, lock: Lock) -> None:
    entries = {key: lock[key].to_record() for key in sorted(lock)}
    write_atomically(path, one_fact_a_line({"lock": LOCK_FORMAT, "checkpoints": entries}) + "\n")


def shown(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _check_format(path: Path, version: Any) -> None:
    if type(version) is not int or version < 1:
        raise ValueError("it has no format version")
    if version > LOCK_FORMAT:
        raise SpecrecipeError(
            f"{shown(path)} has format {version}, and this specrecipe reads up to {LOCK_FORMAT}.",
            "Upgrade specrecipe.",
        )


def _entry(key: str, record: Any) -> Checkpoint:
    if not isinstance(record, dict) or not record.get("revision"):
        raise ValueError(f"{key} has no revision")
    try:
        return Checkpoint.from_record(key.partition("@")[0], "lock", record)
    except ValueError as error:
        raise ValueError(f"under {key}, {error}") from None


def _nearest(folder: Path) -> tuple[Path, Stamp] | None:
    """Lint calls this several times for each recipe, so for speed it builds a Path only for a file that exists."""
    for place in _places(os.getcwd(), str(folder)):  # noqa: PTH109
        if os.access(place, os.F_OK) and (found := stamp(Path(place))):
            return Path(place), found
    return None


@lru_cache(maxsize=1024)
def _places(current: str, relative: str) -> tuple[str, ...]:
    folder = Path(current, relative).resolve()
    return tuple(str(place / LOCK_NAME) for place in (folder, *folder.parents))


@lru_cache(maxsize=64)
def _read_cached(path: Path, _stamp: Stamp) -> Lock:
    return read_lock(path)

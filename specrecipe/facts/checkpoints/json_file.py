"""Reading JSON files of facts, detecting changes to them, and writing them so that diffs are easy to read."""

import json
from pathlib import Path
from typing import Any

Stamp = tuple[int, int, int]


def stamp(path: Path) -> Stamp | None:
    """A value that changes when the file does, for a cache's key; None if there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_object(path: Path) -> dict[str, Any]:
    return parse_object(path.read_bytes())


def parse_object(data: bytes) -> dict[str, Any]:
    """Parse UTF-8 or UTF-16, with or without a byte-order mark, or raise ValueError."""
    try:
        parsed = json.loads(data)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(parsed, dict):
        raise ValueError("it is not a JSON object")
    return parsed


def one_fact_a_line(value: Any, indent: str = "") -> str:
    """JSON with each key on a line of its own, and lists kept whole."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value)
    inner = indent + "  "
    lines = [f"{inner}{json.dumps(key)}: {one_fact_a_line(value[key], inner)}" for key in value]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

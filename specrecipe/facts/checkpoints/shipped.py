"""The facts that ship with specrecipe, as written by scripts/digest_checkpoints.py."""

from functools import cache
from pathlib import Path
from typing import Any

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.json_file import read_object

SHIPPED_FILE = Path(__file__).parent.parent / "data" / "checkpoints.json"


@cache
def shipped_records() -> dict[str, dict[str, Any]]:
    return read_object(SHIPPED_FILE)


@cache
def shipped(model: str) -> Checkpoint | None:
    record = shipped_records().get(model)
    return None if record is None else Checkpoint.from_record(model, "shipped", record)

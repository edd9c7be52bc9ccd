"""Where a checkpoint's files are, and a word that changes when they do."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.recipe.values import is_folder

WEIGHTS = ("*.safetensors", "*.safetensors.index.json")
COMPANIONS = ("*.json", "*.txt", "*.model", "*.jinja", "LICENSE*", "NOTICE*")


@dataclass(frozen=True)
class CheckpointFiles:
    name: str
    folder: Path
    identity: str


def fetch(model: str, revision: str | None, start: Path, *, weights: bool = True) -> CheckpointFiles:
    """A folder as it is, or a hub model through the hub's cache. Pickled weights are never fetched."""
    if is_folder(model):
        return _local(model, start / model)
    try:
        snapshot = snapshot_download(
            model,
            revision=revision,
            allow_patterns=[*COMPANIONS, *(WEIGHTS if weights else ())],
            ignore_patterns=["*/*", "consolidated*"],
        )
    # The hub's client raises its own errors, its HTTP library's and the file system's.
    except Exception as error:
        raise NoVerdictError(
            f"Cannot fetch {model}: {first_line(error)}",
            "Check its name and revision, set HF_TOKEN for a gated model, or name a local folder.",
        ) from error
    return CheckpointFiles(model, Path(snapshot), digest([model, Path(snapshot).name]))


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _local(model: str, folder: Path) -> CheckpointFiles:
    if not folder.is_dir():
        raise SpecrecipeError(
            f"There is no folder {model} on this machine.",
            "Run distill where the checkpoint is mounted, or name a copy of it in a --site file.",
        )
    files = sorted({file for pattern in (*WEIGHTS, *COMPANIONS) for file in folder.glob(pattern) if file.is_file()})
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return CheckpointFiles(model, folder, digest(stamps))

"""Find a checkpoint's files, and compute a digest that changes when they change."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.facts.checkpoints.json_file import read_object
from specrecipe.recipe.values import is_folder

WEIGHTS = ("*.safetensors", "*.safetensors.index.json")
COMPANIONS = ("*.json", "*.txt", "*.model", "*.jinja", "*.py", "LICENSE*", "NOTICE*")
MASK_EMBEDDING = "mask_embedding.pt"  # fetched only to be noticed: vLLM would load it


@dataclass(frozen=True)
class CheckpointFiles:
    name: str
    folder: Path
    identity: str


def fetch(model: str, revision: str | None, start: Path, *, weights: bool = True) -> CheckpointFiles:
    """A folder as it is, or a hub model through the hub's cache. Pickled weights are never opened."""
    if is_folder(model):
        return _local(model, start / model)
    try:
        snapshot = snapshot_download(
            model,
            revision=revision,
            allow_patterns=[*COMPANIONS, *((*WEIGHTS, MASK_EMBEDDING) if weights else ())],
            ignore_patterns=["*/*", "consolidated*"],
        )
    # The hub's client raises its own errors, its HTTP library's and the file system's.
    except Exception as error:
        raise NoVerdictError(
            f"Cannot fetch {model}: {first_line(error)}",
            "Check its name and revision, set HF_TOKEN for a gated model, or name a local folder.",
        ) from error
    return CheckpointFiles(model, Path(snapshot), digest([model, Path(snapshot).name]))


def config_of(source: CheckpointFiles) -> dict[str, Any]:
    try:
        return read_object(source.folder / "config.json")
    except (OSError, ValueError) as error:
        raise SpecrecipeError(
            f"Cannot read the config.json of {source.name}: {first_line(error)}", "Restore it, or download it again."
        ) from error


def write_companions(original: CheckpointFiles | None, config: dict[str, Any], dtype: str, folder: Path) -> None:
    """Copy the original's other files. A config that transformers rewrote could mislead an older vLLM."""
    for file in (file for pattern in COMPANIONS for file in original.folder.glob(pattern)) if original else ():
        if file.is_file() and not file.name.endswith(".index.json"):
            shutil.copyfile(file, folder / file.name)
    stated = {key: dtype.removeprefix("torch.") for key in ("dtype", "torch_dtype") if key in config}
    (folder / "config.json").write_text(json.dumps(config | stated, indent=2) + "\n")
    # safetensors makes its files readable only by their owner, and the pod runs as another user.
    for file in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", file)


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

"""Read a checkpoint in a local folder: its config and its safetensors headers, never weights."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.config import Config
from specrecipe.facts.checkpoints.digest import digest
from specrecipe.facts.checkpoints.json_file import parse_object, read_object, stamp
from specrecipe.facts.checkpoints.tensors import (
    INDEX,
    Tensor,
    files_by_tensor,
    is_mtp_tensor,
    weight_files,
)

_LARGEST_HEADER = 100_000_000  # the safetensors format's own limit


def read_folder(model: str, folder: Path) -> Checkpoint | None:
    """The facts of the folder that a recipe calls `model`, or None if it has no config.json."""
    config = stamp(folder / "config.json")
    return _read(model, folder, (config, stamp(folder))) if config else None


@lru_cache(maxsize=256)
def _read(model: str, folder: Path, _stamps: object) -> Checkpoint:
    try:
        config = read_object(folder / "config.json")
    except (OSError, ValueError) as error:
        raise SpecrecipeError(
            f"The config.json of {model} cannot be read: {error}.",
            "Restore it from the checkpoint's source; vLLM cannot read it either.",
        ) from error
    indexed = _indexed_tensors(folder)
    names = weight_files(indexed, (file.name for file in folder.glob("*.safetensors")))
    tensors = _read_headers([folder / name for name in names])
    checkpoint = digest(model, "folder", config, tensors)
    if tensors or not indexed:
        return checkpoint
    has_mtp = any(is_mtp_tensor(name, checkpoint.layers) for name in indexed)
    return checkpoint._replace(has_mtp_tensors=has_mtp)


def _indexed_tensors(folder: Path) -> dict[str, str]:
    try:
        return files_by_tensor(read_object(folder / INDEX))
    except (OSError, ValueError):
        return {}


def _read_headers(files: list[Path]) -> dict[str, Tensor] | None:
    """None unless every file can be read. A pull request's checkout often holds only Git LFS pointers."""
    try:
        return {
            name: _tensor(entry)
            for file in files
            for name, entry in _read_header(file).items()
            if name != "__metadata__"
        }
    except (OSError, ValueError):
        return None


def _read_header(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > _LARGEST_HEADER:
            raise ValueError("not a safetensors file")
        return parse_object(stream.read(length))


def _tensor(entry: Any) -> Tensor:
    start, end = Config(entry).indices("data_offsets")
    return Tensor(Config(entry).indices("shape"), max(0, end - start))

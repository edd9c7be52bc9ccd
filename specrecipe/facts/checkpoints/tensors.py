"""What the safetensors headers show that a config cannot."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from specrecipe.facts.checkpoints.config import Config

INDEX = "model.safetensors.index.json"


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    size: int  # bytes


Tensors = Mapping[str, Tensor]

_MTP_NAME = re.compile(r"(^|[._])(mtp|nextn)([._]|$)", re.IGNORECASE)
_ENCODER_NAME = re.compile(r"visual|vision|audio|multi_modal|mm_projector")
_EMBEDDING_NAME = re.compile(r"(^|\.)(embed_tokens|lm_head)\.")
_LAYER_NUMBER = re.compile(r"(?:^|\.)layers\.(\d{1,9})\.")


def files_by_tensor(index: dict[str, Any]) -> dict[str, str]:
    files = Config(index).section("weight_map").values
    return {tensor: file for tensor, file in files.items() if isinstance(file, str)}


def weight_files(indexed: Mapping[str, str], names: Iterable[str]) -> list[str]:
    """The files that vLLM loads: those of the index, or else all at the top of the checkpoint."""
    if indexed:
        return sorted(set(indexed.values()))
    loose = sorted(name for name in names if name.endswith(".safetensors") and "/" not in name)
    # Mistral's consolidated files repeat the others.
    return [name for name in loose if not name.startswith("consolidated")] or loose


def tensor_facts(tensors: Tensors, layers: int | None) -> dict[str, Any]:
    sizes = {"encoder_bytes": 0, "mtp_bytes": 0, "embedding_bytes": 0}
    for name, tensor in tensors.items():
        if _ENCODER_NAME.search(name):
            sizes["encoder_bytes"] += tensor.size
        elif is_mtp_tensor(name, layers):
            sizes["mtp_bytes"] += tensor.size
        elif _EMBEDDING_NAME.search(name):
            sizes["embedding_bytes"] += tensor.size
    return {
        **sizes,
        "weight_bytes": sum(tensor.size for tensor in tensors.values()),
        "has_mtp_tensors": sizes["mtp_bytes"] > 0,
    }


def is_mtp_tensor(name: str, layers: int | None) -> bool:
    """Some families name the head `mtp`; DeepSeek and GLM store it as layers past the last."""
    if _MTP_NAME.search(name):
        return True
    layer = _LAYER_NUMBER.search(name)
    return bool(layer and layers and int(layer[1]) >= layers and not _ENCODER_NAME.search(name))

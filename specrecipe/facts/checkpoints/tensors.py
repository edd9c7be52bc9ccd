"""What the safetensors headers show that a config cannot."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    size: int  # bytes


Tensors = Mapping[str, Tensor]

_MTP_NAME = re.compile(r"(^|[._])(mtp|nextn)([._]|$)", re.IGNORECASE)
_ENCODER_NAME = re.compile(r"visual|vision|audio|multi_modal|mm_projector")
_EMBEDDING_NAME = re.compile(r"(^|\.)(embed_tokens|lm_head)\.")
_LAYER_NUMBER = re.compile(r"(?:^|\.)layers\.(\d{1,9})\.")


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

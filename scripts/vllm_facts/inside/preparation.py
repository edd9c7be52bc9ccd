"""Make a released vLLM importable on the pretended GPU."""

import importlib.machinery
import importlib.util
import sys
from typing import Any
from unittest import mock

# Imported by older releases or by single models, and of no consequence to the facts.
OPTIONAL_PACKAGES = ("gguf", "numba", "diskcache", "timm", "torchaudio")


class StandIns:
    """An import hook that answers for absent packages."""

    def __init__(self) -> None:
        self.absent = {name for name in OPTIONAL_PACKAGES if not importlib.util.find_spec(name)}

    def find_spec(self, name: str, *_: object) -> Any:
        if name.partition(".")[0] not in self.absent:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, _: object) -> Any:
        return mock.MagicMock(__path__=[], __version__="0")

    def exec_module(self, _: object) -> None:
        pass


def prepare() -> None:
    import torch

    if torch.version.cuda is None:
        for name in ("nms", "qnms"):
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)
    import transformers.utils  # noqa: F401

    sys.meta_path.append(StandIns())
    from vllm.platforms import current_platform

    assert current_platform.is_rocm(), f"vLLM chose {current_platform}"

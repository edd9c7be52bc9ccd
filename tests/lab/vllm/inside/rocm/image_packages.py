"""Stand-ins for the kernel libraries of the official ROCm image. vLLM finds them, and no kernel is ever run."""

import contextlib
import importlib.machinery
import sys
from unittest import mock

PACKAGES = ("aiter", "flash_attn")
COMPILED_NAMESPACES = ("_C", "_C_cache_ops", "_moe_C", "_rocm_C")


class StandIns:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in PACKAGES:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        module = mock.MagicMock(__path__=[], __name__=spec.name, __spec__=spec, __version__="0")
        module.mla_decode_fwd = _mla_decode
        return module

    def exec_module(self, _):
        pass


def _mla_decode(*_, causal=True, **__):
    """vLLM reads this signature to learn whether AITER is 0.1.20 or later, as the image's is."""


def install():
    import transformers.utils  # noqa: F401 (it would look for the packages' metadata)

    sys.meta_path.append(StandIns())
    sys.modules["vllm.vllm_flash_attn"] = None  # The lab's wheel is CUDA's. ROCm's has no such kernels.


@contextlib.contextmanager
def pretended_device():
    """Constructors look up compiled operators, make streams and ask for the GPU's size."""
    import amdsmi
    import torch

    device = mock.Mock(multi_processor_count=256, total_memory=amdsmi.GIB * 2**30, gcnArchName=amdsmi.ARCHITECTURE)
    streams = dict.fromkeys(("graph_pool_handle", "Stream", "Event"), mock.Mock)
    with (
        mock.patch.multiple(torch.ops, **{namespace: mock.MagicMock() for namespace in COMPILED_NAMESPACES}),
        mock.patch.multiple(torch.cuda, get_device_properties=lambda *_: device, current_device=lambda: 0, **streams),
        mock.patch.object(torch.library, "register_fake", mock.Mock()),  # of operators that only seem to exist
        mock.patch.object(torch, "Event", mock.Mock),
        mock.patch.object(torch.accelerator, "current_device_index", lambda: 0),
    ):
        yield

"""What a GPU worker does with a configuration, as far as that needs no GPU: build the models, and plan the graphs.

vLLM's own classes build the target and the drafter without weights, so each layer asks for its backend as it would
in a server.
"""

import functools
import traceback
from unittest import mock

import image_packages
import torch

SELECTION = ("get_attn_backend", "get_supported_kv_cache_layouts")


class Built(Exception):
    """Stops a loader before it reads weights."""


def load(config):
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.model_loader import get_model
    from vllm.v1.attention import selector
    from vllm.v1.attention.backends.utils import get_supported_kv_cache_layouts

    selector._cached_get_attn_backend.cache_clear()
    answer = {"backends": {}}
    with set_current_vllm_config(config):
        prepare()
        try:
            target = backends_of(lambda: get_model(vllm_config=config))
            answer["backends"]["target"] = sorted(backend.get_name() for backend in target)
            drafter = backends_of(lambda: load_drafter(config))
            answer["backends"]["drafter"] = sorted(backend.get_name() for backend in drafter)
            get_supported_kv_cache_layouts(target | drafter)
        except Exception as error:
            called = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
            if called.isdisjoint(SELECTION):
                return answer | {"unbuilt": "".join(traceback.format_exception(error, limit=-3))}
            return answer | {"stage": "selection", "error": f"{type(error).__name__}: {error}"}
    return answer


@functools.cache
def prepare():
    from vllm.distributed import parallel_state
    from vllm.model_executor.model_loader.base_loader import BaseModelLoader

    image_packages.pretend_device()
    for group in ("_WORLD", "_TP", "_PP", "_DP", "_EP", "_DCP", "_PCP", "_EPLB"):
        setattr(parallel_state, group, OneRank())
    BaseModelLoader.load_model = build


class OneRank:
    world_size, rank, rank_in_group, local_rank, ranks = 1, 0, 0, 0, (0,)
    is_first_rank = is_last_rank = True
    device_communicator = None
    device_group = cpu_group = mock.Mock(size=lambda: 1, rank=lambda: 0)


class NoDevice(torch.overrides.TorchFunctionMode):
    """Buffers that a constructor puts on the GPU get no storage either."""

    def __torch_function__(self, function, _, args=(), kwargs=None):
        if kwargs and kwargs.get("device") is not None:
            kwargs = kwargs | {"device": "meta"}
        return function(*args, **kwargs or {})


def build(_, vllm_config, model_config, prefix=""):
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.torch_utils import set_default_torch_dtype

    with set_default_torch_dtype(model_config.dtype), torch.device("meta"), NoDevice():
        raise Built(initialize_model(vllm_config=vllm_config, model_config=model_config, prefix=prefix))


def backends_of(loader):
    try:
        loader()
    except Built as built:
        return {layer.get_attn_backend() for layer in built.args[0].modules() if hasattr(layer, "get_attn_backend")}
    return set()


def load_drafter(config):
    from vllm.utils.import_utils import resolve_obj_by_qualname

    if speculation := config.speculative_config:
        kind = resolve_obj_by_qualname(speculation.speculator_config.speculator_class)
        if hasattr(kind, "load_draft_model"):
            speculator = kind.__new__(kind)  # Its constructor fills buffers on the GPU.
            speculator.vllm_config, speculator.speculative_config = config, speculation
            speculator.draft_model_config = speculation.draft_model_config
            speculator.load_draft_model(None, set())

"""What a GPU worker does with a configuration, as far as that needs no GPU: build the models, and plan the graphs.

vLLM's own classes build the target and the drafter without weights, so each layer asks for its backend as it would
in a server.
"""

import functools
import traceback
from unittest import mock

import image_packages
import torch

SELECTION = ("get_attn_backend", "get_supported_kv_cache_layouts", "resolve_kv_cache_layout")


class Built(Exception):
    """Stops a loader before it reads weights."""


def load(config, steps):
    from vllm.config import set_current_vllm_config
    from vllm.model_executor.model_loader import get_model
    from vllm.v1.attention import selector
    from vllm.v1.attention.backends.utils import get_supported_kv_cache_layouts, resolve_kv_cache_layout
    from vllm.v1.worker.gpu.attn_utils import get_kv_cache_layer_configs

    selector._cached_get_attn_backend.cache_clear()
    with set_current_vllm_config(config), image_packages.pretended_device():
        prepare()
        try:
            models = {"target": layers_of(lambda: get_model(vllm_config=config))}
            models["drafter"] = layers_of(lambda: load_drafter(config))
            layers = [*models["target"], *models["drafter"]]
            layouts = get_supported_kv_cache_layouts({layer.get_attn_backend() for layer in layers})
            pages = get_kv_cache_layer_configs(config).values()
            resolve_kv_cache_layout(config, [[layout.name for layout in layouts]], pages)
        except Exception as error:
            called = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
            if called.isdisjoint(SELECTION):
                return {"unbuilt": "".join(traceback.format_exception(error, limit=-3))}
            return {"stage": "selection", "error": f"{type(error).__name__}: {error}"}
        backends = {role: sorted({name_of(layer) for layer in layers} - {None}) for role, layers in models.items()}
        graph_of = graph_tables(config, models["target"])
        verdict = {"backends": backends, "ungraphed": ungraphed_batches(config, graph_of)}
        return verdict | ({"graphs": [graph_of(*step) for step in steps]} if steps else {})


def taking_images():
    """Without a tokenizer to build its processor from, vLLM would serve a multimodal model as text alone."""
    from vllm.multimodal import MULTIMODAL_REGISTRY

    processing = mock.Mock(supported_mm_limits={"image": None})
    return mock.patch.object(MULTIMODAL_REGISTRY, "get_processing_info", lambda _: processing)


def name_of(layer):
    """The name that a user pins, which `get_name` does not always give."""
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    path = ".".join(layer.get_attn_backend().full_cls_name())
    return next((member.name for member in AttentionBackendEnum if member.value == path), None)


def graph_tables(config, layers):
    """The target's: a function from a batch size and a proposal length to the graph's mode and its tokens."""
    from vllm.v1.worker.gpu.cudagraph_utils import CudaGraphManager

    speculation, widest = config.speculative_config, config.uniform_decode_query_len
    supports = (
        layer.get_attn_backend().get_builder_cls().get_cudagraph_support(config, layer.get_kv_cache_config(config).spec)
        for layer in layers
    )
    weakest = min(supports, key=lambda support: support.value)
    mode = config.compilation_config.resolve_cudagraph_mode_and_sizes(weakest, None, widest)
    varies = bool(speculation and speculation.enable_adaptive_verification)
    graphs = CudaGraphManager(config, None, mode, config.get_decode_cudagraph_query_lens(widest), varlen_decode=varies)
    graphs._graphs_captured = True

    def graph_of(batch, drafts):
        graph = graphs.dispatch(batch, batch * (drafts + 1), drafts + 1, 0, drafts + 1)
        return graph.cg_mode.name, graph.num_tokens

    return graph_of


def ungraphed_batches(config, graph_of):
    """The batches of decoding requests that the scheduler can form, and that get no graph."""
    return [
        batch
        for batch, drafts in enumerate(drafts_by_batch(config))
        if 0 < batch * (drafts + 1) <= config.scheduler_config.max_num_batched_tokens
        and graph_of(batch, drafts)[0] == "NONE"
    ]


def drafts_by_batch(config):
    from vllm.v1.spec_decode.dynamic.utils import build_dynamic_sd_schedule_lookup

    speculation, most = config.speculative_config, config.scheduler_config.max_num_seqs
    if speculation and (schedule := speculation.num_speculative_tokens_per_batch_size):
        return build_dynamic_sd_schedule_lookup(schedule, most, config.num_speculative_tokens)
    return [config.num_speculative_tokens] * (most + 1)


@functools.cache
def prepare():
    from vllm.distributed import parallel_state
    from vllm.model_executor.model_loader.base_loader import BaseModelLoader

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


def layers_of(loader):
    try:
        loader()
    except Built as built:
        return [layer for layer in built.args[0].modules() if hasattr(layer, "get_attn_backend")]
    return []


def load_drafter(config):
    from vllm.utils.import_utils import resolve_obj_by_qualname

    if speculation := config.speculative_config:
        kind = resolve_obj_by_qualname(speculation.speculator_config.speculator_class)
        if hasattr(kind, "load_draft_model"):
            speculator = kind.__new__(kind)  # Its constructor fills buffers on the GPU.
            speculator.vllm_config, speculator.speculative_config = config, speculation
            speculator.draft_model_config = speculation.draft_model_config
            speculator.load_draft_model(None, set())

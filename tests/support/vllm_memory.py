"""Run by the lab's Python: build one rank of each model on the meta device, and print what vLLM would allocate."""

import json
import os
import sys
from unittest import mock

from answer_cases import parse, prepare_vllm


def without_a_gpu():
    import torch
    from vllm.model_executor.layers.attention import mla_attention
    from vllm.platforms import current_platform

    platform = type(current_platform)
    platform.current_device = classmethod(lambda _: "meta")
    platform.num_compute_units = classmethod(lambda *_: 304)
    torch.cuda.Stream = torch.cuda.Event = mock.MagicMock()
    mla_attention.get_mla_prefill_backend = mock.MagicMock()
    sys.modules["vllm.compilation.backends"] = mock.MagicMock()  # its import needs the GPU kernels


def as_first_rank(tensor_parallel):
    from vllm.distributed import parallel_state

    sizes = {"_TP": tensor_parallel, "_EP": tensor_parallel} | dict.fromkeys(
        ["_PP", "_DP", "_DCP", "_PCP", "_WORLD"], 1
    )
    for name, size in sizes.items():
        group = mock.MagicMock(world_size=size, rank=0, rank_in_group=0, is_first_rank=True, is_last_rank=True)
        setattr(parallel_state, name, group)


def measure(words):
    import torch
    from vllm.config import set_current_vllm_config
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.platforms import current_platform
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.torch_utils import set_default_torch_dtype
    from vllm.v1.core.kv_cache_planning import get_global_kv_cache_groups
    from vllm.v1.worker.gpu.attn_utils import get_kv_cache_layer_configs

    arguments = parse([*words, "--enforce-eager", "--skip-tokenizer-init", "--language-model-only"])
    config = AsyncEngineArgs.from_cli_args(arguments).create_engine_config(UsageContext.OPENAI_API_SERVER)
    config.device_config.device = torch.device("meta")
    as_first_rank(config.parallel_config.tensor_parallel_size)
    with set_current_vllm_config(config), set_default_torch_dtype(config.model_config.dtype), torch.device("meta"):
        model = initialize_model(config)
        current_platform.update_block_size_for_backend(config)
        layers = get_kv_cache_layer_configs(config)
        sizes = {
            "weights": sum(parameter.nbytes for parameter in model.parameters()),
            "cache": sum(layer.max_memory_usage_bytes(config) for layer in layers.values()),
        }
        if config.model_config.is_hybrid:
            config.cache_config.kv_cache_layout = "LBNHC"  # the workers would choose it
            groups = get_global_kv_cache_groups(config, [layers])
            sizes["block_bytes"] = max(group.page_size_bytes for group in groups)
            sizes["block_tokens"] = config.cache_config.block_size
        return sizes


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    prepare_vllm()
    without_a_gpu()
    print(json.dumps({name: measure(words) for name, words in json.load(sys.stdin).items()}), file=answers, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()

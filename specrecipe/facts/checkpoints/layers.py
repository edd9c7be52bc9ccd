"""Which cache each layer of a model keeps."""

import re
from typing import Any

from specrecipe.facts.checkpoints.config import Config

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"

# Keys that announce state-space, chunked, compressed or uneven layers. Counting those as full
# attention would overstate the cache, and an overstated bound is a false alarm.
_OTHER_LAYOUT = re.compile(
    r"mamba(?!_ssm_dtype)|ssm_(?!dtype)|state_size|hybrid|compress_ratio|linear_attn_config"
    r"|attention_chunk_size|block_configs|block_type|attn_layer|attn_type_list|layer_group_size"
    r"|local_layer|full_attn_idxs|cross_attention_layers"
)


def cache_facts(text: Config) -> dict[str, Any]:
    latent = text.count("kv_lora_rank")
    window = None if text.flag("use_sliding_window") is False else text.count("sliding_window")
    return {
        **_layer_counts(text, window),
        "sliding_window": window,
        "kv_shared_layers": text.count("num_kv_shared_layers"),
        "global_kv_heads": text.count("num_global_key_value_heads"),
        "global_head_dim": text.count("global_head_dim"),
        "value_head_dim": text.count("v_head_dim"),
        "mla_width": latent and latent + (text.count("qk_rope_head_dim") or 0),
        "indexed_tokens": text.count("index_topk"),
        "linear_key_heads": text.count("linear_num_key_heads"),
        "linear_value_heads": text.count("linear_num_value_heads"),
        "linear_key_dim": text.count("linear_key_head_dim"),
        "linear_value_dim": text.count("linear_value_head_dim"),
        "linear_conv_kernel": text.count("linear_conv_kernel_dim"),
        "linear_state_dtype": text.text("mamba_ssm_dtype"),
    }


def _layer_counts(text: Config, window: int | None) -> dict[str, int]:
    layers = text.count("num_hidden_layers")
    if not layers or any(_OTHER_LAYOUT.search(key) for key in text.values if text.has(key)):
        return {}
    if kinds := text.texts("layer_types")[:layers]:
        sliding, linear = kinds.count(SLIDING), kinds.count(LINEAR)
        if kinds.count(FULL) + sliding + linear != layers:
            return {}
    elif text.has("linear_num_value_heads"):
        sliding, linear = 0, layers - layers // (text.count("full_attention_interval") or 4)
    elif window:
        period = text.count("sliding_window_pattern")
        sliding, linear = layers - (layers // period if period else 0), 0
    else:
        sliding = linear = 0
    return {
        "full_layers": layers - sliding - linear,
        "sliding_layers": sliding,
        "linear_layers": linear,
    }

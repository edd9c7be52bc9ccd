"""Made-up checkpoints: configs, and safetensors files that hold a header and no weights."""

import json
import math
from dataclasses import replace

from specrecipe.plan.memory import serving_of
from tests.support.recipes import plan_from

DENSE = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 8,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "vocab_size": 32000,
    "max_position_embeddings": 65536,
    "tie_word_embeddings": False,
    "dtype": "bfloat16",
}
LATENT = DENSE | {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "num_key_value_heads": 16,
    "q_lora_rank": 768,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "n_routed_experts": 16,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "moe_intermediate_size": 512,
    "first_k_dense_replace": 1,
    "num_nextn_predict_layers": 1,
}
HYBRID = DENSE | {
    "architectures": ["Qwen3_5ForCausalLM"],
    "model_type": "qwen3_5_text",
    "attn_output_gate": True,
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 2,
    "linear_num_key_heads": 8,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "mamba_ssm_dtype": "float32",
    "mtp_num_hidden_layers": 1,
}
SLIDING = DENSE | {
    "use_sliding_window": True,
    "sliding_window": 1024,
    "layer_types": (["sliding_attention"] * 3 + ["full_attention"]) * 2,
}
BODY = {"model.embed_tokens.weight": (100, 8), "model.layers.0.mlp.weight": (8, 8)}


def safetensors_header(shapes):
    entries, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        end = offset + 2 * math.prod(shape)
        entries[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": [offset, end]}
        offset = end
    header = json.dumps(entries).encode()
    return len(header).to_bytes(8, "little") + header


def checkpoint_files(config, *shards):
    """One shard is model.safetensors; several get an index."""
    files = {"config.json": json.dumps(config).encode()}
    if len(shards) == 1:
        return files | {"model.safetensors": safetensors_header(shards[0])}
    named = {f"model-{number}.safetensors": shard for number, shard in enumerate(shards)}
    if named:
        index = {tensor: name for name, shard in named.items() for tensor in shard}
        files["model.safetensors.index.json"] = json.dumps({"weight_map": index}).encode()
    return files | {name: safetensors_header(shard) for name, shard in named.items()}


def write_checkpoint(folder, config, *shards):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in checkpoint_files(config, *shards).items():
        (folder / name).write_bytes(content)
    return folder


def recipe_for(target, speculation=None, hardware=None, args=None, version="0.35.0"):
    return {
        "recipe": 1,
        "target": {"model": target} if isinstance(target, str) else target,
        "speculation": speculation or {"method": "none"},
        "hardware": {"gpu": "MI300X"} | (hardware or {}),
        "vllm": {"version": version, "args": args or {}},
    }


def serving_with(recipe, target, drafter=None):
    """What bears on the memory of a recipe whose checkpoints have these facts."""
    plan = plan_from(recipe)
    named = plan.speculator.named and replace(plan.speculator.named, known=drafter)
    known = {"target": replace(plan.target, known=target), "speculator": plan.speculator._replace(named=named)}
    return serving_of(replace(plan, **known))

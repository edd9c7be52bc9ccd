"""Configs of small made-up checkpoints: one for each format that lint tells apart, and faulty ones."""

import json

SHAPE = {
    "vocab_size": 1024,
    "hidden_size": 384,
    "intermediate_size": 768,
    "num_hidden_layers": 8,
    "num_attention_heads": 12,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "max_position_embeddings": 8192,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "dtype": "bfloat16",
}
QWEN = SHAPE | {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3"}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 192}
MIMO = SHAPE | {"architectures": ["MiMoForCausalLM"], "model_type": "qwen2"}
DEEPSEEK = SHAPE | {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "num_key_value_heads": 12,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 192,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "num_nextn_predict_layers": 1,
}
GEMMA = SHAPE | {
    "model_type": "gemma4_text",
    "num_hidden_layers": 4,
    "global_head_dim": 128,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "sliding_window": 128,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": 0,
}
EAGLE3 = SHAPE | {
    "architectures": ["LlamaForCausalLMEagle3"],
    "model_type": "llama",
    "num_hidden_layers": 1,
    "draft_vocab_size": 512,
}
BLOCK = QWEN | {"num_hidden_layers": 2, "num_target_layers": 8}
DFLASH = BLOCK | {
    "architectures": ["DFlashDraftModel"],
    "block_size": 8,
    "dflash_config": {"mask_token_id": 3, "target_layer_ids": [1, 3, 5]},
}
DSPARK = BLOCK | {
    "architectures": ["Qwen3DSparkModel"],
    "block_size": 7,
    "mask_token_id": 3,
    "target_layer_ids": [1, 3, 5],
    "markov_rank": 16,
}
ASSISTANT = {
    "architectures": ["Gemma4AssistantForCausalLM"],
    "model_type": "gemma4_assistant",
    "backbone_hidden_size": 384,
    "dtype": "bfloat16",
    "text_config": GEMMA
    | {
        "hidden_size": 192,
        "num_hidden_layers": 2,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
    },
}
SHORT_YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 1024}


def speculators(kind, **keys):
    proposal = {"proposal_type": "greedy", "speculative_tokens": 3}
    return {
        "architectures": ["Eagle3DraftModel"],
        "speculators_model_type": kind,
        "speculators_config": {
            "algorithm": kind,
            "proposal_methods": [proposal],
            "verifier": {"name_or_path": "example/dense", "architectures": ["Qwen3ForCausalLM"]},
        },
        "transformer_layer_config": SHAPE | {"model_type": "qwen3", "num_hidden_layers": 1},
        "draft_vocab_size": 512,
    } | keys


TAPS = {"aux_hidden_state_layer_ids": [2, 4, 6], "mask_token_id": 3, "block_size": 8}
TARGETS = {
    "dense": QWEN,
    "small": QWEN | {"hidden_size": 192, "num_hidden_layers": 2},
    "moe": QWEN | EXPERTS | {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe"},
    "no-aux-states": SHAPE | {"architectures": ["Glm4ForCausalLM"], "model_type": "glm4", "pad_token_id": 0},
    "mtp": MIMO | {"num_nextn_predict_layers": 1},
    "mtp-two-layers": MIMO | {"num_nextn_predict_layers": 2},
    "mtp-no-layers": MIMO,
    "mla": DEEPSEEK,
    "gemma": GEMMA | {"architectures": ["Gemma4ForCausalLM"]},
    "fp8": QWEN | {"quantization_config": {"quant_method": "fp8", "activation_scheme": "dynamic"}},
    "bitsandbytes": QWEN | {"quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": True}},
    "qwen4": QWEN | EXPERTS | {"architectures": ["Qwen4ExpForCausalLM"], "model_type": "qwen4_exp_text"},
    "built-in-dspark": DEEPSEEK
    | {
        "architectures": ["DeepseekV4ForCausalLM"],
        "model_type": "deepseek_v4",
        "dspark_target_layer_ids": [1, 3, 5],
        "dspark_block_size": 5,
        "dspark_markov_rank": 16,
        "dspark_noise_token_id": 3,
    },
    "deepseek-v41": DEEPSEEK | {"architectures": ["DeepseekV41ForCausalLM"], "model_type": "deepseek_v41"},
    "omni": {
        "architectures": ["Qwen3OmniMoeForConditionalGeneration"],
        "model_type": "qwen3_omni_moe",
        "thinker_config": {"model_type": "qwen3_omni_moe_thinker", "text_config": SHAPE | EXPERTS},
    },
}
DRAFTERS = {
    "eagle": SHAPE | {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 1},
    "eagle3": EAGLE3,
    "eagle3-wide": EAGLE3 | {"hidden_size": 768},
    "eagle3-other-vocabulary": EAGLE3 | {"vocab_size": 2048},
    "eagle3-short": EAGLE3 | {"max_position_embeddings": 2048, "rope_scaling": SHORT_YARN},
    "eagle3-three-heads": EAGLE3 | {"num_attention_heads": 3, "num_key_value_heads": 3},
    "eagle3-speculators": speculators("eagle3", eagle_aux_hidden_state_layer_ids=[2, 4, 6]),
    "eagle3-mistral-layers": speculators("eagle3", transformer_layer_config=SHAPE | {"model_type": "mistral"}),
    "peagle": speculators("peagle", mask_token_id=3),
    "dflash": DFLASH,
    "dflash-deep-taps": DFLASH | {"dflash_config": {"mask_token_id": 3, "target_layer_ids": [1, 5, 9]}},
    "dflash-no-mask": DFLASH | {"dflash_config": {"target_layer_ids": [1, 3, 5]}},
    "dflash-speculators": speculators("dflash", architectures=["DFlashDraftModel"], **TAPS),
    "dspine": DFLASH
    | {"architectures": ["DSpineDraftModel"], "dflash_config": DFLASH["dflash_config"] | {"block_size": 8}},
    "xpress-speculators": speculators("xpress", **TAPS),
    "dspark": DSPARK,
    "dspark-speculators": speculators("dspark", architectures=["DSparkDraftModel"], markov_rank=16, **TAPS),
    "dspark-omni": DSPARK
    | {
        "architectures": ["Qwen3OmniDSparkModel"],
        "target_hidden_size": 384,
        "use_aux_hidden_state": True,
        "markov_head_type": "vanilla",
    },
    "assistant": ASSISTANT,
    "assistant-narrow-heads": ASSISTANT | {"text_config": ASSISTANT["text_config"] | {"head_dim": 32}},
    "small-other-vocabulary": TARGETS["small"] | {"vocab_size": 2048},
    "small-short": TARGETS["small"] | {"max_position_embeddings": 2048},
}
SLIDING = {"layer_types": ["sliding_attention"] * 2, "sliding_window": 128, "use_sliding_window": True}
# These differ in what their layers ask of an attention backend.
ATTENTION = {
    "odd-heads": QWEN | {"head_dim": 112},
    "wide-heads": QWEN | {"head_dim": 256},
    "float16": QWEN | {"dtype": "float16"},
    "sinks": SHAPE
    | {
        "architectures": ["GptOssForCausalLM"],
        "model_type": "gpt_oss",
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 4,
        "sliding_window": 128,
    },
    "hybrid": QWEN
    | EXPERTS
    | {
        "architectures": ["Qwen3NextForCausalLM"],
        "model_type": "qwen3_next",
        "head_dim": 256,
        "linear_num_value_heads": 8,
        "linear_num_key_heads": 4,
        "num_nextn_predict_layers": 1,
    },
    "gemma-wide": TARGETS["gemma"] | {"head_dim": 256, "global_head_dim": 512},
    "sparse": DEEPSEEK
    | {"architectures": ["GlmMoeDsaForCausalLM"], "model_type": "glm_moe_dsa"}
    | {"index_topk": 2048, "index_n_heads": 32, "index_head_dim": 128},
    "eagle3-odd-heads": EAGLE3 | {"head_dim": 96},
    "dflash-causal": DFLASH | SLIDING,
    "dflash-odd-heads": DFLASH | {"head_dim": 112},
}
CONFIGS = TARGETS | DRAFTERS | ATTENTION


def write_model(folder, name):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "config.json").write_text(json.dumps(CONFIGS[name]))
    return folder / name

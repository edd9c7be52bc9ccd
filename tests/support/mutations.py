"""Seeded recipes for the differential test: a sound one for each method, changed in one to three ways."""

import random

from tests.support.tiny_models import DRAFTERS, TARGETS

SOUND = [  # target, method, drafter
    ("mtp", "mtp", None),
    ("mtp-two-layers", "mtp", None),
    ("mla", "mtp", None),
    ("gemma", "mtp", "assistant"),
    ("dense", "eagle", "eagle"),
    ("dense", "eagle3", "eagle3"),
    ("moe", "eagle3", "eagle3-speculators"),
    ("dense", "dflash", "dflash"),
    ("fp8", "dflash", "dflash-speculators"),
    ("dense", "dspark", "dspark"),
    ("moe", "dspark", "dspark-speculators"),
    ("built-in-dspark", "dspark", None),
    ("dense", "draft_model", "small"),
    ("dense", "ngram", None),
    ("moe", "ngram_gpu", None),
    ("dense", "suffix", None),
    ("dense", "none", None),
]
# Pairs that a random draw would seldom make.
RARE = [
    ("deepseek-v41", "mtp", None),
    ("qwen4", "suffix", None),
    ("dense", "eagle3", "peagle"),
    ("dense", "eagle3", "eagle3-mistral-layers"),
    ("dense", "dflash", "xpress-speculators"),
    ("omni", "dspark", "dspark-omni"),
    ("omni", "dspark", "dspark"),
    ("dense", "draft_model", "small-other-vocabulary"),
]
RARE_CHANGES = [
    {"speculation": {"drafter": "./models/eagle3-three-heads"}, "hardware": {"tensor_parallel": 2}},
    {"speculation": {"options": {"max_model_len": 4096}}, "target": {"max_model_len": 2048}},
]
SLOW_TO_REFUSE = ("peagle", "eagle3-mistral-layers", "xpress-speculators")  # vLLM retries these after a pause
METHODS = ["mtp", "eagle", "eagle3", "dflash", "dspark", "dfly", "draft_model", "ngram", "suffix", "mimo_mtp", "medusa"]
WATERMARK = {"algorithm": "dual_key_gumbel", "key": 7}
PRODUCER = {"kv_connector": "ExampleConnector", "kv_role": "kv_producer"}

# The values of each key: some that vLLM takes, and some that it does not.
OPTIONS = {
    "draft_tensor_parallel_size": [1, 2, 4, 0],
    "draft_decode_context_parallel_size": [1, 2],
    "tensor_parallel_size": [1],
    "max_model_len": [1024, "2048", 4096, 16384],
    "enforce_eager": [True, "sometimes"],
    "attention_backend": ["TRITON_ATTN", "triton_attn", "auto", "ROCM_AITER_UNIFIED_ATTN", "ROCM_AITER"],
    "moe_backend": ["triton", "aiter", "fastest"],
    "kv_cache_dtype": ["fp8", "auto"],
    "quantization": ["fp8", "fp7"],
    "draft_sample_method": ["greedy", "probabilistic", "gumbel"],
    "rejection_sample_method": ["standard", "block", "fly", "synthetic", "strict"],
    "synthetic_acceptance_length": [2],
    "fly_window_size": [1, 5, 0],
    "fly_entropy_threshold": [0.5, -1],
    "enable_adaptive_verification": [True, False],
    "parallel_drafting": [True, False],
    "use_local_argmax_reduction": [True, 2],
    "draft_lm_head_quantization": ["fp8", "int4"],
    "index_share_for_mtp_iteration": [True, False],
    "dspark_draft_topk": [16, 0, 5000],
    "xpress_topc": [8],
    "speculator_options": [{"depth": 2}],
    "prefill_context_kv_only": [True, False],
    "prompt_lookup_min": [2, 6, 0],
    "prompt-lookup-max": [4, "four"],
    "suffix_decoding_max_tree_depth": [16, 0],
    "suffix_decoding_max_cached_requests": [0, -1],
    "suffix_decoding_corpus_tokens": [0, 2**31],
    "subfolder": ["drafter"],
    "disable_by_batch_size": [32],
    "disable_padded_drafter_batch": [True],
    "use_heterogeneous_vocab": [True],
}
ARGS = {
    "max-num-seqs": [1, 64, 2048, 32768, 0, "many"],
    "max-num-batched-tokens": [2, 4, 8, 512, 2048, "16K", "1.5K"],
    "max-num-active-seqs": [8, 4096],
    "long-prefill-token-threshold": [512, 16384],
    "enable-chunked-prefill": [True, False],
    "enable-prefix-caching": [True, False, "maybe"],
    "enable-lora": [True],
    "enforce-eager": [True],
    "optimization-level": [0, 1, 2, 3],
    "performance-mode": ["throughput", "fast"],
    "async-scheduling": [True, False],
    "distributed-executor-backend": ["mp", "slurm"],
    "kv-sharing-fast-prefill": [True],
    "enable-expert-parallel": [True],
    "enable-eplb": [True],
    "decode-context-parallel-size": [1, 2, 3],
    "attention-backend": ["TRITON_ATTN", "ROCM_AITER_FA", "TRITON_MLA", "FLASH"],
    "compilation-config": [{"cudagraph_mode": "PIECEWISE"}, {"mode": 3}, {"level": 3}, "{broken"],
    "compilation-config.cudagraph_mode": ["FULL_DECODE_ONLY", "NONE"],
    "dtype": ["bfloat16", "half", "bf16"],
    "kv-cache-dtype": ["fp8", "float16", "bfloat16", "fp4"],
    "quantization": ["fp8", "awq", "gguf"],
    "gpu-memory-utilization": [0.9, 90, 0],
    "block-size": [16, -16, True],
    "seed": [1, False, [1, 2]],
    "max-num-batched": [8192],
    "max-num": [8],
    "disable-log-requests": [True],
    "enable-auto-tool-choice": [True],
    "tool-call-parser": ["hermes"],
    "enable-log-outputs": [True],
    "watermark-config": [WATERMARK, {"key": 7}],
    "per-request-spec-decode-metrics": ["detailed", "none"],
    "fail-on-environ-validation": [True],
    "hf-overrides": [{"max_position_embeddings": 32768}],
}
ENV = {
    "VLLM_USE_V2_MODEL_RUNNER": [0, 1],
    "VLLM_MARLIN_INPUT_DTYPE": ["int8"],
    "VLLM_ATTENTION_BACKEND": ["TRITON_ATTN"],
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN": [1],
    "VLLM_ENGINE_READY_TIMEOUT_S": [1200],
}
ADAPTIVE = {"enable_adaptive_verification": True}
SAMPLED = {"draft_sample_method": "probabilistic"}
SYNTHETIC = {"rejection_sample_method": "synthetic"}
# Settings that matter only together: options, args, hardware.
TOGETHER = [
    (ADAPTIVE, {"enable-lora": True}, {}),
    (ADAPTIVE, {"enforce-eager": True}, {}),
    (ADAPTIVE, {"compilation-config": {"cudagraph_mode": "PIECEWISE"}}, {}),
    (ADAPTIVE, {"optimization-level": 1}, {}),
    (ADAPTIVE, {}, {"pipeline_parallel": 2}),
    (ADAPTIVE | {"use_local_argmax_reduction": True}, {}, {}),
    (SAMPLED | {"use_local_argmax_reduction": True}, {}, {}),
    (SAMPLED, {"watermark-config": WATERMARK}, {}),
    (SAMPLED | {"rejection_sample_method": "block"}, {"watermark-config": WATERMARK}, {}),
    (SYNTHETIC | {"synthetic_acceptance_length": 2.5}, {}, {}),
    (SYNTHETIC | {"synthetic_acceptance_length": 9}, {}, {}),
    (SYNTHETIC | {"synthetic_acceptance_rates": [0.9, 0.7, 0.5, 0.2]}, {}, {}),
    (SYNTHETIC | {"synthetic_acceptance_rates": [0.5, 0.7, 0.5, 0.2]}, {}, {}),
    ({"rejection_sample_method": "fly", "fly_window_size": 4}, {}, {}),
    ({"prompt_lookup_min": 6, "prompt_lookup_max": 4}, {}, {}),
    ({"prefill_context_kv_only": True}, {"kv-transfer-config": PRODUCER}, {}),
    ({"draft_tensor_parallel_size": 2}, {}, {"tensor_parallel": 4}),
    ({"draft_tensor_parallel_size": 1}, {}, {"tensor_parallel": 2}),
    ({}, {"max-num-seqs": 64, "max-num-batched-tokens": 32}, {}),
    ({}, {"enable-lora": True, "max-num-batched-tokens": 2048}, {}),
    ({}, {"max-num-seqs": 1, "max-num-batched-tokens": 4}, {}),
    ({}, {"max-num-seqs": 1, "max-num-batched-tokens": 5}, {}),
    ({}, {"enable-chunked-prefill": False, "max-num-batched-tokens": 4096}, {}),
    ({}, {"async-scheduling": True, "distributed-executor-backend": "mp"}, {}),
    ({}, {"attention-backend": "TRITON_ATTN", "attention-config": {"backend": "TRITON_ATTN"}}, {}),
    ({}, {"decode-context-parallel-size": 2}, {"tensor_parallel": 4}),
    ({}, {"decode-context-parallel-size": 3}, {"tensor_parallel": 12, "nodes": 2}),
    ({}, {"distributed-executor-backend": "ray"}, {"tensor_parallel": 2, "nodes": 2}),
]


def _folder(name):
    return name and f"./models/{name}"


def _one_of(table):
    def draw(rng):
        key = rng.choice(list(table))
        return {key: rng.choice(table[key])}

    return draw


def _together(rng):
    options, args, hardware = rng.choice(TOGETHER)
    return {"speculation": {"options": options}, "vllm": {"args": args}, "hardware": hardware}


def _drafter(rng):
    return _folder(rng.choice([None, *(name for name in DRAFTERS if name not in SLOW_TO_REFUSE)]))


def _schedule(rng):
    return rng.choice([[[1, 8, 3], [9, 64, 0]], [[1, 8, 9]], [[2, 8, 3]], [[1, 8, 3], [8, 64, 1]]])


LAYOUTS = {
    "tensor_parallel": [2, 2, 3, 4, 4, 5, 6, 8],
    "pipeline_parallel": [2],
    "data_parallel": [2],
    "nodes": [2],
}
MUTATIONS = [  # weight, mutation
    (6, lambda rng: {"speculation": {"options": _one_of(OPTIONS)(rng)}}),
    (6, lambda rng: {"vllm": {"args": _one_of(ARGS)(rng)}}),
    (4, _together),
    (3, lambda rng: {"hardware": _one_of(LAYOUTS)(rng)}),
    (2, lambda rng: {"speculation": {"proposal_length": rng.choice([1, 2, 3, 5, 7, 8, 16])}}),
    (2, lambda rng: {"speculation": {"drafter": _drafter(rng)}}),
    (1, lambda rng: {"speculation": {"method": rng.choice(METHODS)}}),
    (1, lambda rng: {"speculation": {"schedule": _schedule(rng)}}),
    (1, lambda rng: {"target": {"model": _folder(rng.choice(list(TARGETS)))}}),
    (1, lambda rng: {"target": {"max_model_len": rng.choice([2048, "4k", "8K", 8193, "auto"])}}),
    (1, lambda rng: {"vllm": {"env": _one_of(ENV)(rng)}}),
]


def sound_recipe(target, method, drafter):
    return {
        "recipe": 1,
        "target": {"model": _folder(target)},
        "speculation": {"method": method, "drafter": _folder(drafter), "proposal_length": 4},
        "hardware": {"gpu": "MI300X"},
        "vllm": {"version": "0.35.0"},
    }


def merged(recipe, change):
    both = {key: merged(recipe[key], value) for key, value in change.items() if _are_mappings(recipe.get(key), value)}
    return recipe | change | both


def _are_mappings(*values):
    return all(isinstance(value, dict) for value in values)


def mutated_recipes(count, seed):
    rng = random.Random(seed)
    weights, mutations = zip(*MUTATIONS, strict=True)
    recipes = [sound_recipe(*pair) for pair in (*SOUND, *RARE)]
    recipes += [merged(sound_recipe("dense", "eagle3", "eagle3"), change) for change in RARE_CHANGES]
    while len(recipes) < count:
        recipe = sound_recipe(*rng.choice(SOUND))
        for mutation in rng.choices(mutations, weights, k=rng.choice([1, 1, 2, 3])):
            recipe = merged(recipe, mutation(rng))
        if recipe not in recipes:
            recipes.append(recipe)
    return recipes

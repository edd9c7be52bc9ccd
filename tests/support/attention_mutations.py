"""Seeded recipes that differ in what they ask of attention backends and graphs."""

import random

from tests.support.mutations import merged, sound_recipe

PAIRS = [  # target, method, drafter
    ("dense", "none", None),
    ("dense", "eagle3", "eagle3"),
    ("dense", "eagle3", "eagle3-odd-heads"),
    ("dense", "dflash", "dflash"),
    ("dense", "dflash", "dflash-causal"),
    ("dense", "dflash", "dflash-odd-heads"),
    ("dense", "dspark", "dspark"),
    ("dense", "draft_model", "small"),
    ("odd-heads", "eagle3", "eagle3"),
    ("wide-heads", "ngram", None),
    ("wide-heads", "dflash", "dflash"),
    ("float16", "ngram", None),
    ("sinks", "eagle3", "eagle3"),
    ("hybrid", "mtp", None),
    ("mtp", "mtp", None),
    ("mla", "mtp", None),
    ("mla", "eagle3", "eagle3"),
    ("mla", "dflash", "dflash"),
    ("gemma", "mtp", "assistant"),
    ("gemma-wide", "ngram", None),
]
BACKENDS = [
    *("TRITON_ATTN", "ROCM_ATTN", "ROCM_AITER_FA", "ROCM_AITER_UNIFIED_ATTN") * 3,
    *("TRITON_MLA", "ROCM_AITER_MLA") * 2,
    *("ROCM_AITER_TRITON_MLA", "ROCM_AITER_MLA_SPARSE", "FLEX_ATTENTION", "TURBOQUANT", "ROCM_OCTAVE"),
    *("ROCM_SEGMENTED_ATTN", "FLASH_ATTN", "FLASHINFER"),
]
CACHE_TYPES = [
    *("auto", "fp8", "fp8", "fp8_e4m3", "fp8_e5m2", "fp8_per_token_head", "int8_per_token_head", "fp8_ds_mla"),
    *("fp8_inc", "nvfp4", "turboquant_k8v4", "ultraquant_4bit", "octave_k3v4"),
]
AITER = "VLLM_ROCM_USE_AITER"
VARIABLES = [
    *[{AITER: 1}] * 3,
    {AITER: 0},
    {AITER: 1, f"{AITER}_MHA": 0},
    {AITER: 1, f"{AITER}_MLA": 0},
    {AITER: 1, f"{AITER}_UNIFIED_ATTENTION": 1},
    {AITER: 1, "VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT": 1},
    {"VLLM_KV_CACHE_LAYOUT": "NHD"},
    {"VLLM_KV_CACHE_LAYOUT": "HND"},
    {"VLLM_KV_CACHE_LAYOUT": "LHBNC"},
    {"VLLM_BATCH_INVARIANT": 1},
]
CONNECTOR = {"kv_connector": "ExampleConnector", "kv_role": "kv_both"}
OTHER_NEEDS = [
    {"dtype": "float32"},
    {"dtype": "half"},
    {"kv-transfer-config": CONNECTOR},
]
GRAPH_FLAGS = {
    "max-cudagraph-capture-size": [3, 16, 100, 300, 1024, 0],
    "cudagraph-capture-sizes": [[1, 2, 4], [5, 40, 333], [16], [8, 2048]],
    "max-num-batched-tokens": [100, 300, 2048],
    "performance-mode": ["interactivity", "throughput"],
    "optimization-level": [0, 1],
    "enforce-eager": [True],
}
GRAPH_KEYS = {
    "cudagraph_mode": ["NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_DECODE_ONLY"],
    "mode": [0, 3],
    "max_cudagraph_capture_size": [24, 700],
    "max_decode_cudagraph_capture_requests": [0, 8, 100, 1024],
    "max_decode_cudagraph_capture_tokens": [64, 1000],
    "max_prefill_cudagraph_capture_tokens": [0, 50, 2048],
    "decode_cudagraph_capture_request_sizes": [[1, 2, 4], [8, 200]],
    "prefill_cudagraph_capture_token_sizes": [[8, 64], [1000]],
}
SCHEDULES = [[[1, 8, 3], [9, 64, 0]], [[1, 100, 7], [200, 300, 1]], [[1, 4, 1], [5, 6, 9]]]


def _args(**args):
    return {"vllm": {"args": {name.replace("_", "-"): value for name, value in args.items()}}}


def _options(**options):
    return {"speculation": {"options": options}}


def _one_of(table, rng):
    key = rng.choice(list(table))
    return {key: rng.choice(table[key])}


MUTATIONS = [  # chance, mutation
    (0.35, lambda rng: _args(attention_backend=rng.choice(BACKENDS))),
    (0.25, lambda rng: _options(attention_backend=rng.choice(BACKENDS))),
    (0.25, lambda rng: _args(kv_cache_dtype=rng.choice(CACHE_TYPES))),
    (0.10, lambda rng: _options(kv_cache_dtype=rng.choice(CACHE_TYPES))),
    (0.20, lambda rng: _args(block_size=rng.choice([1, 8, 16, 24, 32, 64, 128]))),
    (0.50, lambda rng: {"vllm": {"env": rng.choice(VARIABLES)}}),
    (0.10, lambda rng: _args(**rng.choice(OTHER_NEEDS))),
    (0.05, lambda rng: _options(enable_adaptive_verification=True)),
    (0.60, lambda rng: _args(max_num_seqs=rng.choice([1, 5, 16, 33, 64, 100, 128, 600]))),
    (0.30, lambda rng: _args(**_one_of(GRAPH_FLAGS, rng))),
    (0.30, lambda rng: _args(compilation_config=_one_of(GRAPH_KEYS, rng))),
    (0.15, lambda rng: _args(compilation_config=_one_of(GRAPH_KEYS, rng))),
    (0.60, lambda rng: {"speculation": {"proposal_length": rng.choice([1, 2, 3, 6, 7])}}),
    (0.15, lambda rng: {"speculation": {"schedule": rng.choice(SCHEDULES)}}),
    (0.20, lambda rng: {"smoke": {"concurrency": [1, rng.choice([4, 64, 200])]}}),
]


def attention_recipes(count, seed, gpu):
    rng = random.Random(seed)
    for _ in range(count):
        recipe = merged(sound_recipe(*rng.choice(PAIRS)), {"hardware": {"gpu": gpu}})
        for chance, mutation in MUTATIONS:
            change = mutation(rng) if rng.random() < chance else {}
            if "speculation" not in change or recipe["speculation"]["method"] != "none":
                recipe = merged(recipe, change)
        yield recipe

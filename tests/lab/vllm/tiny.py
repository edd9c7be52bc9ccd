"""A target and a drafter for every method, without weights: serve with `--load-format dummy`.

| Method                 | Target | Drafter                |
|------------------------|--------|------------------------|
| eagle3, dflash, dspark | qwen3  | eagle3, dflash, dspark |
| native mtp             | mimo   |                        |
| Gemma 4 mtp            | gemma4 | gemma4-assistant       |
"""

import json
from pathlib import Path

from tests.lab.vllm.scripts import refresh

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH, VOCABULARY, TARGET_LAYERS, TAPPED_LAYERS, MASK_TOKEN = 128, 49152, 8, [1, 3, 5], 3


def _decoder(model_type, layers, **extra):
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": WIDTH,
        "intermediate_size": 2 * WIDTH,
        "num_attention_heads": 2,
        "head_dim": 64,
        "max_position_embeddings": 4096,
        "vocab_size": VOCABULARY,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "dtype": "bfloat16",
        **extra,
    }


def _dense(architecture, model_type, layers, **extra):
    return _decoder(model_type, layers, architectures=[architecture], **extra) | {
        "num_key_value_heads": 2,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
    }


def _gemma(layers, **extra):
    return _decoder("gemma4_text", layers, **extra) | {
        "layer_types": ["sliding_attention", "full_attention"] * (layers // 2),
        "sliding_window": 128,
        "num_key_value_heads": 1,
        "global_head_dim": 128,
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
    }


def _block_drafter(architecture, block_size, **extra):
    return _dense(architecture, "qwen3", 1, block_size=block_size, num_target_layers=TARGET_LAYERS, **extra)


TAPS = {"mask_token_id": MASK_TOKEN, "target_layer_ids": TAPPED_LAYERS}
TARGETS = {
    "qwen3": _dense("Qwen3ForCausalLM", "qwen3", TARGET_LAYERS),
    "mimo": _dense("MiMoForCausalLM", "qwen2", 2, num_nextn_predict_layers=1),
    "gemma4": _gemma(4, architectures=["Gemma4ForCausalLM"]),
}
DRAFTERS = {
    "eagle3": _dense("LlamaForCausalLMEagle3", "llama", 1, draft_vocab_size=VOCABULARY),
    "dflash": _block_drafter("DFlashDraftModel", 8, dflash_config=TAPS),
    "dspark": _block_drafter("Qwen3DSparkModel", 7, markov_rank=16, enable_confidence_head=False, **TAPS),
    "gemma4-assistant": {
        "architectures": ["Gemma4AssistantForCausalLM"],
        "model_type": "gemma4_assistant",
        "dtype": "bfloat16",
        "backbone_hidden_size": WIDTH,
        "text_config": _gemma(2, hidden_size=WIDTH // 2, num_kv_shared_layers=2),
    },
}


def write(folder):
    for name, config in (TARGETS | DRAFTERS).items():
        refresh(folder / name / "config.json", json.dumps(config, indent=2))
    for name in TARGETS:
        for file in ("tokenizer.json", "tokenizer_config.json"):
            if not (folder / name / file).exists():
                refresh(folder / name / file, _download(file))


def _download(file):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(TOKENIZER, file)).read_text()

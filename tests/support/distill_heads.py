"""Tiny checkpoints of drafters that read hidden states, in the layouts that published ones have."""

import copy
import json

import torch
from safetensors.torch import save_file

from specrecipe.base.methods import method_named
from specrecipe.distill.heads.blueprint import blueprint_of
from specrecipe.distill.heads.checkpoint import HeadDrafter, network_of
from specrecipe.facts.checkpoints.config import Config
from specrecipe.facts.checkpoints.drafters import drafter_facts
from tests.support.distill_models import RECURRENT_FAMILIES, WORDS, tiny_model

WIDTH, TARGET_LAYERS, KEPT_WORDS, WINDOW = 64, 8, 12, 8
# The lab builds vLLM's attention for no narrower head.
SHAPE = {"hidden_size": WIDTH, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE |= {"head_dim": 64, "vocab_size": len(WORDS)}
_LAYERS = SHAPE | {"max_position_embeddings": 256, "hidden_act": "silu", "rms_norm_eps": 1e-6, "dtype": "float32"}
_BLOCK = _LAYERS | {"model_type": "qwen3", "num_hidden_layers": 2, "num_target_layers": TARGET_LAYERS}
_TAPS = {"mask_token_id": 1, "target_layer_ids": [0, 3, 7]}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW, "use_sliding_window": True}
HEADS = {
    "dflash": _BLOCK | _MIXED | {"architectures": ["DFlashDraftModel"], "block_size": 8, "dflash_config": _TAPS},
    "dspark": _BLOCK
    | _TAPS
    | {"architectures": ["Qwen3DSparkModel"], "block_size": 7, "markov_rank": 8, "enable_confidence_head": True},
    "eagle3": _LAYERS
    | {
        "architectures": ["LlamaForCausalLMEagle3"],
        "model_type": "llama",
        "num_hidden_layers": 1,
        "draft_vocab_size": KEPT_WORDS,
    },
}
# The partial configs of the public data lack keys that the real ones have.
REFUSED = {
    "lightseekorg/kimi-k2.5-eagle3-mla": "MLA attention.*TorchSpec",
    "z-lab/Qwen3.8-27B-DFlash2": "DFlash2DraftModel is not a kind of dflash.*speculators",
    "z-lab/Kimi-K2.5-DFlash": "does not state intermediate_size",
    "z-lab/Qwen3.5-27B-DFlash": "does not state intermediate_size, num_attention_heads",
    "z-lab/gemma-4-26B-A4B-it-DFlash": "does not state model_type, architectures",
    "z-lab/gemma-4-31B-it-DFlash": "does not state intermediate_size",
}


def head_target(family="qwen3", seed=0):
    """Sharp like a trained model, and deep enough for EAGLE-3's default layers."""
    shape = SHAPE | {"num_hidden_layers": TARGET_LAYERS, "max_position_embeddings": 256, "initializer_range": 0.05}
    if family in RECURRENT_FAMILIES:
        shape |= {"layer_types": ["linear_attention", "full_attention"] * 4}
    if family == "gemma4_text":
        shape |= {"layer_types": ["sliding_attention", "full_attention"] * 4, "sliding_window": WINDOW}
        shape |= {"global_head_dim": 128, "hidden_size_per_layer_input": 0, "tie_word_embeddings": False}
    target = tiny_model(seed, family, **shape)
    with torch.no_grad():
        # Random weights alone soon repeat one token for ever, which any drafter gets right.
        embedding = target.get_input_embeddings().weight
        target.lm_head.weight.mul_(8).sub_(4 * embedding)
        embedding *= 1 if family == "gemma4_text" else 8
    return target


def method_of(config):
    return drafter_facts(Config(config), {}, complete=True).get("drafter_format")


def blueprint_for(config, target_layers=TARGET_LAYERS):
    return blueprint_of(config, method_named(method_of(config)), "it", target_layers)


def head_tensors(config, target_layers=TARGET_LAYERS):
    """Random, with what a published checkpoint of that layout holds beside the weights that are trained."""
    torch.manual_seed(3)
    blueprint = blueprint_for(config, target_layers)
    network = network_of(blueprint)
    width, words, kept = network.config.hidden_size, network.config.vocab_size, blueprint.draft_vocabulary
    tensors = {
        name: each + 0.2 * torch.rand_like(each) * (each.dim() == 1) for name, each in network.state_dict().items()
    }
    if kept < words:
        tensors |= {"d2t": torch.full((kept,), words - kept), "t2d": torch.arange(words) >= words - kept}
    # Speculators leaves out what equals the target's. DeepSeek's DSpark has copies of its own.
    has_copies = kept < words if blueprint.is_speculators else blueprint.method.name == "dspark"
    if kept < words or has_copies:
        tensors["lm_head.weight"] = torch.randn(kept, width) / 3
    if has_copies:
        tensors["embed_tokens.weight"] = torch.randn(words, width)
    if config.get("enable_confidence_head"):
        inputs = width + config["markov_rank"] * config.get("confidence_head_with_markov", False)
        tensors |= {"confidence_head.proj.weight": torch.randn(1, inputs), "confidence_head.proj.bias": torch.randn(1)}
    if blueprint.method.name == "eagle3" and not blueprint.is_speculators:
        return {name.replace("layers.0.", "midlayer."): tensor for name, tensor in tensors.items()}
    return tensors


def head_for(target, config):
    return HeadDrafter(blueprint_for(config), head_tensors(config), target, None)


def write_head(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(head_tensors(config), folder / "model.safetensors")


def shrunk(published):
    """A published config with a tiny target's sizes. Its layout, layers and switches stay."""
    config = copy.deepcopy(published)
    if "speculators_config" in config:
        # One partial copy lacks these.
        config.setdefault("speculators_model_type", method_of(config))
        config["transformer_layer_config"].setdefault("hidden_act", "silu")
    layers = config.get("transformer_layer_config", config)
    layers |= SHAPE | {key: None for key in ("bos_token_id", "eos_token_id", "pad_token_id") if key in layers}
    layers |= {"sliding_window": WINDOW} if layers.get("sliding_window") else {}
    if "mrope_section" in (rotary := layers.get("rope_parameters") or {}):
        rotary["mrope_section"] = [12, 10, 10]
    if kept := config.get("draft_vocab_size"):
        config["draft_vocab_size"] = (
            KEPT_WORDS if kept < Config(published).language_model().count("vocab_size") else len(WORDS)
        )
    for section in (config, config.get("dflash_config", {})):
        for key, value in {"mask_token_id": 1, "markov_rank": 8, "num_target_layers": TARGET_LAYERS}.items():
            section |= {key: value} if key in section else {}
        for key in [key for key in section if key.endswith("layer_ids")]:
            section[key] = list(range(1, len(section[key]) + 1))
    return config


def published_heads(shared_data):
    """The configs of every DFlash, DSpark and EAGLE-3 drafter in the public data, by name."""
    files = sorted((shared_data / "checkpoints").glob("*/*/config.json"))
    configs = {f"{file.parent.parent.name}/{file.parent.name}": json.loads(file.read_text()) for file in files}
    return {name: config for name, config in configs.items() if method_of(config) in HEADS}

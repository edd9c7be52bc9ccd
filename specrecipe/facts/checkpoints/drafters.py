"""Recognise a drafter's format, and what it expects of its target, as vLLM reads them."""

from typing import Any

from specrecipe.base.methods import DFLASH, DFLY, DSPARK, EAGLE, EAGLE3, method_named
from specrecipe.facts.checkpoints.config import Config
from specrecipe.facts.checkpoints.layers import SLIDING
from specrecipe.facts.checkpoints.tensors import Tensors

_FORMAT_OF_SPECULATORS_TYPE = dict.fromkeys(("dflash2", "dspine", "xpress"), DFLASH.name)
_FORMAT_BY_WORD_IN_ARCHITECTURE = {
    **{method.name: method.name for method in (DSPARK, DFLY, DFLASH)},
    **dict.fromkeys(("dspine", "lilicorr", "xpress"), DFLASH.name),
}
_MASK_KEYS = ("mask_token_id", "dspark_noise_token_id", "pard_token", "ptd_token_id")


def drafter_facts(config: Config, tensors: Tensors, complete: bool) -> dict[str, Any]:
    text = config.language_model()
    drafter_format = _format(config, tensors)
    if drafter_format is None:
        return _built_in_dspark(text) if text.has("dspark_target_layer_ids") else {}
    speculators = config.section("speculators_config")
    proposals = speculators.sections("proposal_methods")
    facts = {
        "drafter_format": drafter_format,
        "speculators_type": _speculators_type(config),
        "verifier": speculators.section("verifier").text("name_or_path"),
        "intended_length": proposals[0].count("speculative_tokens") if proposals else None,
        "target_hidden_size": _expected_width(text, drafter_format),
        "target_layers": text.count("num_target_layers"),
        "tapped_layers": _tapped_layers(text),
        "draft_vocab_size": text.count("draft_vocab_size"),
    }
    if method_named(drafter_format).in_blocks:
        facts |= _block_facts(text, drafter_format, complete)
    return facts


def _speculators_type(config: Config) -> str | None:
    speculators = config.section("speculators_config")
    if not speculators:
        return None
    return config.text("speculators_model_type") or speculators.text("algorithm")


def _format(config: Config, tensors: Tensors) -> str | None:
    if kind := _speculators_type(config):
        return _FORMAT_OF_SPECULATORS_TYPE.get(kind, kind)
    if config.text("model_type") in ("gemma4_assistant", "gemma4_unified_assistant"):
        return "gemma4_assistant"
    architecture = "".join(config.texts("architectures")[:1]).lower()
    for word, drafter_format in _FORMAT_BY_WORD_IN_ARCHITECTURE.items():
        if word in architecture:
            return drafter_format
    if config.has("dflash_config") or config.text("model_type") == "muse_glimmer_assistant":
        return DFLASH.name
    return _eagle_format(config, architecture, tensors)


def _eagle_format(config: Config, architecture: str, tensors: Tensors) -> str | None:
    """Many EAGLE checkpoints declare a plain Llama architecture, so only their keys and tensors identify them."""
    if "eagle3" in architecture or config.has("draft_vocab_size") or "d2t" in tensors:
        parallel = config.index("ptd_token_id", "pard_token") is not None
        return "peagle" if parallel else EAGLE3.name
    if (fusion := tensors.get("fc.weight")) and len(fusion.shape) == 2:
        outputs, inputs = fusion.shape
        return EAGLE3.name if inputs >= 3 * outputs else EAGLE.name
    is_eagle = architecture.startswith("eagle") and architecture.endswith("forcausallm")
    return EAGLE.name if is_eagle else None


def _expected_width(text: Config, drafter_format: str) -> int | None:
    if drafter_format == "gemma4_assistant":
        return text.count("backbone_hidden_size")
    return text.count("target_hidden_size", "hidden_size")


def _tapped_layers(text: Config) -> tuple[int, ...] | None:
    """Follows `get_eagle3_aux_layers_from_config` in vLLM's eagle3_utils.py."""
    dflash, eagle = text.section("dflash_config"), text.section("eagle_config")
    dspark_offset = 0 if text.text("model_type") == "deepseek_v41" else 1
    places = (
        (text.indices("eagle_aux_hidden_state_layer_ids"), 0),
        (text.indices("aux_hidden_state_layer_ids") if text.has("speculators_config") else (), 0),
        (dflash.indices("target_layer_ids"), 1),
        (text.indices("dspark_target_layer_ids"), dspark_offset),
        (text.indices("target_layer_ids"), 1),
        (dflash.indices("layer_ids") or eagle.indices("layer_ids"), 0),
    )
    for layers, offset in places:
        if layers:
            return tuple(layer + offset for layer in layers)
    return None


def _block_facts(text: Config, drafter_format: str, complete: bool) -> dict[str, Any]:
    dflash = text.section("dflash_config")
    mask_token = dflash.index("mask_token_id")
    anchor = dflash.flag("sample_from_anchor")
    if anchor is None:
        anchor = text.flag("sample_from_anchor")
    if anchor is None:
        anchor = drafter_format == DSPARK.name and not text.has("speculators_config")
    return {
        "mask_token": text.index(*_MASK_KEYS) if mask_token is None else mask_token,
        "block_size": dflash.count("block_size") or text.count("block_size", "dspark_block_size"),
        "sample_from_anchor": anchor,
        "causal": is_causal(text, drafter_format, complete),
    }


def is_causal(text: Config, drafter_format: str, complete: bool) -> bool | None:
    """Follows `_dflash_layer_causal` in vLLM's qwen3_dflash.py, and its speculators reader."""
    if (stated := text.flag("is_causal")) is not None:
        return stated
    if text.text("speculators_model_type") == "dspine":
        return True
    if (stated := text.section("dflash_config").flag("causal")) is not None:
        return stated
    if drafter_format == DFLASH.name and text.has("speculators_config"):
        looks_ahead = text.flag("sliding_window_non_causal")
        return None if looks_ahead is None and not complete else looks_ahead is False
    if kinds := text.texts("layer_types"):
        return set(kinds) == {SLIDING}
    return False if complete else None


def _built_in_dspark(text: Config) -> dict[str, Any]:
    return {
        "built_in_dspark": True,
        "tapped_layers": _tapped_layers(text),
        "mask_token": text.index(*_MASK_KEYS),
        "block_size": text.count("dspark_block_size"),
        "sample_from_anchor": text.flag("sample_from_anchor") is not False,
    }

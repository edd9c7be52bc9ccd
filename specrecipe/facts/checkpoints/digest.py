"""Build a Checkpoint from a config.json and, if they were read, the tensor headers."""

from typing import Any

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.config import Config
from specrecipe.facts.checkpoints.counting import counted_bytes
from specrecipe.facts.checkpoints.drafters import drafter_facts
from specrecipe.facts.checkpoints.layers import cache_facts
from specrecipe.facts.checkpoints.quantization import read_quantization
from specrecipe.facts.checkpoints.tensors import Tensors, tensor_facts

_LENGTH_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "seq_length",
    "max_target_positions",
    "max_sequence_length",
    "max_seq_length",
    "seq_len",
)
_ROPE_WITH_FACTOR_INCLUDED = frozenset({"su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling"})
_MTP_KEYS = (
    "mtp_num_hidden_layers",
    "num_mtp_modules",
    "num_nextn_predict_layers",
    "num_mtp_layers",
)


def digest(
    model: str,
    origin: str,
    values: dict[str, Any],
    tensors: Tensors | None = None,
    *,
    complete: bool = True,
) -> Checkpoint:
    """Summarise a config. If `complete` is False, missing keys stay unknown instead of getting defaults."""
    config = Config(values)
    text = config.language_model()
    quantization = read_quantization(text)
    checkpoint = Checkpoint(
        model,
        origin,
        complete=complete,
        architectures=config.texts("architectures"),
        model_type=config.text("model_type"),
        text_model_type=text.text("model_type"),
        multimodal=config.has("vision_config", "audio_config", "thinker_config"),
        bidirectional_images=text.text("use_bidirectional_attention") == "vision",
        remote_code=config.has("auto_map"),
        dtype=text.text("dtype", "torch_dtype"),
        quantization=quantization.method,
        weight_format=quantization.weight_format,
        unquantized_mtp=quantization.excludes_mtp,
        kv_cache_bits=quantization.kv_cache_bits,
        mtp_layers=text.count(*_MTP_KEYS) or text.section("mtp_config").count(*_MTP_KEYS),
        **_shape(text, complete),
        **_context(text, complete),
        **cache_facts(text),
        **drafter_facts(config, tensors or {}, complete),
    )
    return checkpoint._replace(
        counted_bytes=counted_bytes(text, checkpoint, quantization.bits),
        **(tensor_facts(tensors, checkpoint.layers) if tensors else {}),
    )


def _shape(text: Config, complete: bool) -> dict[str, Any]:
    hidden_size = text.count("hidden_size", "n_embd", "d_model")
    heads = text.count("num_attention_heads", "n_head", "n_heads")
    kv_heads = text.count(
        "num_key_value_heads",
        "num_kv_heads",
        "n_head_kv",
        "multi_query_group_num",
        "num_attention_groups",
    )
    head_dim = text.count("head_dim")
    if complete and hidden_size and heads:
        kv_heads = 1 if text.has("multi_query") and not kv_heads else kv_heads or heads
        head_dim = head_dim or hidden_size // heads
    return {
        "hidden_size": hidden_size,
        "layers": text.count("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
        "attention_heads": heads,
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "vocab_size": text.count("vocab_size"),
        "experts": text.count("num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts"),
    }


def _context(text: Config, complete: bool) -> dict[str, Any]:
    """Follows `_get_and_verify_max_len` in vLLM's config/model.py."""
    rope = text.section("rope_scaling") or text.section("rope_parameters")
    rope = rope.section("full_attention") or rope
    rope_type = rope.text("rope_type", "type") or ("default" if complete else None)
    factor = rope.number("factor")
    lengths = [length for key in _LENGTH_KEYS if (length := text.count(key))]
    context = text.count("model_max_length") or min(lengths, default=None)
    already_scaled = rope_type in _ROPE_WITH_FACTOR_INCLUDED or "gemma3" in (text.text("model_type") or "")
    if context and factor and not already_scaled:
        context = int(context * factor)
    return {
        "context_length": context,
        "rope_type": rope_type,
        "rope_factor": factor,
        "rope_original_positions": rope.count("original_max_position_embeddings"),
    }

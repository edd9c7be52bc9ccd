"""Count a model's weights from its config, leaving out whatever is in doubt."""

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.config import Config

_GATED_ACTIVATIONS = (None, "silu", "swish", "swiglu", "swigluoai")
_COUNTABLE_EXPERT_KEYS = ("moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
_UNCOUNTABLE_KEYS = ("moe_latent_size", "moe_layers_enum", "routed_expert_hidden_size")


def counted_bytes(text: Config, shape: Checkpoint, bits: int | None) -> int | None:
    """A lower bound that counts every matrix at `bits`, and omits norms, biases, scales, encoders and the MTP head.

    A drafter is counted without its embeddings and output head, which it may share with its target.
    """
    if not (bits and shape.hidden_size and shape.layers) or shape.full_layers is None:
        return None
    if text.has(*_UNCOUNTABLE_KEYS):
        return None
    rows = _attention_rows(text, shape) + _feed_forward_rows(text, shape, shape.layers)
    matrices = rows * shape.hidden_size + _latent_expansion(text, shape) * shape.layers
    if not matrices:
        return None
    embeddings = 0 if shape.drafter_format else (shape.vocab_size or 0) * shape.hidden_size
    head = embeddings if text.flag("tie_word_embeddings") is False else 0
    return (matrices + head) * bits // 8 + embeddings * 2


def _attention_rows(text: Config, shape: Checkpoint) -> int:
    """Parameters of all attention layers, divided by the hidden size."""
    heads, full = shape.attention_heads or 0, shape.full_layers or 0
    if shape.mla_width:
        queries = text.count("q_lora_rank") or heads * _mla_query_dim(text)
        return full * (queries + shape.mla_width + heads * (shape.value_head_dim or 0))
    query_sets = 3 if text.has("attn_output_gate") else 2
    kv_heads, head_dim = shape.kv_heads or 0, shape.head_dim or 0
    own_kv = 0 if shape.kv_shared_layers else 2
    full_kv = min(own_kv, 1) if text.has("attention_k_eq_v") else own_kv
    full_heads = query_sets * heads + full_kv * (shape.global_kv_heads or kv_heads)
    keys = (shape.linear_key_heads or 0) * (shape.linear_key_dim or 0)
    values = (shape.linear_value_heads or 0) * (shape.linear_value_dim or 0)
    return (
        full * full_heads * (shape.global_head_dim or head_dim)
        + (shape.sliding_layers or 0) * (query_sets * heads + own_kv * kv_heads) * head_dim
        + (shape.linear_layers or 0) * (2 * keys + 3 * values)
    )


def _mla_query_dim(text: Config) -> int:
    return (text.count("qk_nope_head_dim") or 0) + (text.count("qk_rope_head_dim") or 0)


def _latent_expansion(text: Config, shape: Checkpoint) -> int:
    """Parameters of one MLA layer's up-projections."""
    head_width = (text.count("qk_nope_head_dim") or 0) + (shape.value_head_dim or 0)
    queries = (text.count("q_lora_rank") or 0) * _mla_query_dim(text)
    keys_and_values = (text.count("kv_lora_rank") or 0) * head_width
    return (shape.attention_heads or 0) * (queries + keys_and_values)


def _feed_forward_rows(text: Config, shape: Checkpoint, layers: int) -> int:
    """Parameters of all feed-forward layers, divided by the hidden size."""
    activation = text.text("hidden_act", "hidden_activation", "activation_function")
    gated = activation in _GATED_ACTIVATIONS or "gemma" in (shape.text_model_type or "")
    matrices = 3 if gated else 2
    dense = text.count("dense_intermediate_size", "intermediate_size") or 0
    if not shape.experts:
        return matrices * layers * dense
    expert = text.count(*_COUNTABLE_EXPERT_KEYS) or 0
    shared = text.count("shared_expert_intermediate_size", "shared_intermediate_size")
    shared = shared or expert * (text.count("n_shared_experts") or 0)
    sparse_layers = _sparse_layers(text, layers)
    # Gemma 4 keeps the dense block beside the experts in every layer.
    dense_layers = layers if text.has("enable_moe_block") else layers - sparse_layers
    return matrices * (sparse_layers * (shape.experts * expert + shared) + dense_layers * dense)


def _sparse_layers(text: Config, layers: int) -> int:
    if pattern := text.indices("moe_layer_freq"):
        return sum(map(bool, pattern[:layers]))
    if kinds := text.texts("mlp_layer_types"):
        return sum(kind != "dense" for kind in kinds[:layers])
    leading = text.count("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index")
    steps = (
        "moe_layer_freq",
        "decoder_sparse_step",
        "interleave_moe_layer_step",
        "moe_layer_interval",
    )
    sparse = (layers - (leading or 0)) // (text.count(*steps) or 1)
    return max(0, sparse - len(text.indices("mlp_only_layers")))

"""Bytes of cache on one tensor-parallel rank, before vLLM pads them to whole pages."""

from specrecipe.facts.checkpoints import Checkpoint


def attention_bytes(
    model: Checkpoint, tensor_parallel: int, bits: int, full_tokens: int, sliding_tokens: int
) -> int | None:
    """Keys and values of one request. None where the model's layers have no formula here."""
    if model.full_layers is None or not model.layers:
        return None
    full = _elements(model, tensor_parallel, model.global_kv_heads, model.global_head_dim)
    sliding = _elements(model, tensor_parallel, None, None)
    if full is None or sliding is None:
        return None
    owners = max(0, model.layers - (model.kv_shared_layers or 0))
    full_layers = model.full_layers * owners // model.layers
    sliding_layers = (model.sliding_layers or 0) * owners // model.layers
    return (full_layers * full * full_tokens + sliding_layers * sliding * sliding_tokens) * bits // 8


def token_bytes(model: Checkpoint, tensor_parallel: int, bits: int) -> int | None:
    """Keys and values of one token in one full-attention layer."""
    elements = _elements(model, tensor_parallel, model.global_kv_heads, model.global_head_dim)
    return elements and elements * bits // 8


def state_bytes(model: Checkpoint, tensor_parallel: int, conv_bits: int, state_bits: int, drafts: int) -> int:
    """One gated-delta state of every linear-attention layer. Drafts lengthen its convolution."""
    keys = (model.linear_key_heads or 0) * (model.linear_key_dim or 0)
    values = (model.linear_value_heads or 0) * (model.linear_value_dim or 0)
    convolution = (2 * keys + values) * ((model.linear_conv_kernel or 1) - 1 + drafts)
    recurrent = values * (model.linear_key_dim or 0)
    return (model.linear_layers or 0) * (convolution * conv_bits + recurrent * state_bits) // 8 // tensor_parallel


def _elements(model: Checkpoint, tensor_parallel: int, heads: int | None, width: int | None) -> int | None:
    """Cached elements for one token in one layer. Every rank holds the whole MLA latent, or at least one KV head."""
    if model.mla_width:
        return model.mla_width
    heads, width = heads or model.kv_heads, width or model.head_dim
    if not (heads and width):
        return None
    return max(1, heads // tensor_parallel) * (width + (model.value_head_dim or width))

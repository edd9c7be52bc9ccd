"""The cache blocks of a model with linear-attention layers, each of whose pages must hold one layer's state."""

from specrecipe.plan.memory.cache import state_bytes, token_bytes
from specrecipe.plan.memory.serving import Serving

_SMALLEST_KERNEL_BLOCK = 16


def block_bytes(serving: Serving) -> int:
    """A lower bound. vLLM groups layers by the rarest kind of cache, and a block has a page for each of a group."""
    target, drafter = serving.target, serving.drafter
    kinds = [target.full_layers, target.sliding_layers, target.linear_layers]
    if serving.has_drafter:
        kinds += [drafter.full_layers, drafter.sliding_layers] if drafter and drafter.full_layers is not None else [1]
    layers = min(filter(None, kinds), default=0)
    return layers * _state_page(serving) // serving.layout.pipeline_parallel


def block_tokens(serving: Serving, block_size: int | None = None) -> int | None:
    """The fewest tokens whose keys and values fill such a page. None for a model with no formula for either."""
    page, token = _state_page(serving), token_bytes(serving.target, serving.layout.tensor_parallel, serving.cache_bits)
    step = block_size or _SMALLEST_KERNEL_BLOCK
    return -(-page // (token * step)) * step if page and token else None


def _state_page(serving: Serving) -> int:
    drafts = 0 if serving.replays_states else serving.proposal_length
    size = state_bytes(serving.target, serving.layout.tensor_parallel, serving.conv_bits, serving.state_bits, drafts)
    return size // (serving.target.linear_layers or 1)

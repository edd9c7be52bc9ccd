"""Cache blocks for a model with linear-attention layers. Each page of a block must hold the state of one layer."""

from specrecipe.plan.memory.cache import state_bytes, token_bytes
from specrecipe.plan.memory.serving import Serving

_SMALLEST_KERNEL_BLOCK = 16


def block_bytes(serving: Serving) -> int:
    """A lower bound on the size of a block.

    vLLM puts layers in groups as large as the count of the rarest kind of layer. A block has one page for each layer in
    a group.
    """
    target, drafter = serving.target, serving.drafter
    kinds = [target.full_layers, target.sliding_layers, target.linear_layers]
    if serving.has_drafter:
        kinds += [drafter.full_layers, drafter.sliding_layers] if drafter and drafter.full_layers is not None else [1]
    layers = min(filter(None, kinds), default=0)
    return layers * _state_page(serving) // serving.layout.pipeline_parallel


def block_tokens(serving: Serving, block_size: int | None = None) -> int | None:
    """The fewest tokens whose keys and values fill one state page. None if either size has no formula here."""
    page, token = _state_page(serving), token_bytes(serving.target, serving.layout.tensor_parallel, serving.cache_bits)
    step = block_size or _SMALLEST_KERNEL_BLOCK
    return -(-page // (token * step)) * step if page and token else None


def _state_page(serving: Serving) -> int:
    drafts = 0 if serving.replays_states else serving.proposal_length
    size = state_bytes(serving.target, serving.layout.tensor_parallel, serving.conv_bits, serving.state_bits, drafts)
    return size // (serving.target.linear_layers or 1)

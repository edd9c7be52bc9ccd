"""The fewest GPUs that hold a recipe."""

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.plan.memory.estimate import estimate
from specrecipe.plan.memory.serving import Layout, Serving
from specrecipe.recipe.gpus import GPUS_PER_NODE

_MOST_NODES = 8


def smallest_layout(serving: Serving) -> Layout | None:
    """The smallest layout that fits with room to spare. None if none does, or the weights could not be counted."""
    if serving.gpu_bytes is None or not estimate(serving).weights_counted:
        return None
    return next((layout for layout in _layouts(serving) if estimate(serving._replace(layout=layout)).fits), None)


def _layouts(serving: Serving) -> list[Layout]:
    """Tensor parallelism as far as one node and the heads allow, then pipeline stages."""
    models = [model for model in (serving.target, serving.drafter) if model]
    widths = [width for width in (1, 2, 4, GPUS_PER_NODE) if all(_splits(model, width) for model in models)]
    widest = widths[-1]
    widths = [width for width in widths if width >= serving.decode_shards]  # they reuse tensor-parallel ranks
    stages = [
        count
        for count in range(2, min(serving.target.layers or 1, _MOST_NODES * GPUS_PER_NODE // widest) + 1)
        if widest * count <= GPUS_PER_NODE or widest * count % GPUS_PER_NODE == 0
    ]
    return [Layout(width) for width in widths] + [Layout(widest, count) for count in stages]


def _splits(model: Checkpoint, width: int) -> bool:
    """KV heads may also be repeated across ranks; the others must divide."""
    divided = (model.attention_heads, model.linear_key_heads, model.linear_value_heads)
    repeatable = () if model.uses_mla else (model.kv_heads, model.global_kv_heads)
    return all(heads % width == 0 for heads in divided if heads) and all(
        heads % width == 0 or width % heads == 0 for heads in repeatable if heads
    )

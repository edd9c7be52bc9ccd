"""What a recipe needs of each GPU's memory, as a lower bound. docs/reference/methods.md has the formulas."""

from specrecipe.plan.memory.blocks import block_tokens
from specrecipe.plan.memory.estimate import COMFORTABLE_SHARE, MemoryNeed, Part, estimate, gibibytes
from specrecipe.plan.memory.layouts import smallest_layout
from specrecipe.plan.memory.serving import Layout, Serving, serving_of

__all__ = [
    "COMFORTABLE_SHARE",
    "Layout",
    "MemoryNeed",
    "Part",
    "Serving",
    "block_tokens",
    "estimate",
    "gibibytes",
    "serving_of",
    "smallest_layout",
]

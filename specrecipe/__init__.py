"""Lint, compile, smoke-test and tune vLLM speculative-decoding deployments.

The public API is what `__all__` lists, as docs/reference/outputs.md describes it. Everything else is internal.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specrecipe.base.errors import SpecrecipeError
    from specrecipe.lint import Finding, lint_paths
    from specrecipe.plan import Plan, build_plan
    from specrecipe.recipe import RecipeError, load_recipe

__version__ = "0.1.0"
__all__ = ["Finding", "Plan", "RecipeError", "SpecrecipeError", "build_plan", "lint_paths", "load_recipe"]


def __getattr__(name: str) -> object:
    """Imports on first use, so that the command line loads only what it runs."""
    if name in __all__:
        for module in ("base.errors", "recipe", "plan", "lint"):
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

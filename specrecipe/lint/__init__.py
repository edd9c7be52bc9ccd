"""The lint rules, their findings, and the formats in which findings are shown."""

from specrecipe.lint.checking import lint_loaded
from specrecipe.lint.engine import lint_paths
from specrecipe.lint.finding import Finding

__all__ = ["Finding", "lint_loaded", "lint_paths"]

"""Rules over a recipe, the facts and the Plan; their findings; the formats that findings are shown in."""

from specrecipe.lint.checking import lint_loaded
from specrecipe.lint.engine import lint_paths
from specrecipe.lint.finding import Finding

__all__ = ["Finding", "lint_loaded", "lint_paths"]

"""Rules over a recipe, the facts and the Plan; their findings; the formats that findings are shown in."""

from specrecipe.lint.engine import lint_loaded
from specrecipe.lint.finding import Finding
from specrecipe.lint.run import lint_paths

__all__ = ["Finding", "lint_loaded", "lint_paths"]

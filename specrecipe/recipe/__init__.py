"""The recipe format: its models, a YAML reader that records positions, and edits that keep comments."""

from specrecipe.recipe.loading import LoadedRecipe, load_recipe
from specrecipe.recipe.model import Recipe
from specrecipe.recipe.source import RecipeError

__all__ = ["LoadedRecipe", "Recipe", "RecipeError", "load_recipe"]

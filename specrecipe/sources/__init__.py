"""Commands, vLLM config files and manifests, read as a recipe whose keys point at their own lines. Nothing is run."""

from specrecipe.sources.recipe import SourceRecipe, read_as_recipe

__all__ = ["SourceRecipe", "read_as_recipe"]

"""A recipe from a `vllm serve` or `docker run` command, a vLLM config file or a Deployment. Nothing is executed."""

from specrecipe.author.importing.recipe import Imported, import_recipe

__all__ = ["Imported", "import_recipe"]

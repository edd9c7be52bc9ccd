"""A first recipe from a model's name."""

from specrecipe.author.init.request import Request
from specrecipe.author.init.starter import Starter, start_recipe

__all__ = ["Request", "Starter", "start_recipe"]

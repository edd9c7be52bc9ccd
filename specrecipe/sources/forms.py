"""Telling the importable forms apart."""

import re

from specrecipe.base.errors import SpecrecipeError
from specrecipe.recipe.discovery import looks_like_recipe
from specrecipe.recipe.reader import parse
from specrecipe.recipe.source import Location, MappingNode, RecipeError, Scalar, Source
from specrecipe.sources.commands import from_shell_text
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.manifests.server import from_manifests

_STARTS_LIKE_YAML = re.compile(r"""(?:[ \t]*(?:#.*|%.*|---.*)?\n)*+\s*(?:\{\s*["']|["']?[\w.-]+["']?:(?:\s|$))""")
_WHAT_IMPORTS = "Give a `vllm serve` or `docker run` command, a vLLM --config file or a Deployment."


def invocation_in(source: Source) -> Invocation:
    if "\0" in source.text:
        raise SpecrecipeError("The input is not text.", _WHAT_IMPORTS)
    if _STARTS_LIKE_YAML.match(source.text):
        return _from_yaml(source)
    if invocation := from_shell_text(Scalar.at(Location(source, 0, len(source.text)), source.text), {}):
        return invocation
    raise SpecrecipeError("Nothing in the input starts vLLM.", _WHAT_IMPORTS)


def _from_yaml(source: Source) -> Invocation:
    documents = parse(source)
    if problems := [problem for document in documents for problem in document.problems]:
        raise RecipeError(*problems)
    mappings = [document.root for document in documents if isinstance(document.root, MappingNode)]
    if any("apiVersion" in mapping for mapping in mappings):
        return from_manifests(mappings)
    if looks_like_recipe(source.text):
        raise SpecrecipeError("This is a recipe already.", "`specrecipe lint` checks it.")
    if len(mappings) != 1:
        raise SpecrecipeError("A vLLM config file is one mapping of flags, and this is not.", _WHAT_IMPORTS)
    return Invocation(config=mappings[0])

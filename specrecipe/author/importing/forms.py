"""Telling the importable forms apart."""

import re

from specrecipe.author.importing.arguments import config_words
from specrecipe.author.importing.commands import from_shell_text
from specrecipe.author.importing.invocation import Invocation
from specrecipe.author.importing.manifest import from_manifests
from specrecipe.base.errors import SpecrecipeError
from specrecipe.facts.releases import Release
from specrecipe.recipe.discovery import looks_like_recipe
from specrecipe.recipe.reader import parse
from specrecipe.recipe.source import RecipeError, Source

_STARTS_LIKE_YAML = re.compile(r"""(?:[ \t]*(?:#.*|%.*|---.*)?\n)*+\s*(?:\{\s*["']|["']?[\w.-]+["']?:(?:\s|$))""")
_WHAT_IMPORTS = "Give a `vllm serve` or `docker run` command, a vLLM --config file or a Deployment."


def invocation_in(source: Source, release: Release) -> Invocation:
    if "\0" in source.text:
        raise SpecrecipeError("The input is not text.", _WHAT_IMPORTS)
    if _STARTS_LIKE_YAML.match(source.text):
        return _from_yaml(source, release)
    if invocation := from_shell_text(source.text, {}):
        return invocation
    raise SpecrecipeError("Nothing in the input starts vLLM.", _WHAT_IMPORTS)


def _from_yaml(source: Source, release: Release) -> Invocation:
    documents = parse(source)
    if problems := [problem for document in documents for problem in document.problems]:
        raise RecipeError(*problems)
    mappings = [document.root for document in documents if isinstance(document.root, dict)]
    if any("apiVersion" in mapping for mapping in mappings):
        return from_manifests(mappings)
    if looks_like_recipe(source.text):
        raise SpecrecipeError("This is a recipe already.", "`specrecipe lint` checks it.")
    if len(mappings) != 1:
        raise SpecrecipeError("A vLLM config file is one mapping of flags, and this is not.", _WHAT_IMPORTS)
    return Invocation(config_words(mappings[0], release))

"""A new recipe as text."""

from collections.abc import Mapping
from typing import Any

from specrecipe.yaml_text import yaml_text


def recipe_text(recipe: Mapping[str, Any]) -> str:
    """Keys keep their order; one whose value is None or an empty section is left out."""
    return yaml_text([_stated(recipe, depth=2)])


def _stated(mapping: Mapping[str, Any], depth: int) -> dict[str, Any]:
    values = {
        key: _stated(value, depth - 1) if isinstance(value, Mapping) and depth > 1 else value
        for key, value in mapping.items()
    }
    return {key: value for key, value in values.items() if value is not None and value != {}}

"""The reference of a recipe's keys, from the models that validate them."""

import json
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scripts.markdown_table import table
from specrecipe.recipe.layers import ENTRIES
from specrecipe.recipe.model import Recipe
from specrecipe.recipe.schema import json_schema

INTRODUCTION = """\
# Recipe keys

[Recipe files](recipe-files.md) explains how files merge. In a key, `NAME` stands for a name that you choose, and
`[]` for an item of a list."""
HEADER = ["Key", "Default", "Meaning"]


def page() -> str:
    top = [_row(key, field) for key, field in Recipe.model_fields.items() if not any(_sections_in(field.annotation))]
    top.append([f"`{ENTRIES}`", "", json_schema()["properties"][ENTRIES]["description"]])
    parts = [INTRODUCTION, table(HEADER, top)]
    for key, field in Recipe.model_fields.items():
        if rows := list(_rows_below(key, field)):
            parts += [f"## {key}", str(field.description), table(HEADER, rows)]
    return "\n\n".join(parts) + "\n"


def _rows_below(route: str, field: FieldInfo) -> Iterator[list[str]]:
    for suffix, section in _sections_in(field.annotation):
        for key, inner in section.model_fields.items():
            yield _row(f"{route}{suffix}.{key}", inner)
            yield from _rows_below(f"{route}{suffix}.{key}", inner)


def _sections_in(annotation: Any, suffix: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield suffix, annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument, suffix + {dict: ".NAME", tuple: "[]"}.get(get_origin(annotation), ""))


def _row(key: str, field: FieldInfo) -> list[str]:
    return [f"`{key}`", _default(key, field), str(field.description)]


def _default(key: str, field: FieldInfo) -> str:
    # The loader supplies the name, and demands a proposal length unless speculation is off.
    if key == "speculation.proposal_length" or (field.is_required() and key != "name"):
        return "Required"
    if field.is_required() or field.default_factory or field.default in (None, ()):
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"

"""What a field of one of vLLM's configuration classes accepts."""

import dataclasses
import enum
import types
import typing
from collections.abc import Iterator
from typing import Any

KINDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    list: "list",
    tuple: "list",
    set: "list",
    dict: "mapping",
}
BOUNDS = ("ge", "gt", "le", "lt")


def alternatives(hint: Any) -> Iterator[Any]:
    origin = typing.get_origin(hint)
    if origin is typing.Annotated:
        yield from alternatives(typing.get_args(hint)[0])
    elif origin in (typing.Union, types.UnionType):
        for member in typing.get_args(hint):
            yield from alternatives(member)
    elif hint is not type(None):
        yield hint


def bounds_of(field: Any) -> dict[str, float]:
    limits = ((name, getattr(limit, name, None)) for limit in field.metadata for name in BOUNDS)
    return {name: value for name, value in limits if value is not None}


def value_of(hint: Any) -> dict[str, Any]:
    """The kind and choices of a type. A mixed or unusual type is left open, so nothing is refused."""
    hints = list(alternatives(hint))
    if hints and all(typing.get_origin(hint) is typing.Literal for hint in hints):
        choices = {str(choice) for hint in hints for choice in typing.get_args(hint)}
        return {"choices": sorted(choices)}
    if len(hints) != 1:
        return {}
    (only,) = hints
    if isinstance(only, type) and issubclass(only, enum.Enum):
        return {}
    if dataclasses.is_dataclass(only):
        return {"kind": "mapping"}
    kind = KINDS.get(typing.get_origin(only) or only)
    return {"kind": kind} if kind else {}


def keys_of(config_class: Any) -> dict[str, dict[str, Any]] | None:
    """Each key of a configuration class, or None if it takes any key."""
    if getattr(config_class, "__pydantic_config__", {}).get("extra") != "forbid":
        return None
    reshaped = {
        name
        for validator in config_class.__pydantic_decorators__.field_validators.values()
        if validator.info.mode == "before"
        for name in validator.info.fields
    }
    return {
        name: {} if name in reshaped else value_of(field.annotation) | bounds_of(field)
        for name, field in config_class.__pydantic_fields__.items()
        if field.init is not False
    }

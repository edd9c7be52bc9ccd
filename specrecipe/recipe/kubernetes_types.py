"""The fields of the Kubernetes objects that a recipe can patch. scripts/kubernetes_types.py writes the data."""

import json
from functools import cache
from pathlib import Path
from typing import Any

TYPES_FILE = Path(__file__).with_suffix(".json")
POD_TEMPLATE, SERVICE = "PodTemplateSpec", "Service"

FieldType = Any
"""A type's name, {"list": type, "key": merge key} or {"map": type}. None where Kubernetes lists no such field."""


@cache
def _data() -> dict[str, Any]:
    return dict(json.loads(TYPES_FILE.read_text(encoding="utf-8")))


def kubernetes_version() -> str:
    return str(_data()["kubernetes"]).removeprefix("v")


def fields_of(kind: FieldType) -> dict[str, FieldType]:
    return _data()["types"].get(kind, {}) if isinstance(kind, str) else {}


def is_list(kind: FieldType) -> bool:
    return isinstance(kind, dict) and "list" in kind


def is_mapping(kind: FieldType) -> bool:
    return "map" in kind if isinstance(kind, dict) else kind in _data()["types"]


def type_under(kind: FieldType, key: str) -> FieldType:
    return kind.get("map") if isinstance(kind, dict) else fields_of(kind).get(key)


def merge_key(kind: FieldType) -> str | None:
    """The field by which a list's items are matched. A list without one is replaced whole."""
    return kind["key"] if is_list(kind) else None

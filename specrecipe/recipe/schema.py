"""The JSON Schema for editors. It describes one file, which may be partial and may remove a key with null."""

from typing import Any

from specrecipe.recipe.layers import ENTRIES, NOT_IN_AN_ENTRY
from specrecipe.recipe.model import Recipe

_NEEDED_WITHOUT_A_BASE = {"target": "model", "speculation": "method", "hardware": "gpu", "vllm": "version"}


def json_schema() -> dict[str, Any]:
    schema = Recipe.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section.pop("required", None)
        if "properties" in section:
            section["properties"] = {key: _removable(value) for key, value in section["properties"].items()}
    schema["$defs"]["Speculation"]["properties"]["proposal_length"].pop("default")
    sections = {key: value for key, value in schema["properties"].items() if key not in NOT_IN_AN_ENTRY}
    schema["properties"][ENTRIES] = {
        "description": "In a site file only: values for single recipes, each under the recipe's name. They merge "
        "after the rest of that file. An entry takes any key except `recipe`, `name`, `extends` and `base`.",
        "type": ["object", "null"],
        "additionalProperties": {"type": ["object", "null"], "properties": sections, "additionalProperties": False},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "specrecipe recipe",
        "if": {"anyOf": [{"required": [key]} for key in ("extends", "base", ENTRIES)]},
        "else": {
            "required": ["recipe", *_NEEDED_WITHOUT_A_BASE],
            "properties": {section: {"required": [key]} for section, key in _NEEDED_WITHOUT_A_BASE.items()},
        },
    }


def _removable(schema: dict[str, Any]) -> dict[str, Any]:
    notes: dict[str, Any] = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    schema.pop("title", None)
    forms = [form for form in schema.get("anyOf", [schema]) if form != {"type": "null"}]
    for form in forms:
        if isinstance(form.get("additionalProperties"), dict) and form["additionalProperties"]:
            form["additionalProperties"] = _removable(form["additionalProperties"])
    return {**notes, "anyOf": [*forms, {"type": "null"}]}

"""Patches to Kubernetes objects, read and merged as Kubernetes' strategic merge does."""

import re
from collections.abc import Iterator
from typing import Any

from specrecipe.recipe.kubernetes_types import FieldType, fields_of, is_list, is_mapping, merge_key, type_under
from specrecipe.recipe.source import MappingNode, Route, SequenceNode
from specrecipe.recipe.values import Invalid, as_boolean, json_value, shown, text

DIRECTIVE, DELETE, REPLACE = "$patch", "delete", "replace"
VARIABLE_REFERENCE = re.compile(r"\$(\(\w+\)|\{\w+\}|[A-Za-z_]\w+)")  # which a Secret may fill
_UNITS: dict[str | None, float] = {None: 1, "n": 1e-9, "u": 1e-6, "m": 1e-3}
_UNITS |= {unit: 1000**power for power, unit in enumerate("kMGTPE", start=1)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", start=1)}
_PROBE_SETTINGS = ("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold")
# Apart from the fields listed, each of these types holds only one field. A patch that sets another replaces it.
_ONE_OF_BESIDES = {
    "EnvVar": ("name",),
    "EnvVarSource": (),
    "Volume": ("name",),
    "LifecycleHandler": (),
    "Probe": (*_PROBE_SETTINGS, "terminationGracePeriodSeconds"),
}


def quantity(word: str) -> float | None:
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([numkMGTPE]|[KMGTPE]i)?", word, re.ASCII)
    return match and float(match[1]) * _UNITS[match[2]]


def typed(value: Any, kind: FieldType, at: Route = ()) -> Any:
    """Convert source text to the type that Kubernetes expects there. Raises Invalid if that is not possible."""
    if value is None or kind is None:
        return json_value(value)
    if is_list(kind):
        return _typed_list(value, kind, at)
    if is_mapping(kind):
        return _typed_mapping(value, kind, at)
    try:
        return _typed_scalar(text(value), kind)
    except Invalid as error:
        raise Invalid(error.message, error.remedy, at) from None


def _typed_scalar(word: str, kind: str) -> Any:
    if kind == "boolean":
        if (meaning := as_boolean(word)) is None:
            raise Invalid(f"must be true or false, not {shown(word)}", "Write true or false.")
        return meaning
    if kind == "quantity" and quantity(word) is None:
        raise Invalid(f"must be a quantity, not {shown(word)}", "Write one such as 2, 500m, 64G or 64Gi.")
    if kind in ("integer", "int-or-string") and re.fullmatch(r"-?(0|[1-9]\d{0,17})", word, re.ASCII):
        return int(word)
    if kind == "integer" and re.fullmatch(r"0o?[0-7]{1,4}", word):
        return int(word.replace("o", ""), 8)  # a file's mode, as kubectl reads it
    if kind == "integer":
        raise Invalid(f"must be a whole number, not {shown(word)}", "Write digits alone, such as 4.")
    return word


def _typed_mapping(value: Any, kind: FieldType, at: Route) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(f"must be a mapping, not {shown(value)}", "Write 'key: value' lines indented below it.", at)
    for key, item in value.items():
        place = getattr(value, "places", {}).get(key)
        if item is None and place and place.text.rstrip().endswith(":"):
            raise Invalid("has no value", "Delete the line, or write null to remove what render writes.", (*at, key))
        if str(key).startswith("$") and (key != DIRECTIVE or item not in (DELETE, REPLACE)):
            remedy = f"Write '{DIRECTIVE}: {DELETE}' or '{DIRECTIVE}: {REPLACE}' in a mapping."
            raise Invalid("is not a supported patch directive", remedy, (*at, key))
    return {str(key): typed(item, type_under(kind, key), (*at, key)) for key, item in value.items()}


def _typed_list(value: Any, kind: FieldType, at: Route) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise Invalid(f"must be a list, not {shown(value)}", "Start each item with '- ', or use brackets.", at)
    items = [typed(item, kind["list"], (*at, index)) for index, item in enumerate(value)]
    key, seen = merge_key(kind), set()
    for index, item in enumerate(items):
        if item is None:
            raise Invalid("is empty", "Remove it.", (*at, index))
        if isinstance(item, dict) and DIRECTIVE in item and (not key or len(item) == 1):
            remedy = (
                "Delete or change its items one by one." if key else "Remove it: this list is always replaced whole."
            )
            raise Invalid("cannot be applied to a whole list", remedy, (*at, index, DIRECTIVE))
        if key and item.get(key) is None:
            raise Invalid(
                f"has no {key}", f"Add it, because items of this list are merged by their {key}.", (*at, index)
            )
        if key and item[key] in seen:
            raise Invalid(f"repeats the {key} {shown(item[key])}", "Merge the two items into one.", (*at, index))
        seen.add(key and item[key])
    return items


def unknown_fields(value: Any, kind: FieldType, at: Route = ()) -> Iterator[tuple[Route, list[str]]]:
    """The route of each unknown field, with the fields that are valid there."""
    if is_list(kind):
        for index, item in enumerate(value or ()):
            yield from unknown_fields(item, kind["list"], (*at, index))
    elif known := fields_of(kind):
        for key, item in (value or {}).items():
            if key in known:
                yield from unknown_fields(item, known[key], (*at, key))
            elif key != DIRECTIVE:
                yield (*at, key), list(known)


def combined(under: Any, over: Any, kind: FieldType) -> Any:
    """One patch with the effect of `under` and then `over`. Every value keeps the place where it was written."""
    if isinstance(under, list) and isinstance(over, list) and (key := merge_key(kind)):
        return _combined_lists(under, over, kind["list"], key)
    if not (isinstance(under, dict) and isinstance(over, dict)) or DIRECTIVE in over:
        return over
    merged = MappingNode()
    displaced = _displaced(under, over, kind)
    for name, value in under.items():
        if name not in displaced:
            merged.put(name, value, getattr(under, "places", {}).get(name))
    if merged.get(DIRECTIVE) == DELETE:
        merged[DIRECTIVE] = REPLACE
    for name, value in over.items():
        place = getattr(over, "places", {}).get(name)
        merged.put(name, combined(merged.get(name), value, type_under(kind, name)), place)
    return merged


def _displaced(under: dict[str, Any], over: dict[str, Any], kind: FieldType) -> set[str]:
    shared = _ONE_OF_BESIDES.get(kind) if isinstance(kind, str) else None
    if shared is None or all(name in shared or value is None for name, value in over.items()):
        return set()
    return {name for name in under if name not in (*shared, *over, DIRECTIVE)}


def _combined_lists(under: list[Any], over: list[Any], kind: FieldType, key: str) -> SequenceNode:
    """New items go last, so that a new variable can refer to rendered ones and vLLM stays the default container."""

    def name_of(item: Any) -> str | None:
        name = item.get(key) if isinstance(item, dict) else None
        return str(name) if isinstance(name, str | int) else None

    merged = SequenceNode()
    merged.extend(under)
    merged.places.update(getattr(under, "places", {}))
    unmatched = {name_of(item): index for index, item in enumerate(under) if name_of(item) is not None}
    for index, item in enumerate(over):
        position = unmatched.pop(name_of(item), len(merged))
        merged[position : position + 1] = [combined(merged[position], item, kind) if position < len(merged) else item]
        if place := getattr(over, "places", {}).get(index):
            merged.places[position] = place
    return merged


def patched(original: dict[str, Any], patch: dict[str, Any], kind: FieldType) -> dict[str, Any]:
    return dict(_carried_out(combined(original, patch, kind)))


def _carried_out(value: Any) -> Any:
    def stays(item: Any) -> bool:
        return item is not None and not (isinstance(item, dict) and item.get(DIRECTIVE) == DELETE)

    if isinstance(value, dict):
        return {key: _carried_out(item) for key, item in value.items() if key != DIRECTIVE and stays(item)}
    return [_carried_out(item) for item in value if stays(item)] if isinstance(value, list) else value

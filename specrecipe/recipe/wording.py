"""pydantic's errors, reworded in one place as sentences with a position and a remedy."""

import typing
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from specrecipe.recipe.model import Recipe
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS, unless_unused
from specrecipe.recipe.sections.vllm import TYPED_FLAGS, flag_name
from specrecipe.recipe.source import Location, MappingNode, Problem, Route, dotted, locate
from specrecipe.recipe.values import Invalid, closest, shown

_SHAPES = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "text",
}
_SHAPE_REMEDIES = {
    "a mapping": "Write 'key: value' lines indented below it, with a space after each colon.",
    "a list": "Write it in brackets, as in [a, b].",
    "text": "Write one value.",
}
_EXAMPLES = {
    "recipe": "recipe: 1",
    "target": "target: {model: google/gemma-4-31B-it}",
    "speculation": "speculation: {method: ngram, proposal_length: 4}",
    "hardware": "hardware: {gpu: MI300X}",
    "vllm": "vllm: {version: 0.35.0}",
    "target.model": "model: google/gemma-4-31B-it",
    "speculation.method": "method: mtp",
    "speculation.proposal_length": "proposal_length: 4",
    "hardware.gpu": "gpu: MI300X",
    "vllm.version": "version: 0.35.0",
}
_ANY_NAME = "*"  # in a route, a key that the user chooses, such as the name of a volume
_OTHER_KEYS = {"vllm": " Flags go in vllm.args.", "speculation": " vLLM's other keys go in options."}
_VLLM_NAMES = TYPED_FLAGS | {flag_name(option): f"speculation.{key}" for option, key in TYPED_OPTIONS.items()}


def problems_of(
    error: ValidationError | None, missing: list[Route], tree: MappingNode, start: Location
) -> list[Problem]:
    """A key that is missing only because it is misspelt or misplaced counts as one mistake."""
    problems, meant = [], set()
    for detail in error.errors(include_url=False) if error else []:
        route: Route = tuple(step for step in detail["loc"] if step != "[key]")
        if detail["type"] == "missing":
            missing = [*missing, route]
        elif detail["type"] == "extra_forbidden":
            intended = _intended(route)
            meant.add(intended)
            problems.append(_unknown(route, intended, locate(tree, route, start)))
        else:
            route, message, remedy = _reworded(route, detail)
            problems.append(Problem(locate(tree, route, start), f"{dotted(route) or 'The recipe'} {message}.", remedy))
    return problems + [_missing(route, locate(tree, route, start)) for route in missing if route not in meant]


def _reworded(route: Route, detail: ErrorDetails) -> tuple[Route, str, str]:
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        return route + cause.at, cause.message, cause.remedy
    if route == ("speculation",) and isinstance(word := detail["input"], str):
        return route, f"must be a mapping, not {shown(word)}", "Name the method below it, as in 'method: none'."
    if shape := _SHAPES.get(detail["type"]):
        return route, f"must be {shape}, not {shown(detail['input'])}", _SHAPE_REMEDIES[shape]
    return route, f"cannot be {shown(detail['input'])}", f"{cause or detail['msg']}."


def _missing(route: Route, place: Location) -> Problem:
    example = _EXAMPLES.get(dotted(route))
    remedy = f"Add it, as in '{example}'." if example else "Add it."
    return Problem(place, f"{dotted(route)} is missing.", remedy, "missing-key")


def _unknown(route: Route, intended: Route | None, place: Location) -> Problem:
    parent = route[:-1]
    if intended and parent and len(intended) == 1:
        remedy = f"Did you mean {intended[0]} at the top level?"
    elif intended:
        remedy = f"Did you mean {intended[-1] if intended[:-1] == parent else dotted(intended)}?"
        remedy += unless_unused(str(route[-1])) if intended[-1] == "drafter" else ""
    else:
        remedy = f"The keys here are {', '.join(_keys_under(parent))}.{_OTHER_KEYS.get(dotted(parent), '')}"
    return Problem(place, f"Unknown key {dotted(route)}.", remedy, "unknown-key")


def _intended(route: Route) -> Route | None:
    parent, key = route[:-1], str(route[-1])
    if key in TYPED_OPTIONS and "options" in _keys_under(parent):
        own = closest(TYPED_OPTIONS[key], _keys_under(parent))
        return (*parent, own) if own else None
    elsewhere = [(*section, key) for section, keys in _keys().items() if key in keys and len(section) < 3]
    if match := closest(key, _keys_under(parent), cutoff=0.85 if elsewhere else 0.7):
        return (*parent, match)
    if elsewhere:
        return elsewhere[0]
    return tuple(_VLLM_NAMES[flag_name(key)].split(".")) if flag_name(key) in _VLLM_NAMES else None


def _keys_under(parent: Route) -> list[str]:
    names = [step for step in parent if isinstance(step, str)]
    for section, keys in _keys().items():
        if len(section) == len(names) and all(
            step in (name, _ANY_NAME) for step, name in zip(section, names, strict=True)
        ):
            return keys
    return []


@cache
def _keys() -> dict[Route, list[str]]:
    return dict(_sections(Recipe, ()))


def _sections(annotation: Any, route: Route) -> Iterator[tuple[Route, list[str]]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        yield route, list(fields)
        for name, field in fields.items():
            yield from _sections(field.annotation, (*route, name))
    below = (*route, _ANY_NAME) if typing.get_origin(annotation) is dict else route
    for argument in typing.get_args(annotation):
        yield from _sections(argument, below)

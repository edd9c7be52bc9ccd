"""Checking the value of a flag, a variable or a JSON key, and remedies for a name that a release lacks."""

import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

from specrecipe.facts.flags import size_of
from specrecipe.facts.json_values import integer, number, truth
from specrecipe.facts.releases import Release, Setting, known_versions, release_for
from specrecipe.recipe.values import closest

_BOUNDS = (("ge", operator.ge, "at least"), ("gt", operator.gt, "above"))
_BOUNDS += (("le", operator.le, "at most"), ("lt", operator.lt, "below"))  # type: ignore[assignment]
_NUMERIC = {"integer": "a whole number", "size": "a whole number, such as 8192 or 8K", "number": "a number"}
_SHAPES: dict[str, tuple[type, str]] = {"text": (str, "text"), "list": (list, "a list"), "mapping": (dict, "a mapping")}
_MOST_CHOICES_LISTED = 12


def wanted_of_word(setting: Setting, word: str) -> str | None:
    """Describe what the setting requires, or return None if it accepts this word of the command line."""
    if setting.nullable and word in ("", "None"):
        return None
    if setting.kind not in _NUMERIC:
        return _wanted_choice(setting, word)
    if setting.kind == "number":
        return _wanted_number(setting, number(word))
    is_plain = setting.kind == "size" or not word[-1:].isalpha()
    return _wanted_number(setting, size_of(word) if is_plain else None)


def wanted_of_data(setting: Setting, value: Any) -> str | None:
    """Like `wanted_of_word`, for a value inside a JSON flag."""
    if value is None:
        return None
    if setting.kind in _NUMERIC:
        return _wanted_number(setting, number(value) if setting.kind == "number" else integer(value))
    if setting.is_boolean:
        return "true or false" if truth(value) is None else None
    if setting.kind in _SHAPES:
        shape, description = _SHAPES[setting.kind]
        return None if isinstance(value, shape) else description
    return _wanted_choice(setting, str(value))


def _wanted_number(setting: Setting, value: float | None) -> str | None:
    if value is None:
        return _NUMERIC[setting.kind]
    for field, holds, phrase in _BOUNDS:
        if (bound := getattr(setting, field)) is not None and not holds(value, bound):
            return f"{phrase} {bound:g}"
    return _wanted_choice(setting, f"{value:g}")


def _wanted_choice(setting: Setting, word: str) -> str | None:
    def folded(text: str) -> str:
        return text.lower().replace("-", "_") if setting.any_case else text

    if not setting.choices or folded(word) in map(folded, setting.choices):
        return None
    return f"one of {', '.join(setting.choices)}"


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    names = sorted(known)
    if match := closest(word, names):
        return f"Did you mean {match}?"
    return f"Choose from: {', '.join(names)}." if len(names) <= _MOST_CHOICES_LISTED else otherwise


def other_releases(name: str, release: Release, names_in: Callable[[Release], Collection[str]]) -> str:
    """Which other releases have the name, as a remedy. Empty if none does."""
    having = [other for other in map(release_for, known_versions()) if name in names_in(other)]
    if later := [other.version for other in having if other.number > release.number]:
        return f"It was added in vLLM {later[0]}: raise vllm.version, or do without it."
    return f"vLLM {having[-1].version} was the last release to have it." if having else ""

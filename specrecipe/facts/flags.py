"""Flags as vLLM's parser reads them. Any accepted spelling is turned into the flag's canonical name and value."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from specrecipe.base.sizes import MAX_DEPTH, depth_of
from specrecipe.facts.releases import Release, Setting, normal_spelling
from specrecipe.recipe.sections.vllm import ArgumentValue, json_word
from specrecipe.recipe.values import as_boolean

_SIZE = re.compile(r"(\d{1,18}(?:\.\d{1,9})?)([kmgt])|(\d{1,18})([KMGT])")
_STRING_OR_SIZE = re.compile(r'("(?:[^"\\]|\\.)*")|\b\d+(?:\.\d+)?[kKmMgGtT]\b')


class Argument(NamedTuple):
    """One occurrence of a flag."""

    key: str  # as written: a key in a recipe or a config file, or a word in a command
    spelling: str  # with its dashes, but without any dotted path
    setting: Setting | None  # None if the release has no such flag
    abbreviated: bool
    path: tuple[str, ...]  # the JSON keys of a dotted flag
    words: tuple[str, ...]
    on: bool  # False for a switch that is turned off

    @property
    def name(self) -> str:
        return self.setting.name if self.setting else self.spelling.lstrip("-").replace("_", "-")

    @property
    def data(self) -> Any:
        """The value of a JSON flag; the text itself where it is not JSON."""
        if not self.path:
            return json_of(self.words[0]) if self.words else None
        *parents, last = self.path
        word = self.words[0]
        value = {last[:-1]: word.split(",")} if last.endswith("+") else {last: json_of(word)}
        for key in reversed(parents):
            value = {key: value}
        return value


def read_argument(key: str, value: ArgumentValue, release: Release) -> Argument:
    """`key` is a flag with its dashes, or a long flag without them."""
    spelling, *path = (key if key.startswith("-") else f"--{key}").split(".", MAX_DEPTH)
    # A recipe drops the dashes, and `-ep` must not be taken for the start of `--eplb-config`.
    full = normal_spelling(spelling) if release.flag(f"-{key}") else release.in_full(spelling)
    if value is False and not path and not release.flag(full) and release.flag(release.in_full(f"--no-{key}")):
        spelling, full, value = f"--no-{key}", release.in_full(f"--no-{key}"), True
    setting = release.flag(full)
    if setting and setting.is_boolean and (meaning := as_boolean(value)) is not None:
        value = meaning
    is_switch = isinstance(value, bool) and not path
    on = not is_switch or value != bool(setting and full in setting.negations)
    words = () if is_switch else _words(value)
    return Argument(key, spelling, setting, full != normal_spelling(spelling), tuple(path), words, on)


def _words(value: ArgumentValue) -> tuple[str, ...]:
    return value if isinstance(value, tuple) else (value if isinstance(value, str) else json_word(value),)


class Arguments:
    """`values` holds the final value of each flag under its canonical name. Getters return None for a bad value."""

    def __init__(self, given: Iterable[Argument]) -> None:
        self.all = list(given)
        self.by_name: dict[str, list[Argument]] = {}
        for argument in self.all:
            self.by_name.setdefault(argument.name, []).append(argument)
        values = ((name, _value(arguments)) for name, arguments in self.by_name.items())
        self.values = {name: value for name, value in values if value is not None}

    @classmethod
    def of(cls, args: Mapping[str, ArgumentValue], release: Release) -> "Arguments":
        return cls(read_argument(key, value, release) for key, value in args.items())

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def switch(self, name: str) -> bool | None:
        """None where it is left to vLLM. A flag that has a value counts as on."""
        return self.values[name] is not False if name in self.values else None

    def text(self, name: str) -> str | None:
        value = self.values.get(name)
        return value[0] if isinstance(value, tuple) else value if isinstance(value, str) else None

    def integer(self, name: str) -> int | None:
        return size_of(text) if (text := self.text(name)) else None

    def count(self, name: str) -> int | None:
        """A whole number above 0."""
        return size if (size := self.integer(name)) and size > 0 else None

    def mapping(self, name: str) -> dict[str, Any]:
        value = self.values.get(name)
        return value if isinstance(value, dict) else {}


def _value(given: list[Argument]) -> ArgumentValue | None:
    """The last occurrence wins. Dotted flags are merged with each other, and together replace the plain flag."""
    last = given[-1]
    setting = last.setting or Setting(last.name, kind="json-or-text")
    if dotted := [argument.data for argument in given if argument.path]:
        merged: dict[str, Any] = {}
        for data in dotted:
            _add_to(merged, data)
        return with_booleans(merged, setting.keys or {})
    words = tuple(word for argument in given for word in argument.words) if setting.repeated else last.words
    if not words:
        # A switch with no negative spelling is off unless it is given.
        return None if not last.on and setting.is_boolean and not setting.negations else last.on
    if len(words) == 1 and setting.takes_json and isinstance(data := json_of(words[0]), dict):
        return with_booleans(data, setting.keys or {})
    return words if len(words) > 1 else words[0]


def _add_to(merged: dict[str, Any], data: dict[str, Any]) -> None:
    for key, value in data.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            _add_to(old, value)
        else:
            merged[key] = old + value if isinstance(old, list) and isinstance(value, list) else value


def with_booleans(data: Mapping[str, Any], keys: Mapping[str, Setting]) -> dict[str, Any]:
    """Turn words such as `yes` and `off` into booleans, for the keys that vLLM declares as boolean."""

    def typed(key: str, value: Any) -> Any:
        is_word = isinstance(value, str) and value.lower() in ("yes", "no", "on", "off")
        return as_boolean(value) if is_word and key in keys and keys[key].is_boolean else value

    return {key: typed(key, value) for key, value in data.items()}


def size_of(word: str) -> int | None:
    """A whole number as vLLM reads one: 32k is 32,000 and 32K is 32,768."""
    if match := _SIZE.fullmatch(word.strip()):
        digits, unit = (match[1], match[2]) if match[1] else (match[3], match[4])
        scale: int = (1000 if unit.islower() else 1024) ** ("kmgt".index(unit.lower()) + 1)
        return int(float(digits) * scale)
    try:
        return int(word)
    except ValueError:
        return None


def json_of(word: str) -> Any:
    """Parse the word as JSON. Return it unchanged if it is not JSON, or if the result cannot be serialised again."""
    try:
        data = json.loads(_STRING_OR_SIZE.sub(lambda match: match[1] or str(size_of(match[0])), word))
        json_word(data).encode()
    except (ValueError, RecursionError):
        return word
    return data if depth_of(data) <= MAX_DEPTH else word

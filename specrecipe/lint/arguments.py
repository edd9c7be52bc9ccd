"""A recipe's `vllm.args`, read back as vLLM's parser will read them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from specrecipe.facts.releases import Release, Setting
from specrecipe.plan.command import flags_of
from specrecipe.recipe.sections.vllm import ArgumentValue
from specrecipe.recipe.source import Route

ARGS = ("vllm", "args")

_SIZE = re.compile(r"(\d{1,18}(?:\.\d{1,9})?)([kmgt])|(\d{1,18})([KMGT])")
_STRING_OR_SIZE = re.compile(r'("(?:[^"\\]|\\.)*")|\b\d+(?:\.\d+)?[kKmMgGtT]\b')


class Argument(NamedTuple):
    key: str  # as the recipe has it
    spelling: str  # as the command has it, less any dotted path
    setting: Setting | None  # None if the release has no such flag
    path: tuple[str, ...]  # the JSON keys of a dotted flag
    words: tuple[str, ...]

    @property
    def route(self) -> Route:
        return (*ARGS, self.key)

    @property
    def data(self) -> Any:
        """The value of a JSON flag; the text itself where it is not JSON."""
        value = json_of(self.words[0]) if self.words else None
        for key in reversed(self.path):
            value = {key.removesuffix("+"): [value] if key.endswith("+") else value}
        return value


class Arguments:
    """Each getter takes a flag's own name, finds it under any spelling, and answers None for a malformed value."""

    def __init__(self, args: Mapping[str, ArgumentValue], release: Release) -> None:
        self.all = [argument for key, value in args.items() for argument in _read(key, value, release)]
        self._last = {argument.setting.name: argument for argument in self.all if argument.setting}

    def __contains__(self, name: str) -> bool:
        return name in self._last

    def route(self, name: str) -> Route:
        return self._last[name].route if name in self._last else ARGS

    def switch(self, name: str) -> bool | None:
        """None where the recipe leaves it to vLLM."""
        argument = self._last.get(name)
        if argument is None or argument.setting is None:
            return None
        return not any(negation.startswith(argument.spelling) for negation in argument.setting.negations)

    def text(self, name: str) -> str | None:
        argument = self._last.get(name)
        return argument.words[0] if argument and argument.words else None

    def count(self, name: str) -> int | None:
        """A whole number above 0."""
        size = size_of(text) if (text := self.text(name)) else None
        return size if size and size > 0 else None

    def mapping(self, name: str) -> dict[str, Any]:
        """Dotted flags add up, and together replace the plain one."""
        if name not in self._last:
            return {}
        given = [argument for argument in self.all if argument.setting and argument.setting.name == name]
        parts = [argument.data for argument in [one for one in given if one.path] or given]
        return {key: value for part in parts if isinstance(part, dict) for key, value in part.items()}


def _read(key: str, value: ArgumentValue, release: Release) -> Iterator[Argument]:
    for head, *words in flags_of({key: value}, release):
        head, equals, attached = head.partition("=")
        spelling, *path = head.split(".")
        setting = release.flag(spelling)
        if setting is None and len(meanings := release.flags_starting(spelling)) == 1:
            setting = release.flag(meanings[0])
        yield Argument(key, spelling, setting, tuple(path), (attached,) if equals else tuple(words))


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
    try:
        return json.loads(_STRING_OR_SIZE.sub(lambda match: match[1] or str(size_of(match[0])), word))
    except (ValueError, RecursionError):
        return word

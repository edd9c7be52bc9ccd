"""The words of a command or a config file as named arguments, read the way that vLLM's parser reads them."""

import json
import re
from collections import deque
from pathlib import Path
from typing import Any

from specrecipe.author.importing.invocation import unresolved_in
from specrecipe.base.errors import SpecrecipeError
from specrecipe.facts.releases import Release, Setting, normal_spelling
from specrecipe.recipe.reader import MAX_DEPTH, parse, read_source
from specrecipe.recipe.sections.vllm import flag_name
from specrecipe.recipe.source import RecipeError
from specrecipe.recipe.values import as_boolean, json_value, literal_boolean

Arguments = dict[str, Any]

_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(=.*)?", re.DOTALL)
_SHORT_WITH_VALUE = re.compile(r"-O(?:=?)(\d)")
_MAX_JSON_DEPTH = MAX_DEPTH - 8


class ArgumentReader:
    def __init__(self, release: Release, folder: Path, notes: list[str]) -> None:
        self.release, self.folder, self.notes = release, folder, notes

    def read(self, words: list[str]) -> Arguments:
        """The command line wins over its --config file."""
        arguments = self._from_words(words)
        config = arguments.pop("config", None)
        if config is None:
            return arguments
        _require_resolved(str(config))
        try:
            documents = parse(read_source(self.folder / str(config)))
        except RecipeError as error:
            remedy = "Put the --config file there, or import that file by itself."
            raise SpecrecipeError(error.problems[0].message, remedy) from None
        if len(documents) != 1 or not isinstance(documents[0].root, dict) or documents[0].problems:
            raise SpecrecipeError(f"{config} is not one mapping of distinct flags.", "Import it by itself to see why.")
        self.notes.append(f"The flags in {config} are now in the recipe.")
        return self._from_words(config_words(documents[0].root, self.release)) | arguments

    def _from_words(self, words: list[str]) -> Arguments:
        arguments: Arguments = {}
        dotted: Arguments = {}
        rest = deque(words)
        while rest:
            word = (
                _SHORT_WITH_VALUE.sub(r"--optimization-level=\1", rest.popleft())
                if rest[0][:2] == "-O"
                else rest.popleft()
            )
            if not _FLAG.fullmatch(word):
                self._model(arguments, word)
                continue
            spelling, equals, value = word.partition("=")
            flag, *keys = spelling.split(".")
            setting = self._setting(flag)
            if keys:
                _put_dotted(dotted, [setting.name, *keys], value if equals else _value_of(spelling, rest))
            else:
                self._put(
                    arguments, setting, *_named(flag, setting, [value] if equals else _values(flag, setting, rest))
                )
        for name in dotted.keys() & arguments.keys():
            self.notes.append(f"As in vLLM, the dotted --{name}.* flags replace the JSON given to --{name}.")
        return arguments | dotted

    def _model(self, arguments: Arguments, word: str) -> None:
        if "model" in arguments:
            _require_resolved(word)
            after = f"after --{next(reversed(arguments))}" if len(arguments) > 1 else "after the model"
            remedy = "Quote a value that holds spaces, and end each continued line with a backslash."
            raise SpecrecipeError(f"A word {after} belongs to no flag.", remedy)
        arguments["model"] = word

    def _setting(self, flag: str) -> Setting:
        if setting := self.release.flag(flag):
            return setting
        meant = self.release.flags_starting(normal_spelling(flag)) if flag.startswith("--") else []
        if len(meant) == 1 and (setting := self.release.flag(meant[0])) and meant[0] not in setting.negations:
            self.notes.append(f"As in vLLM, {flag} is short for {meant[0]}.")
            return setting
        return Setting(flag_name(flag), many=True, value_optional=True)

    def _put(self, arguments: Arguments, setting: Setting, name: str, value: Any) -> None:
        if setting.repeated:
            value = [*arguments.get(name, []), value]
        elif name in arguments and arguments[name] != value:
            self.notes.append(f"--{name} is given twice. As in vLLM, the last one counts.")
        arguments[name] = value


def _values(flag: str, setting: Setting, rest: deque[str]) -> list[str]:
    if setting.is_boolean:
        return []
    values: list[str] = []
    while rest and not _FLAG.fullmatch(rest[0]) and (setting.many or not values):
        values.append(rest.popleft())
    return values or ([] if setting.value_optional else [_value_of(flag, deque())])


def _value_of(flag: str, rest: deque[str]) -> str:
    if not rest:
        raise SpecrecipeError(f"{flag} has no value.", "Give it one, and end each continued line with a backslash.")
    return rest.popleft()


def _named(flag: str, setting: Setting, values: list[str]) -> tuple[str, Any]:
    if normal_spelling(flag) in setting.negations:
        return setting.name, False
    if not values:
        return setting.name, True
    if setting.is_boolean and (meaning := as_boolean(values[0])) is not None:
        return setting.name, meaning
    if len(values) > 1:
        return setting.name, values
    data = parsed_json(values[0]) if setting.takes_json or not setting.kind else None
    return setting.name, data if isinstance(data, dict) and _is_plain_data(data) else values[0]


def parsed_json(text: str) -> Any:
    """The text itself where it is not JSON."""
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _is_plain_data(data: Any, depth: int = 0) -> bool:
    """In a recipe null removes a key, so JSON that holds one stays text."""
    if isinstance(data, dict | list):
        items = [*data, *data.values()] if isinstance(data, dict) else data
        return depth < _MAX_JSON_DEPTH and all(_is_plain_data(item, depth + 1) for item in items)
    return data is not None


def _put_dotted(tree: Arguments, keys: list[str], text: str) -> None:
    if len(keys) > _MAX_JSON_DEPTH:
        raise SpecrecipeError(f"--{keys[0]} is nested past the limit of {_MAX_JSON_DEPTH} levels.", "Flatten it.")
    for key in keys[:-1]:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    last = keys[-1].removesuffix("+")
    value = text.split(",") if keys[-1].endswith("+") else parsed_json(text)
    if not _is_plain_data(value):
        raise SpecrecipeError(f"--{'.'.join(keys)} is null or too deep for a recipe.", "Give the whole flag as JSON.")
    before = tree.get(last)
    tree[last] = before + value if isinstance(before, list) and isinstance(value, list) else value


def _require_resolved(word: str) -> None:
    refuse_unresolved(unresolved_in(word))


def refuse_unresolved(expressions: list[str]) -> None:
    if expressions:
        names = ", ".join(list(dict.fromkeys(expressions))[:20])
        remedy = "Write the value in its place, or add a line such as NAME=value above. Nothing is run to find it."
        raise SpecrecipeError(f"The text does not say what this stands for: {names}.", remedy)


def config_words(config: dict[str, Any], release: Release) -> list[str]:
    """A --config file as the words that it stands for."""
    words = []
    for key, value in config.items():
        setting = release.flag(f"--{key}")
        switch = as_boolean(value) if setting and setting.is_boolean else literal_boolean(value)
        if switch is not None and "." not in key:
            words.append(f"--{key}={str(switch).lower()}" if setting and setting.is_boolean else _switch(key, switch))
        elif isinstance(value, list):
            words += [f"--{key}", *map(_word, value)] if value else []
        else:
            words.append(f"--{key}={_word(value)}")
    return words


def _switch(key: str, on: bool) -> str:
    return f"--{key}" if on else f"--no-{key}"


def _word(value: Any) -> str:
    return json.dumps(json_value(value), ensure_ascii=False) if isinstance(value, dict | list) else str(value)

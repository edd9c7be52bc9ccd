"""The flags of a command or a config file, each with its place. What a flag means is for `facts.flags` to say."""

import json
import math
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.sizes import MAX_DEPTH, depth_of
from specrecipe.facts.flags import Argument, Arguments, read_argument
from specrecipe.facts.releases import Release, Setting
from specrecipe.recipe.reader import parse, read_source
from specrecipe.recipe.sections.vllm import ArgumentValue
from specrecipe.recipe.source import Location, MappingNode, RecipeError, Scalar
from specrecipe.recipe.values import json_value, literal_boolean
from specrecipe.sources.invocation import Invocation, refuse_unresolved

_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(=.*)?", re.DOTALL)
_SHORT_WITH_VALUE = re.compile(r"^-O=?(?=\d$)")
_MAX_JSON_DEPTH = MAX_DEPTH - 8
_UNKNOWN = Setting("", many=True, value_optional=True)


class _Given(NamedTuple):
    flag: str
    value: ArgumentValue
    place: Location


def flags_in(invocation: Invocation, release: Release, folder: Path) -> MappingNode:
    """Each flag under its own name. The command line wins over its --config file."""
    notes = invocation.notes
    given = _from_words(invocation.words, release) if invocation.config is None else _from_config(invocation.config)
    flags = _merged(list(given), release, notes)
    if (config := flags.pop("config", None)) is None:
        return flags
    merged = _merged(list(_from_config(_config_file(str(config), folder))), release, notes)
    notes.append(f"The flags in {config} are now in the recipe.")
    for name, value in flags.items():
        merged.put(name, value, flags.places[name])
    return merged


def _from_words(words: list[Scalar], release: Release) -> Iterator[_Given]:
    rest, previous, has_model = deque(words), "the model", False
    while rest:
        word = rest.popleft()
        flag, equals, attached = _SHORT_WITH_VALUE.sub("--optimization-level=", word).partition("=")
        if not _FLAG.fullmatch(word):
            if has_model:
                refuse_unresolved(word)
                remedy = "Quote a value that holds spaces, and end each continued line with a backslash."
                raise SpecrecipeError(f"A word after {previous} belongs to no flag.", remedy)
            flag, equals, attached = "--model", "=", word
        else:
            previous = flag
        has_model = has_model or flag == "--model"
        values = [Scalar.at(word.place, attached)] if equals else _values(flag, rest, release)
        value: ArgumentValue = tuple(map(str, values)) if len(values) > 1 else str(values[0]) if values else True
        yield _Given(flag, value, word.place.through(values[-1].place) if values else word.place)


def _values(flag: str, rest: deque[Scalar], release: Release) -> list[Scalar]:
    """A dotted flag takes the next word, whatever it looks like."""
    if "." in flag and rest:
        return [rest.popleft()]
    setting = Setting(flag) if "." in flag else release.flag(release.in_full(flag)) or _UNKNOWN
    values: list[Scalar] = []
    while rest and not setting.is_boolean and not _FLAG.fullmatch(rest[0]) and (setting.many or not values):
        values.append(rest.popleft())
    if values or setting.is_boolean or setting.value_optional:
        return values
    raise SpecrecipeError(f"{flag} has no value.", "Give it one, and end each continued line with a backslash.")


def _config_file(name: str, folder: Path) -> MappingNode:
    refuse_unresolved(name)
    try:
        documents = parse(read_source(folder / name))
    except RecipeError as error:
        remedy = "Put the --config file there, or import that file by itself."
        raise SpecrecipeError(error.problems[0].message, remedy) from None
    if len(documents) != 1 or not isinstance(documents[0].root, MappingNode) or documents[0].problems:
        raise SpecrecipeError(f"{name} is not one mapping of distinct flags.", "Import it by itself to see why.")
    return documents[0].root


def _from_config(config: MappingNode) -> Iterator[_Given]:
    for key, value in config.items():
        if (switch := literal_boolean(value)) is not None:
            yield _Given(key, switch, config.places[key])
        elif value != []:
            words = tuple(map(_word, value if isinstance(value, list) else [value]))
            yield _Given(key, words if len(words) > 1 else words[0], config.places[key])


def _word(value: Any) -> str:
    return json.dumps(json_value(value), ensure_ascii=False) if isinstance(value, dict | list) else str(value)


def _merged(given: list[_Given], release: Release, notes: list[str]) -> MappingNode:
    arguments = Arguments(read_argument(one.flag, one.value, release) for one in given)
    places = {argument.name: one.place for argument, one in zip(arguments.all, given, strict=True)}
    flags = MappingNode()
    for name, value in arguments.values.items():
        notes += _remarks(name, arguments.by_name[name])
        flags.put(name, _for_a_recipe(value), places[name])
    return flags


def _remarks(name: str, given: list[Argument]) -> Iterator[str]:
    if any(len(argument.path) > _MAX_JSON_DEPTH for argument in given):
        raise SpecrecipeError(f"--{name} is nested past the limit of {_MAX_JSON_DEPTH} levels.", "Flatten it.")
    yield from (f"As in vLLM, {one.spelling} is short for --{name}." for one in given if one.abbreviated)
    plain = [argument for argument in given if not argument.path]
    if plain and len(plain) < len(given):
        yield f"As in vLLM, the dotted --{name}.* flags replace the JSON given to --{name}."
    elif len({(one.words, one.on) for one in plain}) > 1 and not (given[0].setting and given[0].setting.repeated):
        yield f"--{name} is given twice. As in vLLM, the last one counts."


def _for_a_recipe(value: ArgumentValue) -> Any:
    """In a recipe null removes a key, so JSON that holds one stays text."""
    if isinstance(value, dict) and not (depth_of(value) <= _MAX_JSON_DEPTH and _is_plain_data(value)):
        return json.dumps(value, ensure_ascii=False)
    return list(value) if isinstance(value, tuple) else value


def _is_plain_data(data: Any) -> bool:
    if isinstance(data, dict | list):
        return all(map(_is_plain_data, data.values() if isinstance(data, dict) else data))
    return math.isfinite(data) if isinstance(data, float) else data is not None

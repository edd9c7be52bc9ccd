"""The flags of a command or a config file, each with its position. `facts.flags` knows what they mean."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from specrecipe.base.sizes import MAX_DEPTH, depth_of
from specrecipe.facts.flags import Argument, Arguments, read_argument
from specrecipe.facts.releases import Release
from specrecipe.recipe.sections.vllm import ArgumentValue
from specrecipe.recipe.source import Location, MappingNode, Problem
from specrecipe.sources.allowance import OverLimitError
from specrecipe.sources.config_file import config_named, given_in_config
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.words import Given, given_in_words

_MAX_JSON_DEPTH = MAX_DEPTH - 8
_JSON_ENTRY = re.compile(r"""\\?"?(?<![\w-])([\w-]{1,60})\\?"?\s*:\s*(?:\[.{0,400}?\]\]?|[^,{}\n]*[^,{}\s])""")


def flags_in(invocation: Invocation, release: Release, folder: Path) -> MappingNode:
    """Each flag under its full name, with the positions of JSON keys as `FLAG.KEY`. The command overrides --config."""
    if invocation.config is not None:
        return _merged(list(given_in_config(invocation.config, invocation)), release, invocation)
    flags = _merged(list(given_in_words(invocation, release)), release, invocation)
    name = flags.pop("config", None)
    if name is None or not (config := config_named(str(name), flags.places["config"], invocation, folder)):
        return flags
    merged = _merged(list(given_in_config(config, invocation)), release, invocation)
    invocation.notes.append(f"The flags in {name} are now in the recipe.")
    merged.update(flags)
    merged.places = {key: at for key, at in merged.places.items() if key.partition(".")[0] not in flags} | flags.places
    return merged


def places_of_keys(flags: MappingNode, name: str) -> dict[str, Location]:
    return {key.partition(".")[2]: place for key, place in flags.places.items() if key.startswith(f"{name}.")}


def _merged(given: list[Given], release: Release, invocation: Invocation) -> MappingNode:
    arguments = Arguments(read_argument(one.flag, one.value, release) for one in given)
    flags = MappingNode()
    for argument, one in zip(arguments.all, given, strict=True):
        flags.places[argument.name] = one.place
        flags.places |= {f"{argument.name}.{key}": place for key, place in _keys(argument, one.place).items()}
        if argument.abbreviated:
            message = f"vLLM {release.version} reads {argument.spelling} as --{argument.name}."
            invocation.traps.append(
                Problem(one.place, message, "Write the name in full.", "abbreviated-flag", "warning")
            )
    for name, value in arguments.values.items():
        invocation.notes += _remarks(name, arguments.by_name[name])
        flags[name] = _for_a_recipe(value)
    return flags


def _keys(argument: Argument, whole: Location) -> dict[str, Location]:
    if argument.path:
        return {argument.path[0].replace("-", "_"): whole}
    if not (argument.words and argument.words[0].lstrip().startswith("{")):
        return {}
    entries = reversed(list(_JSON_ENTRY.finditer(whole.source.text, _after_a_key(argument, whole), whole.end)))
    return {entry[1].replace("-", "_"): Location(whole.source, *entry.span()) for entry in entries}


def _after_a_key(argument: Argument, whole: Location) -> int:
    """Where the value starts. In a config file, the flag's name would otherwise match as a JSON entry."""
    return whole.start + (0 if argument.key.startswith("-") else len(argument.key))


def _remarks(name: str, given: list[Argument]) -> Iterator[str]:
    if any(len(argument.path) > _MAX_JSON_DEPTH for argument in given):
        raise OverLimitError(f"--{name} is nested past the limit of {_MAX_JSON_DEPTH} levels.", "Flatten it.")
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

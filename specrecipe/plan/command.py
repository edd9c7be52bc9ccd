"""Flags and their values as the words of a `vllm serve` command."""

from collections.abc import Iterator, Mapping

from specrecipe.facts.flags import with_booleans
from specrecipe.facts.releases import Release, Setting
from specrecipe.recipe.sections.vllm import ArgumentValue, json_word
from specrecipe.recipe.values import as_boolean

# A flag followed by its values, if it has any.
Flag = tuple[str, ...]


def flags_of(arguments: Mapping[str, ArgumentValue], release: Release) -> Iterator[Flag]:
    for name, value in arguments.items():
        setting = release.flag(f"--{name}") or Setting(name)
        if setting.is_boolean and (meaning := as_boolean(value)) is not None:
            value = meaning
        if isinstance(value, bool):
            yield from _switch(name, value, setting)
        elif isinstance(value, dict):
            yield f"--{name}", json_word(with_booleans(value, setting.keys or {}))
        elif isinstance(value, str):
            yield _valued(name, value)
        elif setting.repeated or len(value) == 1:
            yield from (_valued(name, word) for word in value)
        else:
            yield f"--{name}", *value


def _valued(name: str, word: str) -> Flag:
    return (f"--{name}={word}",) if word.startswith("-") else (f"--{name}", word)


def _switch(name: str, on: bool, setting: Setting) -> Iterator[Flag]:
    if "." in name:  # a dotted flag sets one key of a JSON flag, and always takes a value
        yield f"--{name}", json_word(on)
    elif on:
        yield (f"--{name}",)
    elif f"--{name}" in setting.negations:
        yield (f"--{setting.name}",)
    elif not setting.is_boolean or f"--no-{name}" in setting.negations:
        yield (f"--no-{name}",)
    elif setting.negations:
        yield (setting.negations[0],)
    # Otherwise vLLM has no negative spelling, and the switch is off unless it is given.

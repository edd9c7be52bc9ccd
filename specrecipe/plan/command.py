"""A recipe's values as the words of a `vllm serve` command."""

from collections.abc import Iterator, Mapping
from typing import Any

from specrecipe.facts.releases import Release, Setting
from specrecipe.recipe.sections.speculation import Speculation
from specrecipe.recipe.sections.vllm import ArgumentValue, json_word
from specrecipe.recipe.values import as_boolean

# A flag followed by its values, if it has any.
Flag = tuple[str, ...]


def speculative_config(
    speculation: Speculation, drafter: str | None, revision: str | None, release: Release
) -> dict[str, Any]:
    stated = {
        "method": speculation.method,
        "model": drafter,
        "revision": revision,
        "num_speculative_tokens": speculation.proposal_length,
        "num_speculative_tokens_per_batch_size": speculation.schedule and [list(row) for row in speculation.schedule],
    }
    options = _with_booleans(speculation.options, release.speculative_keys)
    return {key: value for key, value in stated.items() if value is not None} | options


def flags_of(arguments: Mapping[str, ArgumentValue], release: Release) -> Iterator[Flag]:
    for name, value in arguments.items():
        setting = release.flag(f"--{name}") or Setting(name)
        if setting.is_boolean and (meaning := as_boolean(value)) is not None:
            value = meaning
        if isinstance(value, bool):
            yield from _switch(name, value, setting)
        elif isinstance(value, dict):
            yield f"--{name}", json_word(_with_booleans(value, setting.keys or {}))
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


def _with_booleans(data: Mapping[str, Any], keys: Mapping[str, Setting]) -> dict[str, Any]:
    """`yes` and `off` become booleans under the keys that vLLM declares to be so."""

    def typed(key: str, value: Any) -> Any:
        is_word = str(value).lower() in ("yes", "no", "on", "off")
        return as_boolean(value) if is_word and key in keys and keys[key].is_boolean else value

    return {key: typed(key, value) for key, value in data.items()}

"""Rules that check `vllm.args` against the release's argument parser."""

import re
from collections.abc import Iterator

from specrecipe.base.secrets import has_secret, redact
from specrecipe.facts.features import Feature
from specrecipe.facts.flags import Argument
from specrecipe.facts.releases import Release, Setting
from specrecipe.lint.registries import is_unregistered, may_have_plugins, registered_remedy
from specrecipe.lint.rule import Fault, rule
from specrecipe.lint.settings import did_you_mean, other_releases, wanted_of_data, wanted_of_word
from specrecipe.lint.subject import ARGS, Subject
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS, TYPED_FLAGS
from specrecipe.recipe.source import Route
from specrecipe.recipe.values import shown

PARSER = "vllm/engine/arg_utils.py"
# The parser accepts any value for these flags, and vLLM fails later on an unknown one. Other flags may not fail.
LOOKED_UP = (
    "config-format",
    "distributed-executor-backend",
    "kv-cache-dtype",
    "moe-backend",
    "quantization",
    "reasoning-parser",
    "spec-method",
    "tokenizer-mode",
)


@rule("unknown-flag", "error", "The release has no such flag.", source=PARSER, by_release=True)
def unknown_flag(subject: Subject) -> Iterator[Fault]:
    """vLLM exits at once, but only after the pod has been scheduled and its image pulled. The keys of JSON flags
    such as `compilation-config` are checked too.
    """
    release = subject.release
    for argument in subject.args.all:
        if argument.setting is None:
            name = argument.name
            yield Fault(_route(argument), f"{subject.vllm} has no flag --{name}.", _flag_remedy(name, release))
        elif argument.setting.keys is not None and isinstance(data := argument.data, dict):
            for key in data.keys() - argument.setting.keys.keys():
                remedy = did_you_mean(key, argument.setting.keys, "Remove it.")
                message = f"--{argument.setting.name} has no key {key} in {subject.vllm}."
                yield Fault((*_route(argument), key), message, remedy)


def _route(argument: Argument) -> Route:
    return (*ARGS, argument.key)


def _flag_remedy(name: str, release: Release) -> str:
    if short := release.flag(f"-{name}"):
        return f"Write it in full: {short.name}."
    return other_releases(name, release, lambda other: other.flags) or did_you_mean(
        name, release.flags, "Remove it. `vllm serve --help=all` lists the flags."
    )


@rule("abbreviated-flag", "warning", "A flag's name is abbreviated.", source=PARSER, by_release=True)
def abbreviated_flag(subject: Subject) -> Iterator[Fault]:
    """vLLM accepts an abbreviation as long as only one flag starts with it, so a new flag in the next release can break
    it. This is an error if the flag has a dedicated recipe key, such as `hardware.tensor_parallel`, because the
    manifests would not match the command.
    """
    for argument in subject.args.all:
        if argument.setting and argument.abbreviated:
            name = argument.setting.name
            message = f"{subject.vllm} reads {argument.spelling} as --{name}."
            if name in TYPED_FLAGS:
                yield Fault(_route(argument), message, f"Set {TYPED_FLAGS[name]} instead.", "error")
            elif name in LAUNCH_FLAGS:
                yield Fault(
                    _route(argument),
                    message,
                    "Remove it: specrecipe sets that flag when it launches the server.",
                    "error",
                )
            else:
                yield Fault(_route(argument), message, "Write the name in full.")


@rule("invalid-flag-value", "error", "A flag does not take this value.", source=PARSER, by_release=True)
def invalid_flag_value(subject: Subject) -> Iterator[Fault]:
    """Types, limits and choices come from the release's parser and configuration classes. The names of tokenizer modes,
    quantizations and parsers come from its registries. An unknown name is only a warning if a plugin may add it, or if
    vLLM never looks it up.
    """
    for argument in subject.args.all:
        if argument.setting is None:
            continue
        if fault := _wrong_count(argument, argument.setting):
            yield fault
        elif argument.path or argument.setting.takes_json:
            yield from _json_faults(argument, argument.setting)
        elif not has_secret(argument.name, argument.words):
            yield from _word_faults(argument, argument.setting, subject)


def _wrong_count(argument: Argument, setting: Setting) -> Fault | None:
    flag, count = f"--{setting.name}", len(argument.words)
    if argument.path and not setting.takes_json:
        return Fault(
            _route(argument), f"{flag} does not take JSON, so it has no keys.", f"Write '{setting.name}: VALUE'."
        )
    if setting.is_boolean:
        return (
            Fault(_route(argument), f"{flag} is an on/off flag and takes no other value.", "Write true or false.")
            if count
            else None
        )
    if not count and not (setting.value_optional and argument.on):
        remedy = (
            "Write the value in place of true." if argument.on else "Give it a value, or write null to leave it out."
        )
        return Fault(_route(argument), f"{flag} needs a value. It is not an on/off flag.", remedy)
    if count > 1 and not (setting.many or setting.repeated):
        remedy = "For a JSON list, put it in quotes." if setting.takes_json else "Keep one of them."
        return Fault(_route(argument), f"{flag} takes one value, not {count}.", remedy)
    return None


def _json_faults(argument: Argument, setting: Setting) -> Iterator[Fault]:
    data = argument.data
    if isinstance(data, dict):
        for key, value in data.items():
            if setting.keys and key in setting.keys and (wanted := wanted_of_data(setting.keys[key], value)):
                message = f"{key} of --{setting.name} cannot be {shown(value)}."
                yield Fault((*_route(argument), key), message, f"It must be {wanted}.")
        return
    word = argument.words[0]
    if setting.nullable and word in ("", "None"):
        return
    is_read_as_json = setting.kind == "json" or re.fullmatch(r"\s*\{.*\}\s*", word, re.DOTALL)
    if (is_read_as_json and data == word) or setting.keys is not None:
        message = f"--{setting.name} takes JSON, not {shown(redact(word))}."
        yield Fault(_route(argument), message, "Write it as a YAML mapping.")


def _word_faults(argument: Argument, setting: Setting, subject: Subject) -> Iterator[Fault]:
    for word in argument.words:
        if wanted := wanted_of_word(setting, word):
            yield Fault(_route(argument), f"--{setting.name} cannot be {shown(word)}.", f"It must be {wanted}.")
        elif is_unregistered(setting.name, word, subject.release) and not _loads_parser_plugin(setting.name, subject):
            yield Fault(
                _route(argument),
                f"{subject.vllm} has no {setting.name} named {shown(word)}.",
                registered_remedy(setting.name, word, subject.release),
                None if _is_looked_up(setting.name, subject) and not may_have_plugins(subject) else "warning",
            )


def _loads_parser_plugin(flag: str, subject: Subject) -> bool:
    """The engine loads only the reasoning plugin, and the API server loads both."""
    args = subject.args
    if flag == "tool-call-parser" and "tool-parser-plugin" in args:
        return True
    in_json = args.mapping("structured-outputs-config").get("reasoning_parser_plugin")
    return flag.endswith("-parser") and bool("reasoning-parser-plugin" in args or in_json)


def _is_looked_up(flag: str, subject: Subject) -> bool:
    if flag.endswith("-parser") and "config" in subject.args:  # the file may name a plugin
        return False
    if flag == "tool-call-parser":
        return bool(subject.args.switch("enable-auto-tool-choice"))
    return flag in LOOKED_UP


@rule(
    "memory-utilization-set",
    "note",
    "`gpu-memory-utilization` leaves memory unused that this release would give to the KV cache.",
    source="vllm/config/cache.py",
)
def memory_utilization_set(subject: Subject) -> Iterator[Fault]:
    """From 0.34, vLLM measures memory use after warm-up and gives all the free memory to the KV cache. If the pod has
    the GPU to itself, a fraction copied from an older command only makes the cache smaller.
    """
    flag, args = "gpu-memory-utilization", subject.args
    is_measured = subject.gpu and subject.has(Feature.MEASURES_MEMORY) and "kv-transfer-config" not in args
    if is_measured and args.text(flag) not in (None, "1", "1.0"):
        message = f"{subject.vllm} gives all free memory to the KV cache, and this flag limits that."
        yield Fault(subject.flag_route(flag), message, "Remove it, unless something else shares the GPU.")

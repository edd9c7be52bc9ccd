"""What `vllm serve` accepts: flags, variables, and the keys and methods of speculation."""

import argparse
import contextlib
import inspect
import os
import typing
from typing import Any
from unittest import mock

import open_lists
from values import alternatives, bounds_of, keys_of

CONVERTERS = {
    "int": "integer",
    "float": "number",
    "human_readable_int": "size",
    "human_readable_int_or_auto": "size",
    "loads": "json",
    "parse_dataclass": "json",
    "union_dict_and_str": "json-or-text",
}
WRAPPERS = ("_optional_type", "_parse_type")
INTERNAL_KEYS = {
    "target_model_config",
    "target_parallel_config",
    "draft_model_config",
    "draft_parallel_config",
}


def describe() -> dict[str, Any]:
    from vllm import envs
    from vllm.config import SpeculativeConfig
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    keys = keys_of(SpeculativeConfig)
    assert keys
    every_flag = flags()
    open_lists.widen(every_flag)
    moe = every_flag["moe-backend"]
    return {
        "flags": every_flag,
        "variables": {name: variable(name, get) for name, get in envs.environment_variables.items()},
        "refused_variables": sorted(getattr(envs, "removed_environment_variables", ())),
        "undeclared_variables": sorted(open_lists.variables_read_directly() - envs.environment_variables.keys()),
        "speculative_keys": {name: keys[name] for name in keys.keys() - INTERNAL_KEYS},
        "methods": methods(),
        "tool_call_parsers": sorted(ToolParserManager.list_registered()),
        "reasoning_parsers": sorted(ReasoningParserManager.list_registered()),
        "unquantized_moe_backends": open_lists.unquantized_moe_backends(moe.get("choices") or moe["suggestions"]),
        **batch_defaults(),
    }


def flags() -> dict[str, Any]:
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    serve = ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers())
    spellings: dict[argparse.Action, list[str]] = {}
    for spelling, action in serve._option_string_actions.items():
        if action.dest != "help":
            spellings.setdefault(action, []).append(spelling)
    bounds = field_bounds()
    return dict(flag(action, words, bounds) for action, words in spellings.items())


def field_bounds() -> dict[str, dict[str, float]]:
    """The limits of each configuration field whose name has the same limits wherever it occurs."""
    from vllm import config

    seen: dict[str, list[dict[str, float]]] = {}
    pending, visited = [config.VllmConfig], {config.SpeculativeConfig}
    while pending:
        config_class = pending.pop()
        if hasattr(config_class, "__pydantic_fields__") and config_class not in visited:
            visited.add(config_class)
            for name, field in config_class.__pydantic_fields__.items():
                seen.setdefault(name, []).append(bounds_of(field))
                pending += alternatives(field.annotation)
    return {name: found[0] for name, found in seen.items() if found.count(found[0]) == len(found)}


def flag(action: Any, spellings: list[str], bounds: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    negations = [word for word in spellings if negates(action, word)]
    positive = [word for word in spellings if word not in negations]
    name = next(word for word in positive if word.startswith("--"))
    facts = {
        "aliases": [word for word in positive if word != name],
        "negations": sorted(negations),
        "many": action.nargs in ("+", "*"),
        "repeated": isinstance(action, argparse._AppendAction),
        "value_optional": action.nargs == "?",
        **flag_value(action),
    }
    facts = {key: value for key, value in facts.items() if value}
    if facts["kind"] in ("integer", "number", "size"):
        facts |= bounds.get(action.dest, {})
    return name.removeprefix("--"), facts


def negates(action: argparse.Action, spelling: str) -> bool:
    if not isinstance(action, argparse.BooleanOptionalAction):
        return False
    parsed = argparse.Namespace()
    action(argparse.ArgumentParser(), parsed, [], spelling)
    return not getattr(parsed, action.dest)


def flag_value(action: Any) -> dict[str, Any]:
    if action.nargs == 0:
        return {"kind": "boolean"}
    convert = action.type or str
    nullable = convert.__name__ == "_optional_type"
    while convert.__name__ in WRAPPERS:
        convert = inspect.getclosurevars(convert).nonlocals["return_type"]
    facts: dict[str, Any] = {"kind": CONVERTERS.get(convert.__name__, "text"), "nullable": nullable}
    if convert.__name__ == "parse_dataclass":
        facts["keys"] = keys_of(convert.__defaults__[0])
    if action.choices:
        facts["choices"] = sorted(str(choice) for choice in action.choices if choice is not None)
    elif isinstance(action.metavar, list):
        facts["suggestions"] = sorted(str(choice) for choice in action.metavar)
    with contextlib.suppress(Exception):
        facts["any_case"] = convert("aB") == convert("Ab")
    return facts


def variable(name: str, get: Any) -> dict[str, Any]:
    """Learn a variable's kind from the values that its getter takes."""

    def read(text: str) -> Any:
        with mock.patch.dict(os.environ, {name: text}):
            try:
                return get()
            except Exception:
                return ValueError

    closure = inspect.getclosurevars(get).nonlocals if inspect.isfunction(get) else {}
    if get.__name__ == "_get_validated_env" and isinstance(closure["choices"], list):
        return {"choices": sorted(closure["choices"]), "any_case": not closure["case_sensitive"]}
    if read("word") is False and read("1") is True:
        return {"kind": "boolean"}
    if read("word") is not ValueError or read("1") is ValueError or read("auto") is not ValueError:
        return {}
    return {"kind": "integer" if read("1.5") is ValueError else "number"}


def methods() -> dict[str, Any]:
    from vllm.config import speculative

    renamed = set(typing.get_args(speculative.MTPModelTypes)) - {"mtp"}
    return {
        name: {"renamed": "mtp"} if name in renamed else {} for name in typing.get_args(speculative.SpeculativeMethod)
    }


def batch_defaults() -> dict[str, int]:
    from vllm.engine.arg_utils import EngineArgs
    from vllm.platforms import current_platform
    from vllm.usage.usage_lib import UsageContext

    platform = type(current_platform)
    with (
        mock.patch.object(platform, "get_device_total_memory", return_value=192 * 2**30),
        mock.patch.object(platform, "get_device_name", return_value="AMD Instinct MI300X"),
    ):
        tokens, sequences = EngineArgs.get_batch_defaults(world_size=1)
    return {
        "default_batched_tokens": tokens[UsageContext.OPENAI_API_SERVER],
        "default_sequences": sequences[UsageContext.OPENAI_API_SERVER],
    }

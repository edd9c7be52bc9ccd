"""The `speculation` section, from any of the ways in which vLLM has been told to speculate."""

from pathlib import Path
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import DRAFT_MODEL, METHODS, MTP, NGRAM, NONE, SUFFIX, method_named
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.lookup import find
from specrecipe.facts.flags import json_of
from specrecipe.facts.pairings import published_drafter, published_targets
from specrecipe.facts.speculator_names import method_in_speculator_name
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS, method_name
from specrecipe.recipe.source import Location, MappingNode, Route
from specrecipe.sources.invocation import refuse_unresolved

_USUAL_SPECULATOR_LENGTH = 3
KEY_OF_FLAG = {
    "spec-method": "method",
    "spec-model": "model",
    "spec-tokens": "num_speculative_tokens",
    # The flags that --speculative-config replaced.
    "speculative-model": "model",
    "num-speculative-tokens": "num_speculative_tokens",
    "speculative-draft-tensor-parallel-size": "draft_tensor_parallel_size",
    "ngram-prompt-lookup-max": "prompt_lookup_max",
    "ngram-prompt-lookup-min": "prompt_lookup_min",
}


def take_speculation(arguments: MappingNode, folder: Path, notes: list[str]) -> dict[str, Any]:
    """Removes what it reads from `arguments`."""
    config = _take_config(arguments, notes)
    _split_speculator(arguments, config, folder, notes)
    if not config:
        notes.append(
            "The command does not use speculation, so the method is none. `specrecipe init` lists known drafters."
        )
        return {"method": NONE.name}
    if config.get("model") in (NGRAM.name, f"[{NGRAM}]", SUFFIX.name):
        config.setdefault("method", config.pop("model").strip("[]"))
    facts = find(folder, str(config["model"])) if "model" in config else None
    config["method"] = _method(config, facts, notes)
    if config["method"] == MTP.name and config.get("model") == arguments["model"]:
        notes.append(f"The drafter {config.pop('model')} is the target itself, so the recipe names none.")
    if "num_speculative_tokens" not in config:
        config["num_speculative_tokens"] = _default_length(config, facts)
        notes.append(f"num_speculative_tokens is missing, so proposal_length is {config['num_speculative_tokens']}.")
    if "model" not in config and "revision" in arguments:
        if config.get("revision") == arguments["revision"]:
            del config["revision"]
        elif "revision" not in config and not method_named(config["method"]).looks_up:
            notes.append("The built-in drafter now gets the target's revision, which vLLM does not pass on by itself.")
    typed = {key: config.pop(option) for option, key in TYPED_OPTIONS.items() if option in config}
    return typed | {"options": config}


def speculation_places(arguments: MappingNode, json_keys: dict[str, Location]) -> dict[Route, Location]:
    """Where the flags give each key of the section, as closely as can be told."""
    by_option = {option: arguments.places[flag] for flag, option in KEY_OF_FLAG.items() if flag in arguments}
    whole = arguments.places.get("speculative-config") or next(iter(by_option.values()), None)
    if whole is None:
        return {}
    return {("speculation",): whole} | {route_of_key(key): place for key, place in (json_keys | by_option).items()}


def route_of_key(key: str) -> Route:
    """Where a recipe holds a key of --speculative-config."""
    return ("speculation", TYPED_OPTIONS[key]) if key in TYPED_OPTIONS else ("speculation", "options", key)


def _take_config(arguments: MappingNode, notes: list[str]) -> dict[str, Any]:
    given = arguments.pop("speculative-config", {})
    if isinstance(given, str):
        refuse_unresolved(given)
        given = json_of(given)
    if not isinstance(given, dict):
        remedy = """Put single quotes around it and double quotes inside, as in '{"method": "mtp"}'."""
        raise SpecrecipeError("--speculative-config is not a JSON object.", remedy)
    if unset := [key for key, value in given.items() if value is None]:
        notes.append(f"Left out the speculative keys that are null: {', '.join(unset)}.")
    config = {key.replace("-", "_"): value for key, value in given.items() if value is not None}
    for flag, key in KEY_OF_FLAG.items():
        if flag in arguments:
            if key in config:
                raise SpecrecipeError(
                    f"--{flag} repeats the speculative key {key}.", "vLLM refuses that too. Keep one of them."
                )
            config[key] = json_of(str(arguments.pop(flag)))
            notes.append(f"--{flag} becomes {key} in --speculative-config.")
    refuse_unresolved(*(value for value in config.values() if isinstance(value, str)))
    return config


def _split_speculator(arguments: MappingNode, config: dict[str, Any], folder: Path, notes: list[str]) -> None:
    """Given a speculators checkpoint as its model, vLLM serves the verifier and drafts with the checkpoint."""
    facts = find(folder, arguments["model"])
    if facts and facts.speculators_type and facts.verifier:
        config |= {"model": arguments["model"], "method": str(facts.method)}
        arguments["model"] = facts.verifier
        notes.append(f"{config['model']} is a drafter, so the target is its verifier, {facts.verifier}.")
    elif not facts and (method := method_in_speculator_name(arguments["model"])):
        config |= {"model": arguments["model"], "method": method.name}
        if published := published_drafter(arguments["model"]):
            config.setdefault("num_speculative_tokens", published.length)
            arguments["model"] = published_targets(arguments["model"])[0]
            notes.append(
                f"{config['model']} is a drafter, so the target is {arguments['model']}, for which it is published, "
                f"and proposal_length is {config['num_speculative_tokens']}."
            )
            return
        notes.append(
            f"By its name, {config['model']} is a drafter, and vLLM serves the verifier that its config names. "
            "Put that model in target.model. After `specrecipe lock`, lint tells you which model it is."
        )
        if "num_speculative_tokens" not in config:
            config["num_speculative_tokens"] = _USUAL_SPECULATOR_LENGTH
            notes.append(
                "The length is also in that config, which could not be read, so proposal_length "
                f"{_USUAL_SPECULATOR_LENGTH} is a guess."
            )


def _method(config: dict[str, Any], facts: Checkpoint | None, notes: list[str]) -> str:
    if "method" in config:
        written = str(config["method"])
        method = MTP.name if written.endswith("_mtp") else method_name(written)
        if method != written:
            notes.append(f"The method {written} is now called {method}.")
        return method
    method = (facts and facts.method and facts.method.name) or _method_by_name(
        str(config.get("model", "")).lower(), config
    )
    notes.append(f"The command names no method. The recipe says {method}, judging by the drafter: check it.")
    return method


def _method_by_name(drafter: str, config: dict[str, Any]) -> str:
    if not drafter:
        return NGRAM.name if any(key.startswith("prompt_lookup") for key in config) else MTP.name
    if "gemma-4" in drafter and "assistant" in drafter:
        return MTP.name
    return next((one for one in METHODS.values() if one.name_hint and one.name_hint in drafter), DRAFT_MODEL).name


def _default_length(config: dict[str, Any], facts: Checkpoint | None) -> int:
    length = (facts and (facts.intended_length or facts.trained_length)) or method_named(
        config["method"]
    ).default_length
    if not length:
        message = "The command gives no num_speculative_tokens, and no default is known for this drafter."
        raise SpecrecipeError(
            message, "Add it, for instance as --spec-tokens 4; `specrecipe tune` finds the best value."
        )
    depth = config.get("suffix_decoding_max_tree_depth")
    return min(depth, length) if isinstance(depth, int) else length

"""The shapes of row that people keep a request in."""

import ast
import json
import re
from contextlib import suppress
from math import inf, isnan
from typing import Any

from .errors import InputError
from .sizes import MAX_ROW_DEPTH, depth_of
from .workload_anthropic import Json, chat_field, chat_messages, system_text
from .workload_notes import Notes, showable

FORMS = (
    "A row is chat `messages`, an OpenAI batch line, a ShareGPT `conversations` list, or has a `prompt`, `question`, "
    "`instruction` or `input`. Rename the field that holds the prompt."
)
_NUMBER_FIELDS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "min_tokens", "max_tokens", "max_completion_tokens"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
REQUEST_FIELDS = (
    *_NUMBER_FIELDS,
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "structured_outputs", "documents", "stop"),
    *("chat_template_kwargs", "continue_final_message", "add_generation_prompt", "reasoning_effort"),
    *("logit_bias", "ignore_eos"),
)
PLAIN_KEYS = ("messages", "conversations", "prompt", "question")
PROMPT_KEYS = (*PLAIN_KEYS, "instruction", "input")
_HOLDER = re.compile(
    r"(\w+_)?request|model_?parameters|input"
    r"|((request|extra|json|raw|call|input|model|optional|invocation|sampling|generation)_)?(body|kwargs|params)"
)
_NOTHING = ("{}", "[]", "null")  # as logs write a missing value
# Any other field of a row, such as an id or an answer, belongs to the data set and not to the request.
_OF_A_REQUEST = re.compile(
    "|".join(REQUEST_FIELDS).replace("_", ".?")
    + "|system(.?(prompt|message|instruction))?|instructions?|input|question|history|choices|options|images?"
    "|contexts?|passages?|document|article|text"
    "|functions|thinking|stop_sequences|max_.+_tokens|guided_.+|generation.?config|(model_?)?parameters"
)
_SPEAKERS = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bard": "assistant"}


def request_of(row: Any, where: str, notes: Notes) -> tuple[list[Json], Json] | None:
    """A row's messages and request fields, or None if the row is skipped."""
    if depth_of(row) > MAX_ROW_DEPTH:
        raise too_deep(where)
    row = lowered(row) if isinstance(row, dict) else {"prompt": row}
    if str(row.get("url")).endswith(("/embeddings", "/moderations")) and "body" in row:
        notes.add(where, "the request is not for a completion, so the row is skipped")
        return None
    if isinstance(body := row.get("body"), dict) and prompt_key(body) in PLAIN_KEYS:
        # Rendering writes prompts out in this form, so nothing in it is translated.
        messages, system = _messages(body, prompt_key(body), where, notes), body.get("system")
        fields = {key: value for key, value in body.items() if key not in (*PLAIN_KEYS, "model")}
        if isinstance(system, list) or chat_field(body.get("tools")) != body.get("tools"):
            notes.add(where, "a `body` in Anthropic's form is sent as it is; name it `request` to have it translated")
    else:
        messages, fields, system = _exported(row, where, notes)
    fields |= {key: _number(key, fields[key], where) for key in _NUMBER_FIELDS if fields.get(key) is not None}
    _drop_answer(messages, fields)
    if all(message["role"] == "system" for message in messages):
        notes.add(where, "there is no message from the user, so the row is skipped")
        return None
    if isinstance(system, str) and system and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    if any(message["role"] not in ("system", "developer", "user", "assistant", "tool") for message in messages):
        notes.add(where, "a message has an unusual role, which is sent as it is")
    if not messages[-1].get("content"):
        notes.add(where, "the last message is empty")
    if any(key.endswith("_tokens") and isinstance(fields.get(key), float) for key in _NUMBER_FIELDS):
        notes.add(where, "a count of tokens has a decimal point; write it as digits alone")
    return messages, fields


def _drop_answer(messages: list[Json], fields: Json) -> None:
    """A recorded conversation ends with the answer, which the model should write itself."""
    while messages and messages[-1]["role"] == "assistant" and not fields.get("continue_final_message"):
        messages.pop()


def _exported(row: Json, where: str, notes: Notes) -> tuple[list[Json], Json, str]:
    if not any(name in PROMPT_KEYS or _HOLDER.fullmatch(name) for name in row):
        raise InputError(f"{where} has no prompt, only {', '.join(showable(row)[:8]) or 'an empty object'}.", FORMS)
    if row.get(prompt_key(row)) in _NOTHING and prompt_key(row) in ("messages", "conversations"):
        notes.reading = 2
    if "instruction" not in row:
        kept = ("prompt", "question", "system", *REQUEST_FIELDS)
        row = {name: value for name, value in row.items() if value not in _NOTHING or name in kept}
    flat, left_out = flattened(row), set[str]()
    key = prompt_key(row if prompt_key(row) in PLAIN_KEYS else flat)
    if key == "instruction":
        parts = [flat.pop(name, "") for name in (key, "input", "context")]
        flat[key] = "\n\n".join(str(part) for part in parts if part and not (isinstance(part, float) and isnan(part)))
    recorded = _messages(flat, key, where, notes)
    _drop_answer(recorded, flat)
    if not recorded:
        return [], {}, ""
    messages = [one for message in recorded for one in chat_messages(message, left_out)]
    messages = [{**one, "role": "assistant"} if one["role"] in ("bing", "ai", "model") else one for one in messages]
    fields = {name: decoded(flat[name]) for name in REQUEST_FIELDS if name in flat}
    if fields.get("stop") in ([], {}):  # as text, these are stop strings
        fields["stop"] = flat["stop"]
    fields |= {name: chat_field(fields[name]) for name in ("tools", "tool_choice") if name in fields}
    if system := "" if messages[0]["role"] == "system" else system_text(flat.get("system")):
        del flat["system"]
    own = {name: row[name] for name in REQUEST_FIELDS if row.get(name) is not None}
    if key != prompt_key(row) or (messages, fields) != (recorded, own) or system not in ("", row.get("system")):
        notes.reading = 2
    if left_out := (left_out | unsent(flat) | (flat.keys() - row)) - {key, *REQUEST_FIELDS, "model", "stream"}:
        notes.add(where, "these parts of the request are left out: {}", *left_out)
    return messages, fields, system


def flattened(row: Json) -> Json:
    """Logs keep the request, or its settings, in an object of their own. The outer fields win."""
    inner: Json = {}
    outer: Json = {}
    for key, value in row.items():
        holds = _HOLDER.fullmatch(key) and (key != "input" or prompt_key(row) == key)
        if holds and isinstance(held := decoded(value), dict):
            held = {"messages": [held]} if _is_turn(held) else lowered(held)
            # Langfuse writes infinity for no limit.
            inner |= flattened({name: one for name, one in held.items() if one not in ("inf", "Infinity", inf)})
        elif value is not None and (value or key not in (*PROMPT_KEYS, "args")):
            outer[key] = value
    return inner | outer


def prompt_key(row: Json) -> str:
    return next((key for key in PROMPT_KEYS if row.get(key)), "")


def unsent(row: Json) -> set[str]:
    return {key for key in row if row[key] and _OF_A_REQUEST.fullmatch(key.rpartition(".")[2])}


def decoded(value: Any) -> Any:
    """The list or object that a text spells, as JSON or as Python prints it. NumPy prints no commas."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, lambda text: json.loads(json.dumps(ast.literal_eval(text.replace("}\n {", "},{"))))):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if depth_of(found := parse(value.strip())) < MAX_ROW_DEPTH - 2:
                    return found
    return value


def _messages(row: Json, key: str, where: str, notes: Notes) -> list[Json]:
    content = row.get(key, "")
    if key == "input" and row.get("type") in ("SPAN", "EVENT", "CHAIN", "AGENT", "TOOL", "RETRIEVER", "EMBEDDING"):
        return []
    if isinstance(content, str) and re.match(r"""(?s)\s*[\[{]\s*[{"'].*\b(role|from|prompt)["']:""", content):
        if key not in ("messages", "conversations", "input"):
            notes.add(where, "the prompt looks like an exported request, and is sent as text")
        elif isinstance(content := decoded(content), list):
            notes.reading = 2
        else:
            raise InputError(f"{where} has a conversation that cannot be read.", "Check that it is not cut short.")
    if isinstance(content, str):
        return [{"role": "user", "content": content}] if content.strip() else []
    if key == "input" and not is_conversation(content):
        return []
    if not isinstance(content, list):
        raise InputError(f"{where} has no prompt.", FORMS)
    return [_message(turn, where) for turn in content]


def _number(key: str, value: Any, where: str) -> float:
    """Spreadsheets write numbers as text, some with a decimal comma."""
    if isinstance(value, int | float):
        return value
    if not re.fullmatch(r"[-+]?(\d{1,18}(\.\d*)?|\.\d+|\d,\d{1,2})", written := str(value).strip()):
        raise InputError(f"{where} has {written[:40]!r} for {key}.", "Write a number, or leave it empty.")
    number = float(written.replace(",", "."))
    return int(number) if number.is_integer() else number


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_turn, value[:1]))


def _is_turn(turn: Any) -> bool:
    return isinstance(turn, dict) and (
        (isinstance(turn.get("role"), str) and ("content" in turn or "tool_calls" in turn))
        or (isinstance(turn.get("from"), str) and isinstance(turn.get("value"), str))
    )


def _message(turn: Any, where: str) -> Json:
    if not _is_turn(turn):
        raise InputError(f"{where} has a message without a role and content.", FORMS)
    if isinstance(turn.get("from"), str) and "value" in turn:
        turn = {"role": turn["from"], "content": turn["value"]}
    role = turn["role"].strip().lower()
    return {**turn, "role": _SPEAKERS.get(role, role)}


def lowered(row: Json) -> Json:
    return {key.strip().lower(): value for key, value in row.items()}


def too_deep(where: str) -> InputError:
    return InputError(f"{where} is nested more than {MAX_ROW_DEPTH} deep.", "Flatten or remove it.")

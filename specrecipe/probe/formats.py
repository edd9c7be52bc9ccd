"""Checks of structured output and tool calls. Speculation has broken both grammars and tool parsers."""

import json
import re
from typing import Any

from ..base.errors import FaultError
from ..base.result import Check
from ..base.workload import Prompt
from .replies import Reply
from .visit import UNCONSTRAINED, Visit, skipped, skipped_if_refused

_CITIES = ("Paris", "Tokyo")
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": list(_CITIES)}, "capital": {"type": "boolean"}},
    "required": ["city", "capital"],
    "additionalProperties": False,
}
_TOOL = "get_weather"
_PARAMETERS = _SCHEMA | {"properties": {"city": {"type": "string"}}, "required": ["city"]}
_LONGEST_OBJECT = 200
_MANGLED = re.compile("|".join([r"[<>{}]|^\W*$", *(rf"\w{city}|{city}\w" for city in _CITIES)]))
_REMEDY = "Try another method or vLLM version. If no client uses this feature, add the check to smoke.skip."
_NO_ROOM = "the answers ran out of tokens first", "Raise smoke.max_tokens, or turn reasoning off in smoke.request."


async def structured_output_check(visit: Visit) -> Check:
    name = "structured-output"
    texts = [f"Describe {city} as compact JSON, with the keys city and capital." for city in _CITIES]
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": _SCHEMA}}
    try:
        replies = await _ask(visit, "Asking for JSON that follows a schema", texts, {"response_format": form})
    except FaultError as fault:
        return skipped_if_refused(name, fault, "On a request with a JSON schema")
    ended = [reply for reply in replies if not _may_go_on(reply)]
    for content in ("".join(reply.content) for reply in ended):
        data = _object(content)
        if data.keys() != {"city", "capital"} or data["city"] not in _CITIES or not isinstance(data["capital"], bool):
            message = f"An answer does not follow its JSON schema: {content[:_LONGEST_OBJECT]!r}."
            return Check(name=name, status="fail", message=message, remedy=_REMEDY)
    if not ended:
        return skipped(name, *_NO_ROOM)
    return Check(name=name, status="pass", message=f"{len(ended)} answers follow their JSON schema.")


async def tool_call_check(visit: Visit) -> Check:
    """Tries tool_choice auto first, which uses the parser. If the model calls nothing, tries tool_choice required."""
    name = "tool-call"
    texts = [f"Call {_TOOL} for {city}." for city in _CITIES]
    for choice in ("auto", "required"):
        try:
            replies = await _ask(visit, "Asking for a tool call", texts, _offering_the_tool(choice))
        except FaultError as fault:
            return skipped_if_refused(name, fault, "On a request with a tool")
        ended = [reply for reply in replies if reply.finish_reason != "length" or _has_endless_call(reply)]
        if wrong := next((reply for reply in ended if _is_broken_call(reply, choice)), None):
            message = f"A tool call was not parsed into a name and its arguments: {wrong.text[-_LONGEST_OBJECT:]!r}."
            return Check(name=name, status="fail", message=message, remedy=f"Check tool-call-parser. {_REMEDY}")
        if calls := sum(bool(reply.calls) for reply in ended):
            if choice == "auto":
                return Check(name=name, status="pass", message=f"{calls} tool calls were parsed.")
            message = f"{calls} tool calls were parsed, but the model made them only with tool_choice required."
            return Check(name=name, status="warn", message=message, remedy="Check the chat template and the parser.")
    return skipped(name, *_NO_ROOM)


def _offering_the_tool(choice: str) -> dict[str, Any]:
    """vLLM enforces the schema of the arguments only for a strict tool, and a forced call needs that."""
    function = {"name": _TOOL, "description": "Today's weather.", "parameters": _PARAMETERS}
    strict = {"strict": True} if choice == "required" else {}
    return {"tools": [{"type": "function", "function": function | strict}], "tool_choice": choice}


async def _ask(visit: Visit, stage: str, texts: list[str], fields: dict[str, Any]) -> list[Reply]:
    """Allows extra tokens, for a model that reasons before it answers."""
    room = min(max(4 * visit.settings.load.max_tokens, 64), (visit.context or 2**31) // 2)
    plain = {**UNCONSTRAINED, "tools": None, "tool_choice": None, "ignore_eos": False, "min_tokens": 0, "stop": None}
    prompts = [Prompt.asking(text) for text in texts]
    exchanges = await visit.send(stage, prompts, visit.drafting_concurrency, {**plain, "room": room, **fields})
    return [reply for _, reply in exchanges]


def _may_go_on(reply: Reply) -> bool:
    """A grammar lets a model write white space without end, so speculation is not to blame for that."""
    content = "".join("".join(reply.content).split())
    return reply.finish_reason == "length" and "{".startswith(content[:1]) and len(content) < _LONGEST_OBJECT


def _has_endless_call(reply: Reply) -> bool:
    return any(len("".join(arguments.split())) >= _LONGEST_OBJECT for _, arguments in reply.calls.values())


def _is_broken_call(reply: Reply, choice: str) -> bool:
    if reply.calls:
        cities = [name == _TOOL and _object(text).get("city") for name, text in reply.calls.values()]
        return any(not isinstance(city, str) or _MANGLED.search(city) for city in cities)
    content = "".join(reply.content).strip()
    unparsed = f"[{_TOOL}(" in content or (_TOOL in content and any(mark in content for mark in ("{", "</")))
    return choice == "required" or unparsed or not content


def _object(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}

"""Anthropic's messages and tools, in the form of chat completions."""

import json
from typing import Any

Json = dict[str, Any]


def system_text(system: Any) -> str:
    if isinstance(system, list) and all(isinstance(block, dict) and "text" in block for block in system):
        return "\n".join(str(block["text"]) for block in system)
    return system if isinstance(system, str) else ""


def chat_field(value: Any) -> Any:
    match value:
        case [*tools]:
            return list(map(chat_field, tools))
        case {"name": name, "input_schema": schema}:
            return _function(name=name, description=value.get("description", ""), parameters=schema)
        case {"type": "tool", "name": name}:
            return _function(name=name)
        case {"type": "auto" | "none" | "any" as choice}:
            return choice.replace("any", "required")
    return value


def chat_messages(message: Json, left_out: set[str]) -> list[Json]:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    kept, calls, results = [], [], []
    for block in blocks:
        match block:
            case {"type": "tool_use", "id": call, "name": name, "input": given}:
                calls.append({"id": call, **_function(name=name, arguments=json.dumps(given, ensure_ascii=False))})
            case {"type": "tool_result", "tool_use_id": call}:
                answer = {"role": "tool", "tool_call_id": call, "content": block.get("content", "")}
                results += chat_messages(answer, left_out)
            case {"source": _} | {"signature": _} | {"type": "redacted_thinking"}:
                left_out.add(f"content.{block.get('type')}")
            case _:
                kept.append(block)
    if kept == blocks:
        return [message]
    rest = {**message, "content": kept or ""} | ({"tool_calls": calls} if calls else {})
    return [*results, rest] if kept or not results else results


def _function(**function: Any) -> Json:
    return {"type": "function", "function": function}

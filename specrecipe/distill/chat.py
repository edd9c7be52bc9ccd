"""Turn a prompt into tokens as the server would, with the same tokenizer, chat template and template arguments."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.workload import Prompt
from specrecipe.distill.sources import CheckpointFiles, fetch, first_line
from specrecipe.facts.flags import Arguments
from specrecipe.plan import Plan

TEMPLATE_FIELDS = ("tools", "documents", "reasoning_effort", "add_generation_prompt", "continue_final_message")
_ASK_THE_SERVER = "let a running server write the responses, with --url."


class Chat:
    def __init__(self, plan: Plan, target: CheckpointFiles) -> None:
        args = plan.args
        self._tokenizer = _tokenizer(args, target)
        self._template = _template(args.text("chat-template"))
        self._arguments = args.mapping("default-chat-template-kwargs")

    def encode(self, prompt: Prompt, request: Mapping[str, Any]) -> tuple[int, ...]:
        try:
            arguments = {
                "add_generation_prompt": not request.get("continue_final_message"),
                **self._arguments,
                **(request.get("chat_template_kwargs") or {}),
                **{name: request[name] for name in TEMPLATE_FIELDS if request.get(name) is not None},
            }
            messages = [_as_vllm_passes_it(message) for message in prompt.messages]
            return tuple(
                self._tokenizer.apply_chat_template(
                    messages, chat_template=self._template, tokenize=True, return_dict=False, **arguments
                )
            )
        # A template is a program, and may raise anything.
        except Exception as error:
            raise SpecrecipeError(
                f"The chat template fails on {prompt.where}: {first_line(error)}",
                f"Fix that prompt, set vllm.args.chat-template, or {_ASK_THE_SERVER}",
            ) from error


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _tokenizer(args: Arguments, target: CheckpointFiles) -> Any:
    source = target
    if name := args.text("tokenizer"):
        source = fetch(name, args.text("tokenizer-revision"), Path(), weights=False)
    try:
        return AutoTokenizer.from_pretrained(source.folder, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        raise SpecrecipeError(
            f"Cannot load the tokenizer of {source.name}: {first_line(error)}", f"Restore it, or {_ASK_THE_SERVER}"
        ) from error


def _template(flag: str | None) -> str | None:
    """As in vLLM, the flag is a file, or else the template itself."""
    if flag is None:
        return None
    if os.path.isfile(flag):  # noqa: PTH113 (Path.is_file raises on a template longer than a file name)
        return Path(flag).read_text(encoding="utf-8")
    if "{" not in flag:
        raise SpecrecipeError(
            f"The chat template {flag} is not on this machine.", f"Put it at that path, or {_ASK_THE_SERVER}"
        )
    return flag


def _as_vllm_passes_it(message: dict[str, Any]) -> dict[str, Any]:
    """Text parts are joined, and the arguments of tool calls are parsed."""
    content = message.get("content") or ""
    passed = {**message, "content": content if isinstance(content, str) else "\n".join(p["text"] for p in content)}
    if calls := message.get("tool_calls"):
        passed["tool_calls"] = [
            {**call, "function": {**call["function"], "arguments": _parsed(call["function"].get("arguments") or {})}}
            for call in calls
        ]
    return passed

"""The file formats and row shapes that people keep prompts in."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import Any

from .errors import InputError
from .sizes import MAX_ROW_DEPTH, MAX_ROWS, depth_of

FORMS = (
    "A row is chat `messages`, an OpenAI batch line, a ShareGPT `conversations` list, or has a `prompt` or `question`."
)
# Any other field of a row is the data set's own (an id, an answer), not the request's.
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
_EXPORT = "Export it as JSONL, JSON, CSV or plain text."
_PROMPT_KEYS = ("messages", "conversations", "prompt", "question")
_SPEAKERS = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bard": "assistant"}

Rows = Iterator[tuple[str, Any]]


def rows_of(text: str, name: str) -> Rows:
    """Each row with the words that locate it."""
    suffix = PurePath(name).suffix.lower()
    if "\0" in text:
        raise InputError(f"{name} is not text.", _EXPORT)
    if suffix in (".yaml", ".yml", ".xml", ".html"):
        raise InputError(f"{name} is not a format for prompts.", _EXPORT)
    if suffix in (".csv", ".tsv"):
        return _table_rows(text, name)
    looks_like_json = suffix != ".txt" and re.match(r'\s*(\{\s*"|\[\s*["{\[])', text)
    if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json:
        return _json_rows(text, name)
    lines = enumerate(_lines(text), start=1)
    return ((f"{name}, line {number}", line.strip()) for number, line in lines if line.strip())


def _lines(text: str) -> Iterator[str]:
    """One at a time, so that a file with too many is refused before they are all in memory."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _json_rows(text: str, name: str) -> Rows:
    """JSON values one after another, so JSONL and JSON are read alike, whatever the suffix."""
    values = list(islice(_json_values(text, name), MAX_ROWS + 1))
    rows = _wrapped_rows(values[0][1]) if len(values) == 1 else None
    if rows is None:
        return ((f"{name}, line {line}", value) for line, value in values)
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1))


def _json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    decoder, content = json.JSONDecoder(), re.compile(r"\S")
    line, counted, end = 1, 0, 0
    while start := content.search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            # An unfinished JSONL row is only noticed on the next line.
            at = line if error.colno == 1 and error.lineno == line + 1 else error.lineno
            message = f"{name}, line {at} is not valid JSON: {error.msg}."
            raise InputError(message, "Mend or remove that row.") from None
        except RecursionError:
            raise _too_deep(f"{name}, line {line}") from None
        except ValueError:
            raise InputError(f"{name}, line {line} has a number that is too long.") from None
        yield line, value


def _wrapped_rows(document: Any) -> list[Any] | None:
    """The rows of a JSON array, bare or as the one array in an object."""
    if isinstance(document, dict) and not {"body", *_PROMPT_KEYS} & set(_lowered(document)):
        arrays = [value for value in document.values() if isinstance(value, list)]
        return arrays[0] if len(arrays) == 1 else None
    if isinstance(document, list) and not any(_is_turn(item) for item in document[:1]):
        return document
    return None


def _table_rows(text: str, name: str) -> Rows:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    delimiter, header_line, header = _find_header(text, name)
    reader = csv.reader(islice(_lines(text), header_line, None), delimiter=delimiter, strict=True)
    where = f"{name}, line {header_line + 1}"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{where} has more cells than the header.",
                    f"Put double quotes around a prompt that contains {delimiter!r}.",
                )
            row = {key: cell.strip() for key, cell in zip(header, cells, strict=False)}
            if any(row.values()) and [cell.lower() for cell in row.values()] != header:
                yield where, {key: _cell_value(key, cell) for key, cell in row.items() if cell}
            where = f"{name}, line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where} is not valid CSV: {error}.", "Check its quotes.") from None


def _find_header(text: str, name: str) -> tuple[str, int, list[str]]:
    """Spreadsheets put titles above the header, and choose the delimiter by locale."""
    for number, line in enumerate(islice(_lines(text), 20), start=1):
        for delimiter in "\t,;|" if name.lower().endswith(".tsv") else ",;\t|":
            header = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if set(header) & set(_PROMPT_KEYS):
                return delimiter, number, header
    raise InputError(
        f"{name} has no `prompt`, `question` or `messages` column.",
        "Name the column in a header row, or use a .txt file with one prompt on each line.",
    )


def _cell_value(key: str, cell: str) -> Any:
    if key in (*REQUEST_FIELDS, "messages", "conversations"):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            pass
    return cell


def request_of(row: Any, where: str) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A row's messages and its own request fields."""
    if depth_of(row) > MAX_ROW_DEPTH:
        raise _too_deep(where)
    row = _lowered(row) if isinstance(row, dict) else {"prompt": row}
    if isinstance(row.get("body"), dict):
        row = row["body"]
        fields = {key: value for key, value in row.items() if key not in (*_PROMPT_KEYS, "model")}
    else:
        fields = {key: row[key] for key in REQUEST_FIELDS if row.get(key) is not None}
    fields |= {key: _number(key, fields[key], where) for key in _NUMBER_FIELDS if fields.get(key) is not None}
    content = next((row[key] for key in _PROMPT_KEYS if row.get(key)), None)
    if isinstance(content, str) and content.strip():
        content = [{"role": "user", "content": content}]
    if not isinstance(content, list):
        raise InputError(f"{where} has no prompt.", FORMS)
    messages = [_message(turn, where) for turn in content]
    if not fields.get("continue_final_message"):
        # A recorded conversation ends with the answer, which the model should write itself.
        while messages and messages[-1]["role"] == "assistant":
            messages.pop()
    if all(message["role"] == "system" for message in messages):
        raise InputError(f"{where} has no message from the user.", "Mend or remove that row.")
    if isinstance(row.get("system"), str) and row["system"] and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": row["system"]})
    return messages, fields


def _number(key: str, value: Any, where: str) -> float:
    """Spreadsheets write numbers as text, some with a decimal comma."""
    if isinstance(value, int | float):
        return value
    if not re.fullmatch(r"[-+]?(\d{1,18}(\.\d*)?|\.\d+|\d,\d{1,2})", written := str(value).strip()):
        raise InputError(f"{where} has {written[:40]!r} for {key}.", "Write a number, or leave it empty.")
    number = float(written.replace(",", "."))
    return int(number) if number.is_integer() else number


def _is_turn(turn: Any) -> bool:
    return isinstance(turn, dict) and (
        (isinstance(turn.get("role"), str) and ("content" in turn or "tool_calls" in turn))
        or (isinstance(turn.get("from"), str) and isinstance(turn.get("value"), str))
    )


def _message(turn: Any, where: str) -> dict[str, Any]:
    if not _is_turn(turn):
        raise InputError(f"{where} has a message without a role and content.", FORMS)
    if isinstance(turn.get("from"), str) and "value" in turn:
        turn = {"role": turn["from"], "content": turn["value"]}
    role = turn["role"].strip().lower()
    return {**turn, "role": _SPEAKERS.get(role, role)}


def _lowered(row: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in row.items()}


def _too_deep(where: str) -> InputError:
    return InputError(f"{where} is nested more than {MAX_ROW_DEPTH} deep.", "Flatten or remove it.")

"""The file formats that people keep prompts in."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import PurePath
from typing import Any

from . import workload_rows as shapes
from .errors import InputError
from .sizes import MAX_ROWS
from .text import decode_text
from .workload_notes import Notes

_EXPORT = "Export it as JSONL, JSON, CSV or plain text."
_BINARY = {b"PAR1\x15": "a Parquet file", b"PK\3\4": "an Excel or zip file", b"\xd0\xcf\x11\xe0": "an Excel file"}

Rows = Iterator[tuple[str, Any]]


def rows_of(data: bytes, name: str, notes: Notes) -> Rows:
    """Yields each row after its location, such as "prompts.csv, line 3"."""
    text, suffix = _text(data, name), PurePath(name.lower().removesuffix(".gz")).suffix
    if suffix in (".yaml", ".yml", ".xml", ".html"):
        raise InputError(f"{name} is not a format for prompts.", _EXPORT)
    if suffix in (".csv", ".tsv"):
        return _table_rows(text, name, "\t,;|" if suffix == ".tsv" else ",;\t|", notes)
    looks_like_json = re.match(r'\s*(\{\s*"|\[\s*["{\[])', text)
    if suffix in (".json", ".jsonl", ".ndjson") or (looks_like_json and suffix != ".txt"):
        return _json_rows(text, name, notes)
    if looks_like_json and _holds_rows(text):
        raise InputError(f"{name} holds JSON rows, not lines of text.", "Rename it to end in .jsonl.")
    if re.match(r'\s*\{\s*"\w+": ?".*\}\n\{\s*"', text):
        notes.add(f"{name}, line 1", "JSON is sent as text; to send one field, name it `prompt` and use a .jsonl file")
    if re.match(r"(?i)(\w*[\t,;])*(prompt|question)([\t,;]\w*)*\n", text[:200]):
        notes.add(f"{name}, line 1", "a header is sent as a prompt; to read a table, name the file .csv")
    lines = enumerate(_lines(text), start=1)
    return ((f"{name}, line {number}", line.strip()) for number, line in lines if line.strip())


def _text(data: bytes, name: str) -> str:
    for start, kind in _BINARY.items():
        if data.startswith(start):
            raise InputError(f"{name} is {kind}.", _EXPORT)
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the file itself.", "Fetch it with git lfs pull.")
    try:
        text = decode_text(data)
    except ValueError as error:
        raise InputError(f"{name} is not text: {error}.", _EXPORT if b"\0" in data else "Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{name} is not text.", _EXPORT)
    return text


def _lines(text: str) -> Iterator[str]:
    """One at a time, so that a file with too many is refused before they are all in memory."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _holds_rows(text: str) -> bool:
    with suppress(InputError):
        return any(isinstance(row, str) or _is_row(row) for _, row in islice(_json_rows(text, "", Notes()), 1))
    return False


def _is_row(row: Any) -> bool:
    if isinstance(row, dict):
        return bool(shapes.prompt_key(shapes.flattened(shapes.lowered(row))))
    return shapes.is_conversation(row)


def _json_rows(text: str, name: str, notes: Notes) -> Rows:
    """JSON values one after another, so JSONL and JSON are read alike, whatever the suffix."""
    values = list(islice(_json_values(text, name), MAX_ROWS + 1))
    rows = _wrapped_rows(values[0][1], name, notes) if len(values) == 1 else None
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
            cause = error.msg.removesuffix(" at").removesuffix(" starting")  # json would add a position here
            message = f"{name}, line {at} is not valid JSON: {cause}."
            raise InputError(message, "Fix or remove that row.") from None
        except RecursionError:
            raise shapes.too_deep(f"{name}, line {line}") from None
        except ValueError:
            raise InputError(f"{name}, line {line} has a number that is too long.") from None
        yield line, value


def _wrapped_rows(document: Any, name: str, notes: Notes) -> list[Any] | None:
    """The rows of a JSON array, bare or as the one array in an object that is not itself a request."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) and not shapes.is_conversation(document) else None
    document = shapes.lowered(document)
    arrays = [key for key, value in document.items() if isinstance(value, list)]
    if len(arrays) != 1 or {"body", *shapes.PLAIN_KEYS} & set(document):
        return None
    rows: list[Any] = document[arrays[0]]
    if not re.search("prompt|question|quer|data|rows", arrays[0]) and not any(map(_is_row, rows)):
        if _is_row(document) and (arrays != ["input"] or shapes.is_conversation(rows)):
            notes.reading = 2
            return None
        notes.add(f"{name}, row 1", "the list named {} is used as the prompts", *arrays)
    if beside := shapes.unsent(document) - {*arrays}:
        notes.add(f"{name}, row 1", "these fields beside the list of prompts are left out: {}", *beside)
    return rows


def _table_rows(text: str, name: str, delimiters: str, notes: Notes) -> Rows:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    delimiter, header_line, header = _find_header(text, name, delimiters, notes)
    reader = csv.reader(islice(_lines(text), header_line, None), delimiter=delimiter, strict=True)
    where = f"{name}, line {header_line + 1}"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{where} has more cells than the header.",
                    f"Put double quotes around a prompt that contains {delimiter!r}.",
                )
            if delimiter == "\t" and any(re.search(r"\t.*\n.*\S\t", cell) for cell in cells):
                notes.add(where, "a quote joins several lines with tabs into one cell; check that this is intended")
            row = {key: cell.strip() for key, cell in zip(header, cells, strict=False)}
            if any(row.values()) and [cell.lower() for cell in row.values()] != header:
                values = {key: _cell_value(key, row[key]) if row.get(key) else None for key in header}
                key = shapes.prompt_key(values)
                if key in ("prompt", "question") and shapes.is_conversation(shapes.decoded(values[key])):
                    values["messages"] = values.pop(key)
                yield where, values
            where = f"{name}, line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where} is not valid CSV: {error}.", "Check its quotes.") from None


def _find_header(text: str, name: str, delimiters: str, notes: Notes) -> tuple[str, int, list[str]]:
    """Spreadsheets put titles above the header, and choose the delimiter by locale."""
    lines = list(islice(_lines(text), 20))
    found: list[tuple[str, int, list[str]]] = []
    for number, line in enumerate(lines, start=1):
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter))
            header = [cell.strip().strip('"').strip().lower() for cell in cells]
            is_second = any(earlier < number for _, earlier, _ in found) and len(header) > 1
            if set(header) & set(shapes.PROMPT_KEYS) and not (is_second and _is_a_row(lines, number, delimiter)):
                found.append((delimiter, number, header))
    if not found:
        raise InputError(
            f"{name} has no `prompt`, `question`, `messages`, `instruction` or `input` column.",
            "Name the column in a header row, or use a .txt file with one prompt on each line.",
        )
    plain = [one for one in found if set(one[2]) & set(shapes.PLAIN_KEYS)]
    # A title may be the one word "Prompt".
    best = max(plain + found, key=lambda one: sum(map(bool, one[2])) > 1)
    delimiter, header_line, header = best
    # Version 1 of the reader takes the first match, and miscounts the columns after a quoted delimiter.
    moved = dropwhile(lambda cell: delimiter not in cell, header)
    if [best] != plain[:1] or set(moved) & {*shapes.PLAIN_KEYS, *shapes.REQUEST_FIELDS, "system"}:
        notes.reading = 2
    for number, line in enumerate(lines[: header_line - 1], start=1):
        if re.match(r"(?!sep=).*\w", line):
            notes.add(f"{name}, line {number}", "text above the header is skipped")
    return best


def _is_a_row(lines: list[str], number: int, delimiter: str) -> bool:
    """A prompt may look like a header, but it lies within quotes, or the rows below it do not have its columns."""
    own, *below = filter(None, csv.reader(lines[number - 1 :], delimiter=delimiter))
    return "".join(lines[: number - 1]).count('"') % 2 == 1 or {len(own)} != set(map(len, below[:3]))


def _cell_value(key: str, cell: str) -> Any:
    if key in (*shapes.REQUEST_FIELDS, "messages", "conversations"):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell

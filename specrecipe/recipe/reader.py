"""Reading YAML, with the position of each value and with limits on size and depth.

The tree is built from the C parser's events, because the library's composer crashes the process on deep nesting.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from specrecipe.base.errors import UsageError
from specrecipe.base.sizes import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES
from specrecipe.base.text import UndecodableTextError, decode_text
from specrecipe.recipe.source import Location, MappingNode, Problem, RecipeError, Scalar, SequenceNode, Source

STANDARD_INPUT, STANDARD_INPUT_NAME = Path("-"), Path("standard input")
_NULLS = {"", "~", "null", "Null", "NULL"}
_TEXT_TAGS = {"!", "tag:yaml.org,2002:str"}
_CORE_TAGS = {None, *_TEXT_TAGS, *(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "map", "seq"))}
_SYNTAX_REMEDIES = {
    "mapping values are not allowed": "Check the indentation, and quote a value that contains ': '.",
    "cannot start any token": "Quote a value that starts with '@', '`' or '%'.",
    "escape": "Use single quotes around text with backslashes.",
    "could not find expected ':'": "Write 'key: value', with a space after the colon.",
}
_HARD_TO_SEE = (
    (r"[ -]*\t", "The line is indented with a tab.", "YAML indents with spaces only."),
    (r"[^#]*\xa0", "The line holds a no-break space, which often comes from a web page.", "Retype its spaces."),
    (r"<{7}|={7}|>{7}", "The line is a merge conflict marker.", "Resolve the conflict."),
    (r"```", "The line is a Markdown fence.", "Remove it, and the one at the end."),
)


class YamlDocument(NamedTuple):
    root: Any
    start: Location
    problems: tuple[Problem, ...]
    quoted: tuple[Location, ...]  # where a '#' is text, and starts no comment


def read_source(path: Path) -> Source:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        _refuse(Location(Source(path)), f"Cannot read {path}: {reason}.", "Check the path.", "unreadable-file")
    return source_of(data, path)


def standard_input() -> Source:
    source = source_of(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), STANDARD_INPUT_NAME)
    if not source.text.strip():
        raise UsageError("There is nothing on standard input.", "Pipe a command or manifests in, or name a file.")
    return source


def source_of(data: bytes, path: Path) -> Source:
    if len(data) > MAX_FILE_BYTES:
        remedy = "Move long text, such as prompts or a chat template, to a file of its own."
        _refuse(Location(Source(path)), "The file is over the limit of 1 MiB.", remedy, "over-limit")
    try:
        return Source(path, decode_text(data))
    except UndecodableTextError as error:
        _refuse(
            Source(path, "\n" * error.line).whole_line(error.line),
            f"The file's {error}.",
            error.remedy,
            "unreadable-file",
        )


def parse(source: Source, *, any_tag: bool = False) -> list[YamlDocument]:
    """Every document that is not empty. Raises RecipeError where the text is not YAML or is past a limit.

    With `any_tag`, another program's tags, such as Compose's `!override`, are ignored.
    """
    try:
        return _documents(source, any_tag)
    except MarkedYAMLError as error:
        raise RecipeError(_syntax_problem(source, error)) from None
    except ReaderError as error:
        line = source.text.encode().count(b"\n", 0, error.position) + 1
        _refuse(source.whole_line(line), "The line holds a control character.", "Remove it, or save the file as UTF-8.")
    except UnicodeDecodeError:
        _refuse(Location(source), "A tag holds an escape that is not UTF-8.", "Quote a value that starts with '!'.")


def _documents(source: Source, any_tag: bool) -> list[YamlDocument]:
    """The C parser refuses a bare colon between brackets, as in `{image: name:tag}`. The Python parser reads it."""
    try:
        return _Composer(source, CParser(source.text.encode()).get_event, any_tag).documents()
    except MarkedYAMLError as error:
        if error.problem != "found unexpected ':'":
            raise
        try:
            return _Composer(source, YAML(typ="safe", pure=True).parse(source.text).__next__, any_tag).documents()
        except (AssertionError, ValueError, OverflowError):  # how it refuses some directives and escapes
            raise error from None


def _refuse(place: Location, message: str, remedy: str, rule: str = "yaml-syntax") -> NoReturn:
    raise RecipeError(Problem(place, message, remedy, rule)) from None


def _syntax_problem(source: Source, error: MarkedYAMLError) -> Problem:
    problem = str(error.problem)
    unfinished = "end of stream" in problem or "expected ':'" in problem or "expected ','" in problem
    mark = error.context_mark if unfinished and error.context_mark else error.problem_mark
    place, stopped = (Location(source, at.index, at.index).to_end_of_line() for at in (mark, error.problem_mark))
    for suspect in (stopped, place, source.whole_line(max(stopped.line - 1, 1))):
        for pattern, message, remedy in _HARD_TO_SEE:
            if re.match(pattern, source.whole_line(suspect.line).text):
                return Problem(suspect, message, remedy, "yaml-syntax")
    remedies = (remedy for symptom, remedy in _SYNTAX_REMEDIES.items() if symptom in problem)
    remedy = next(remedies, "Check the indentation, and that quotes and brackets are closed.")
    return Problem(place, f"Not valid YAML: {problem}.", remedy, "yaml-syntax")


class _Anchored(NamedTuple):
    node: Any
    values: int
    characters: int
    height: int


class _Composer:
    """Builds the tree. An alias is counted in full at each use, so the limits apply to the expanded document."""

    def __init__(self, source: Source, next_event: Callable[[], Any], any_tag: bool) -> None:
        self.source, self.any_tag = source, any_tag
        self.next_event = next_event
        self.anchors: dict[str, _Anchored] = {}
        self.problems: list[Problem] = []
        self.quoted: list[Location] = []
        self.values = self.characters = self.deepest = 0
        self.end = 0  # of the last value read

    def documents(self) -> list[YamlDocument]:
        documents = []
        while not isinstance(event := self.next_event(), events.StreamEndEvent):
            if isinstance(event, events.DocumentStartEvent):
                self.problems, self.quoted = [], []
                first = self.next_event()
                if (root := self.node(first, 0)) is not None:
                    start = Location(self.source, first.start_mark.index, first.start_mark.index).to_end_of_line()
                    documents.append(YamlDocument(root, start, tuple(self.problems), tuple(self.quoted)))
        return documents

    def place(self, event: Any) -> Location:
        return Location(self.source, event.start_mark.index, event.end_mark.index)

    def since(self, event: Any) -> Location:
        return Location(self.source, event.start_mark.index, self.end)

    def node(self, event: Any, depth: int) -> Any:
        if type(event) is events.AliasEvent:
            return self.alias(event, depth)
        if event.anchor is None:
            return self.content(event, depth)
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = depth
        node = self.content(event, depth)
        height = self.deepest - depth
        self.anchors[event.anchor] = _Anchored(node, self.values - values, self.characters - characters, height)
        self.deepest = max(self.deepest, deepest)
        return node

    def alias(self, event: Any, depth: int) -> Any:
        anchored = self.anchors.get(event.anchor)
        if anchored is None:
            remedy = "Define the anchor above, or quote a value that starts with '*'."
            _refuse(
                self.place(event), f"*{event.anchor} refers to an anchor that is not fully defined above it.", remedy
            )
        self.count(event, anchored.values, anchored.characters, depth + anchored.height)
        self.end = event.end_mark.index
        return anchored.node

    def count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        if depth > self.deepest:
            self.deepest = depth
        if depth > MAX_DEPTH:
            _refuse(self.place(event), f"Nesting is over the limit of {MAX_DEPTH} levels.", "Flatten it.", "over-limit")
        if self.values > MAX_VALUES or self.characters > MAX_FILE_BYTES:
            message = f"With aliases expanded, the file is over the limit of {MAX_VALUES:,} values or 1 MiB of text."
            _refuse(self.place(event), message, "Use fewer values or aliases.", "over-limit")

    def content(self, event: Any, depth: int) -> Any:
        tag = event.tag
        if tag not in _CORE_TAGS and not self.any_tag:
            _refuse(self.place(event), f"The tag {tag} is not supported.", "Quote a value that starts with '!'.")
        if type(event) is events.ScalarEvent:
            self.count(event, 1, len(event.value), depth)
            return self.scalar(event, quoted=bool(event.style) or tag in _TEXT_TAGS)
        self.count(event, 1, 0, depth)
        if type(event) is events.MappingStartEvent:
            return self.mapping(event, depth + 1)
        return self.sequence(event, depth + 1)

    def scalar(self, event: Any, quoted: bool) -> Scalar | None:
        start, self.end = event.start_mark.index, event.end_mark.index
        if event.style:
            self.note_quoted(event)
        if not quoted and event.value in _NULLS:
            return None
        return Scalar.at((self.source, start, self.end), event.value, quoted)

    def note_quoted(self, event: Any) -> None:
        text = self.since(event)
        if event.style in ("|", ">"):
            self.end = text.start + len(text.text.rstrip())
            # The line with the '|' may end in a comment.
            text = Location(self.source, text._replace(end=text.start).to_end_of_line().end, self.end)
        self.quoted.append(text)

    def sequence(self, opening: Any, depth: int) -> SequenceNode:
        items = SequenceNode()
        while type(event := self.next_event()) is not events.SequenceEndEvent:
            items.append(self.node(event, depth))
            items.places[len(items) - 1] = self.since(event)
        if opening.flow_style:
            self.end = event.end_mark.index
        return items

    def mapping(self, opening: Any, depth: int) -> MappingNode:
        entries = MappingNode()
        merged: list[tuple[Any, Location]] = []
        first = None if opening.flow_style else self.next_event()
        event = first or self.next_event()
        while type(event) is not events.MappingEndEvent:
            key = self.node(event, depth)
            if not isinstance(key, Scalar):
                _refuse(self.since(event), "A key must be a word.", "Quote a value that starts with '{' or '['.")
            value = self.node(self.next_event(), depth)
            place = self.since(event)
            if key == "<<" and not key.quoted:
                merged += [(one, place) for one in (value if isinstance(value, list) else [value])]
            else:
                if key in entries:
                    self.problems.append(duplicate_key(key, place, entries.places[key]))
                entries.put(str(key), value, place)
            event = self.next_event()
        if opening.flow_style and self.place(event).text == "}":
            self.end = event.end_mark.index
        entries.place, entries.flow = self.since(first or opening), bool(opening.flow_style)
        for other, place in merged:
            if not isinstance(other, MappingNode):
                _refuse(place, "'<<' merges mappings only.", "Point it at an anchored mapping, as in '<<: *common'.")
            for name in other:
                if name not in entries:
                    entries.put(name, other[name], other.places[name])
        return entries


def duplicate_key(key: str, place: Location, first: Location) -> Problem:
    return Problem(place, f"Duplicate key {key}: line {first.line} sets it too.", "Keep one of them.", "duplicate-key")

"""YAML values that remember their file and position, and problems that point at those positions."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.secrets import redact

Route = tuple[str | int, ...]
Severity = Literal["error", "warning", "note"]
_LONGEST_EXCERPT = 400
_LINE_BREAK = re.compile("\r\n?|\n")


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    text: str = ""
    secret_names: set[str] = field(default_factory=set)  # names of Kubernetes Secrets, which are not masked

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_BREAK.finditer(self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column, which count from 1."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def whole_line(self, number: int) -> "Location":
        """Without its line break."""
        start = self.line_starts[min(number, len(self.line_starts)) - 1]
        return Location(self, start, start).to_end_of_line()


class Location(NamedTuple):
    """A span of a source's text. `end` is the offset just past it."""

    source: Source
    start: int = 0
    end: int = 0

    @property
    def file(self) -> Path:
        return self.source.path

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def excerpt(self) -> str:
        """The line that it starts on, with any secret masked."""
        line = self.source.whole_line(self.line).text[:_LONGEST_EXCERPT]
        return redact(line, spared=self.source.secret_names).rstrip()

    def through(self, last: "Location") -> "Location":
        return self._replace(end=max(self.end, last.end)) if last.source is self.source else self

    def to_end_of_line(self) -> "Location":
        line_break = _LINE_BREAK.search(self.source.text, self.end)
        return self._replace(end=line_break.start() if line_break else len(self.source.text))

    def contains(self, other: "Location") -> bool:
        return self.start <= other.start and other.end <= self.end


class Scalar(str):
    """A value's source text. The key that reads it decides its type, so `0.30` and `on` stay as written."""

    __slots__ = ("quoted", "span")
    span: tuple[Source, int, int]  # cheaper to create than a Location, which few values need
    quoted: bool

    @classmethod
    def at(cls, place: tuple[Source, int, int], text: str, quoted: bool = True) -> "Scalar":
        scalar = cls(text)
        scalar.span, scalar.quoted = place, quoted
        return scalar

    @property
    def place(self) -> Location:
        return Location(*self.span)


class MappingNode(dict[str, Any]):
    """`places` span each key with its value. `place` and `flow` are set on a mapping that was read from YAML."""

    __slots__ = ("flow", "place", "places")
    place: Location
    flow: bool

    def __init__(self) -> None:
        self.places: dict[str, Location] = {}

    def put(self, key: str, value: Any, place: Location | None) -> None:
        self[key] = value
        if place is not None:
            self.places[key] = place

    def copy(self) -> "MappingNode":
        twin = MappingNode()
        twin.update(self)
        twin.places.update(self.places)
        return twin


class SequenceNode(list[Any]):
    __slots__ = ("places",)

    def __init__(self) -> None:
        self.places: dict[int, Location] = {}


def value_at(tree: Any, route: Route) -> Any:
    for step in route:
        tree = tree.get(step) if isinstance(tree, dict) else None
    return tree


def locate(tree: Any, route: Route, fallback: Location) -> Location:
    """The position of the deepest key on the route that is written in a file."""
    place = fallback
    for step in route:
        key = str(step) if isinstance(tree, dict) else step
        if key in getattr(tree, "places", ()):
            place, tree = tree.places[key], tree[key]
        elif isinstance(tree, dict) and key in tree:
            tree = tree[key]
    return place


def dotted(route: Route) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{redact(step)}" for step in route).removeprefix(".")


class Problem(NamedTuple):
    location: Location
    message: str
    remedy: str = ""
    rule: str = "invalid-value"
    severity: Severity = "error"


class RecipeError(SpecrecipeError):
    """Every format error in a recipe, its bases and its site files."""

    def __init__(self, *problems: Problem) -> None:
        lines = (f"{one.location.file}:{one.location.line}: {one.message} {one.remedy}".rstrip() for one in problems)
        super().__init__("\n".join(lines))
        self.problems = problems

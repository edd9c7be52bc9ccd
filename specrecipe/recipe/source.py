"""Where things were written: YAML values that remember their file and position, and mistakes that point at them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.secrets import redact

Route = tuple[str | int, ...]
Severity = Literal["error", "warning", "note"]
_LONGEST_EXCERPT = 400


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    text: str = ""

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


class Location(NamedTuple):
    """Lines and columns count from 1."""

    source: Source
    line: int = 1
    column: int = 1

    @property
    def file(self) -> Path:
        return self.source.path

    @property
    def text(self) -> str:
        """The line, with anything that looks like a secret masked."""
        lines = self.source.lines
        return redact(lines[self.line - 1][:_LONGEST_EXCERPT]) if self.line <= len(lines) else ""


class Scalar(str):
    """A scalar's source text. What it means is up to the key that reads it, so `0.30` and `on` stay as written."""

    __slots__ = ("quoted", "source")
    quoted: bool
    source: Source


class MappingNode(dict[str, Any]):
    __slots__ = ("places",)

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


def locate(tree: Any, route: Route, fallback: Location) -> Location:
    """The place of the last step of the route that some file wrote."""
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
    """Every mistake in the form of a recipe, its bases and its site file."""

    def __init__(self, *problems: Problem) -> None:
        lines = (f"{one.location.file}:{one.location.line}: {one.message} {one.remedy}".rstrip() for one in problems)
        super().__init__("\n".join(lines))
        self.problems = problems

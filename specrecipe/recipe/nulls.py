"""Null removes a key. This module warns about nulls that were probably not meant to do that."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from specrecipe.recipe.source import Location, MappingNode, Problem, Route, dotted, value_at


class Null(NamedTuple):
    route: Route
    place: Location

    @property
    def is_blank(self) -> bool:
        """Nothing follows the key, as when all the lines below it are commented out."""
        return self.place.text.rstrip().endswith(":")


def nulls_in(tree: MappingNode, route: Route = ()) -> Iterator[Null]:
    for key, value in tree.items():
        if value is None:
            yield Null((*route, key), tree.places[key])
        elif type(value) is MappingNode:
            yield from nulls_in(value, (*route, key))


def doubtful_nulls(nulls: Iterable[Null], inherited: MappingNode) -> Iterator[Problem]:
    for null in nulls:
        if doubt := _doubt(null, removes=value_at(inherited, null.route) is not None):
            yield Problem(null.place, f"{dotted(null.route)} {doubt[0]}", doubt[1], "empty-value", "warning")


def _doubt(null: Null, removes: bool) -> tuple[str, str] | None:
    in_args = null.route[:2] == ("vllm", "args")
    if in_args and len(null.route) == 3 and null.is_blank:
        return "has no value, so the flag is left out.", "Write true to turn a switch on."
    if removes and null.is_blank:
        return "has no value, so its inherited value is removed.", "Delete the line, or write null if you mean that."
    if in_args and len(null.route) > 3 and not removes:
        return "is null, so it is left out of the JSON.", "To give vLLM a null, write the JSON as quoted text."
    return None

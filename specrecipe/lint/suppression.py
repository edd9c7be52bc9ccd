"""`# specrecipe: ignore[RULE] reason`: on or above a key, it covers that key and all below it."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from specrecipe.lint.rule import all_rules
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.layers import ENTRIES, Layer
from specrecipe.recipe.source import Location, Problem, Route
from specrecipe.recipe.values import closest

COMMENT = re.compile(r"(?:^|(?<=\s))#\s*specrecipe:\s*ignore\b(?:\[([^\]]*)\])?(.*)")
_ANY_COMMENT = re.compile(r"(?<!\S)#.*")
_WHOLE_RECIPE = {("recipe",), ("name",), ("extends",), ("base",)}
_NO_KEY = ("No key follows this suppression, so it has no effect.", "Put it on a key's line, or above it.")


class Suppression(NamedTuple):
    rule: str
    route: Route

    def covers(self, rule: str, route: Route) -> bool:
        return rule == self.rule and tuple(map(str, route[: len(self.route)])) == self.route


def suppressions_for(loaded: LoadedRecipe) -> Iterator[Suppression | Problem]:
    """A comment in a site file's entry for one recipe covers only that recipe."""
    entry = (ENTRIES, loaded.recipe.name)
    for comment in (comment for layer in loaded.layers for comment in suppressions_in(layer)):
        if isinstance(comment, Suppression) and comment.route[:2] == entry:
            yield Suppression(comment.rule, comment.route[2:])
        else:
            yield comment


def is_suppressed(rule: str, route: Route, comments: Iterable[Suppression | Problem]) -> bool:
    return any(isinstance(comment, Suppression) and comment.covers(rule, route) for comment in comments)


def suppressions_in(layer: Layer) -> Iterator[Suppression | Problem]:
    source = layer.start.source
    if "specrecipe:" not in source.text:
        return
    keys = sorted(_keys(layer.tree, ()))
    for place in _comments(layer):
        if comment := COMMENT.search(place.text):
            before = source.text[source.whole_line(place.line).start : place.start]
            route = _key_of(place.line, keys, follows_text=bool(before.strip()))
            complaint = complaint_about(comment)
            if complaint or route is None:
                yield Problem(place, *(complaint or _NO_KEY), "bad-suppression", "warning")
            else:
                yield from (Suppression(name, () if route in _WHOLE_RECIPE else route) for name in names_in(comment))


def _comments(layer: Layer) -> Iterator[Location]:
    """A '#' inside quotes or a block of text starts no comment."""
    source, start = layer.start.source, 0
    for quoted in (*layer.quoted, Location(source, len(source.text), len(source.text))):
        yield from (
            Location(source, *match.span()) for match in _ANY_COMMENT.finditer(source.text, start, quoted.start)
        )
        start = quoted.end


def _key_of(line: int, keys: list[tuple[int, int, Route]], follows_text: bool) -> Route | None:
    """The key that a comment on this line applies to.

    That is the first key on the line. On a line without one, it is the previous key if the comment follows part of its
    value, and otherwise the next key.
    """
    index = bisect_left(keys, (line,))
    if follows_text and index and (index == len(keys) or keys[index][0] != line):
        index -= 1
    return keys[index][2] if index < len(keys) else None


def names_in(comment: re.Match[str]) -> list[str]:
    return [name.strip() for name in (comment[1] or "").split(",")]


def complaint_about(comment: re.Match[str]) -> tuple[str, str] | None:
    for name in names_in(comment):
        if name not in all_rules():
            match = closest(name, all_rules())
            remedy = f"Did you mean {match}?" if match else "Write '# specrecipe: ignore[RULE] the reason'."
            return "This suppression names no rule that exists, so it has no effect.", remedy
    if not re.search(r"\w", comment[2]):
        return "This suppression gives no reason, so it has no effect.", "Write the reason after the closing bracket."
    return None


def _keys(tree: Any, route: Route) -> Iterator[tuple[int, int, Route]]:
    for key, place in getattr(tree, "places", {}).items():
        yield place.line, place.start, (*route, str(key))
        yield from _keys(tree[key], (*route, str(key)))

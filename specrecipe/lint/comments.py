"""Suppression comments in manifests and scripts.

A comment covers its own line, or else the next line of code, and everything nested under that line.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.lint.suppression import COMMENT, complaint_about, names_in
from specrecipe.recipe.source import Location, Problem, Source

_OF_THE_DOCUMENT = re.compile(r"(apiVersion|kind) *:")
_NOTHING_BELOW = ("Nothing follows this suppression, so it has no effect.", "Put it on the line, or above it.")


class CoveredLines(NamedTuple):
    rule: str
    first: int
    last: int

    def covers(self, problem: Problem) -> bool:
        """A comment on a flag's value also covers the flag, which may be on the line above."""
        source, _, end = place = problem.location
        is_its_value = place.line + 1 == self.first == source.position(end)[0]
        return problem.rule == self.rule and (self.first <= place.line <= self.last or is_its_value)


def comments_in(source: Source) -> Iterator[CoveredLines | Problem]:
    if "specrecipe:" not in source.text:
        return
    lines = [source.whole_line(number) for number in range(1, len(source.line_starts) + 1)]
    texts = [line.text for line in lines]
    heads, ends = _heads(texts), _ends(texts)
    for index, line in enumerate(lines):
        if comment := COMMENT.search(texts[index]):
            head, complaint = heads[index], complaint_about(comment)
            if complaint or head is None:
                place = Location(source, line.start + comment.start(), line.end)
                yield Problem(place, *(complaint or _NOTHING_BELOW), "bad-suppression", "warning")
            else:
                yield from (CoveredLines(name, head + 1, ends[head] + 1) for name in names_in(comment))


def _is_code(text: str) -> bool:
    return text.strip()[:1] not in ("", "#") or text.startswith("#SBATCH")


def _heads(texts: list[str]) -> list[int | None]:
    """For each line, the index of the first line of code at or after it."""
    heads: list[int | None] = []
    head = None
    for index in reversed(range(len(texts))):
        head = index if _is_code(texts[index]) and not texts[index].startswith("---") else head
        heads.append(head)
    return heads[::-1]


def _ends(texts: list[str]) -> list[int]:
    """For each line, the index of the last line that is nested under it or continues it."""
    ends = [len(texts) - 1] * len(texts)
    waiting: list[tuple[float, int]] = []
    whole_documents: list[int] = []
    is_continued = False
    for index, text in enumerate(texts):
        if not _is_code(text):
            continue
        indent = len(text) - len(text.lstrip())
        # YAML lets a list's items have the same indentation as their key.
        depth = indent + 0.5 * text.startswith("- ", indent) + len(text) * is_continued
        while waiting and waiting[-1][0] >= depth:
            ends[waiting.pop()[1]] = index - 1
        while whole_documents and text.startswith("---"):
            ends[whole_documents.pop()] = index - 1
        if _OF_THE_DOCUMENT.match(text):
            whole_documents.append(index)
        else:
            waiting.append((depth, index))
        is_continued = text.endswith("\\")
    return ends

"""What the reader of a workload skipped, left out or doubts."""

import re
from collections.abc import Iterable

from .secrets import holds_secret

READER = 2  # the version of the workload reader; raise it when a fix changes the prompts of any file
_FIELD = re.compile(r"[\w.-]{1,40}( \w{1,12}){0,2}")  # any other key may be a prompt's text


class Notes:
    def __init__(self) -> None:
        self.reading = 1  # raised where an earlier reader gave other prompts
        self._found: dict[str, tuple[dict[str, None], set[str]]] = {}

    def add(self, where: str, what: str, *names: str) -> None:
        rows, named = self._found.setdefault(what, ({}, set()))
        rows[where] = None
        named.update(showable(names))

    def sentences(self) -> list[str]:
        return [
            f"In {counted(len(rows), 'row')} (first at {next(iter(rows))}), {what.format(', '.join(sorted(names)))}."
            for what, (rows, names) in self._found.items()
        ]


def showable(names: Iterable[str]) -> list[str]:
    return sorted({name if _FIELD.fullmatch(name) and not holds_secret(name) else "others" for name in names})


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

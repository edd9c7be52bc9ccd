"""Finding the position in the file of a part of a value."""

import re
from itertools import islice

from specrecipe.recipe.source import Location, Scalar

_LONGEST_SEARCH = 2**16
_MOST_REPEATS = 50


class Finder:
    """Folding, escapes or expansion can make a value differ from the file. The nth match then maps to the nth match."""

    def __init__(self, value: Scalar) -> None:
        self._value, self._outer, self._written = value, value.place, value.place.text
        self._offset = self._written.rfind(value)

    def find(self, start: int, end: int) -> Location | None:
        source, base = self._outer.source, self._outer.start
        if self._offset >= 0:
            return Location(source, base + self._offset + start, base + self._offset + end)
        part = self._value[start:end]
        if len(self._written) + len(self._value) > _LONGEST_SEARCH or not part.strip():
            return None
        if (before := self._value.count(part, 0, start)) > _MOST_REPEATS:
            return None
        pieces = (re.escape(piece).replace('"', r'\\?"').replace("'", "''?") for piece in part.split())
        match = next(islice(re.finditer(r"(?:\s|\\n)+".join(pieces), self._written), before, None), None)
        return Location(source, base + match.start(), base + match.end()) if match else None

    def place(self, start: int, end: int) -> Location:
        return self.find(start, end) or self._outer

    def part(self, start: int, end: int) -> Scalar:
        return Scalar.at(self.place(start, end), self._value[start:end])

    def placed(self, words: list[str], otherwise: Location) -> list[Scalar]:
        """Give a position to each of the words that the value was split into. They must be in order."""
        found, at = [], 0
        for word in words:
            start = self._value.find(word, at)
            at = start + len(word) if start >= 0 else at
            found.append(Scalar.at((start >= 0 and self.find(start, at)) or otherwise, word))
        return found


def first_line(place: Location) -> Location:
    return place._replace(end=min(place.end, place._replace(end=place.start).to_end_of_line().end))

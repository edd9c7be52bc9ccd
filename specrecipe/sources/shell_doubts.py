"""Which of a script's variables may have another value than the last one assigned, since no condition is evaluated."""

from typing import NamedTuple

from tree_sitter import Node

from specrecipe.recipe.source import Location
from specrecipe.sources.shell_syntax import FUNCTION

Branch = tuple[Node, ...]


class Doubt(NamedTuple):
    name: str
    place: Location
    branch: Branch  # inside this branch, the value is certain


class Doubts:
    def __init__(self) -> None:
        self._by_name: dict[str, Doubt] = {}
        self._awaiting: dict[str, list[list[Doubt]]] = {}
        self._branch: Branch = ()
        self._read: dict[str, None] = {}

    def begin(self, branch: Branch) -> None:
        """Call this before each statement."""
        self._branch, self._read = branch, {}

    def read(self, name: str) -> None:
        self._read[name] = None

    def assigned(self, name: str, place: Location, *, had_a_value: bool) -> None:
        """A first assignment under a condition raises no doubt: it is a default, and the only value in the script."""
        for doubts in self._awaiting.pop(name, ()):
            doubts.append(Doubt(name, place, ()))
        if inherited := self._of_the_statement():
            self._by_name[name] = inherited[0]
        elif self._branch and had_a_value:
            self._by_name[name] = Doubt(name, place, self._branch)
        elif not (name in self._read and name in self._by_name):
            self._by_name.pop(name, None)

    def of_a_command(self) -> list[Doubt]:
        """In a function, the list grows with each later assignment, since that may come before the call."""
        doubts = self._of_the_statement()
        for name in self._read if any(node.type == FUNCTION for node in self._branch) else ():
            self._awaiting.setdefault(name, []).append(doubts)
        return doubts

    def _of_the_statement(self) -> list[Doubt]:
        doubts = filter(None, map(self._by_name.get, self._read))
        return [one for one in doubts if self._branch[: len(one.branch)] != one.branch]

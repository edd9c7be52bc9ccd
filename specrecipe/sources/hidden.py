"""Values that a file refers to and does not hold."""

import re
from typing import Any

from specrecipe.base.secrets import has_secret
from specrecipe.facts.flags import json_of
from specrecipe.recipe.source import Location, Problem, Route, Severity
from specrecipe.sources.invocation import PLACEHOLDER, UNRESOLVED, Invocation, Unseen, first_stand_in
from specrecipe.sources.recipe import texts_in

UNSEEN_MODEL = "/out-of-sight"
_IN_JSON = re.compile(rf'"(?:[^"\\]|\\.)*+"|{UNRESOLVED.pattern}|{PLACEHOLDER.pattern}')


def stand_in_of(value: Any) -> str:
    """The first unresolved variable or placeholder in this value, or an empty string."""
    return next(filter(None, map(first_stand_in, texts_in(value))), "")


def json_with_gaps(text: str) -> Any:
    """Parse a JSON object, reading each placeholder as a string. Returns the text unchanged if that fails."""

    def quoted(match: re.Match[str]) -> str:
        inside = match[0][1:-1] if match[0].startswith('"') else match[0].replace("\\", "").replace('"', "'")
        return '"' + inside.replace("\0", "\\u0000") + '"'

    data = json_of(_IN_JSON.sub(quoted, text))
    return data if isinstance(data, dict) else text


def _unexpanded_name(value: Any) -> str | None:
    """The variable in a reference that nothing has replaced."""
    texts = (UNRESOLVED.sub("", text) for text in texts_in(value))
    found = next(filter(None, (re.search(r"\$[{(]?([A-Z_]\w*)", text) for text in texts)), None)
    return found[1] if found else None


class Gaps:
    """Where a recipe differs from its source file.

    `problems` are mistakes that a recipe cannot express. `routes` are the keys that hold placeholders.
    """

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.problems: list[Problem] = []
        self.routes: set[Route] = set()

    def hides(self, what: str) -> bool:
        """Whether something outside the input may set more "flags" or "variables"."""
        return any(one.may_set == what for one in self.invocation.unseen)

    def report(self, place: Location, message: str, remedy: str, rule: str, severity: Severity = "error") -> None:
        self.problems.append(Problem(place, message, remedy, rule, severity))

    def hide(self, route: Route, place: Location, what: str, *, matters: bool = True) -> None:
        self.routes.add(route)
        self.invocation.unseen.append(Unseen(place, what, "", "flags" if matters else "nothing"))

    def hide_value(self, route: Route, place: Location, title: str, value: Any, *, matters: bool = True) -> None:
        name = _unexpanded_name(value)
        if name in self.invocation.env or name in self.invocation.shell_variables:
            remedy = "A shell expands it between double quotes, and not between single ones."
            if self.invocation.workload:
                remedy = f"Kubernetes expands $({name}). A shell expands ${name}, but not between single quotes."
            self.report(
                place, f"Nothing expands {stand_in_of(value)}, so vLLM gets that text.", remedy, "mangled-value"
            )
        if matters or not has_secret(title.lstrip("-"), "a-long-secret"):
            self.hide(route, place, f"{title}, which is {stand_in_of(value)}", matters=matters)
        self.routes.add(route)

"""Declaring a rule. Rules point at keys; the engine finds the lines."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from specrecipe.lint import rules as rule_modules
from specrecipe.lint.subject import Subject
from specrecipe.recipe.source import Location, Route, Severity


class Fault(NamedTuple):
    route: Route
    message: str
    remedy: str = ""
    severity: Severity | None = None  # overrides the rule's severity
    hide_source: bool = False
    place: Location | None = None  # for a manifest or a script, when no recipe key corresponds to the fault


Check = Callable[[Subject], Iterable[Fault]]


class Rule(NamedTuple):
    name: str
    severity: Severity
    summary: str
    why: str = ""
    source: str = ""
    by_release: bool = False
    check: Check | None = None  # None where the loader or the engine raises the finding


_RULES: dict[str, Rule] = {}


def rule(
    name: str, severity: Severity, summary: str, *, source: str = "", by_release: bool = False
) -> Callable[[Check], Check]:
    """Register a check, whose docstring says why it matters.

    `source` cites the evidence. With `by_release`, errors become warnings if lint cannot be sure of the release.
    """

    def register(check: Check) -> Check:
        declare(Rule(name, severity, summary, inspect.cleandoc(check.__doc__ or ""), source, by_release, check))
        return check

    return register


def declare(*rules: Rule) -> None:
    for one in rules:
        if _RULES.setdefault(one.name, one) is not one:
            raise ValueError(f"two rules are named {one.name}")


@cache
def all_rules() -> dict[str, Rule]:
    for module in pkgutil.iter_modules(rule_modules.__path__):
        importlib.import_module(f"{rule_modules.__name__}.{module.name}")
    return dict(sorted(_RULES.items()))

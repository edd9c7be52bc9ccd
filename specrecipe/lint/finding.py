import os
from dataclasses import dataclass

from specrecipe.base.secrets import redact
from specrecipe.recipe.source import Problem, Severity


@dataclass(frozen=True, order=True, slots=True)
class Finding:
    """One thing that lint has to say. `file` starts from the current folder if it lies below it."""

    file: str
    line: int
    column: int
    severity: Severity
    rule: str
    message: str
    remedy: str
    excerpt: str


def finding_of(problem: Problem, *, hide_source: bool = False) -> Finding:
    place = problem.location
    return Finding(
        file=display_path(place.file),
        line=place.line,
        column=place.column,
        severity=problem.severity,
        rule=problem.rule,
        message=redact(problem.message, by_name=False),
        remedy=problem.remedy,
        excerpt="" if hide_source else place.text.rstrip(),
    )


def display_path(path: os.PathLike[str]) -> str:
    relative = os.path.relpath(path)
    return os.path.normpath(path) if relative.startswith("..") else relative

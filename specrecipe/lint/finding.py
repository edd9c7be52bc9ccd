import os
from dataclasses import dataclass

from specrecipe.base.secrets import redact
from specrecipe.recipe.source import Problem, Severity


@dataclass(frozen=True, order=True, slots=True)
class Finding:
    """One error, warning or note. `file` is relative to the current folder if the file is inside that folder.

    Lines and columns count from 1, and `end_column` is the column just past the end.
    """

    file: str
    line: int
    column: int
    severity: Severity
    rule: str
    message: str
    remedy: str
    excerpt: str
    end_line: int = 0
    end_column: int = 0


def finding_of(problem: Problem, *, hide_source: bool = False) -> Finding:
    place = problem.location
    (line, column), (end_line, end_column) = map(place.source.position, (place.start, place.end))
    return Finding(
        file=display_path(place.file),
        line=line,
        column=column,
        severity=problem.severity,
        rule=problem.rule,
        message=redact(problem.message, by_name=False),
        remedy=redact(problem.remedy, by_name=False),
        excerpt="" if hide_source else place.excerpt,
        end_line=end_line,
        end_column=end_column,
    )


def display_path(path: os.PathLike[str]) -> str:
    relative = os.path.relpath(path)
    return os.path.normpath(path) if relative.startswith("..") else relative

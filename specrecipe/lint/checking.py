"""Running every rule over one recipe."""

from collections.abc import Iterable, Iterator

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.lint.finding import Finding, finding_of
from specrecipe.lint.rule import Fault, all_rules
from specrecipe.lint.sight import Sight
from specrecipe.lint.subject import Subject
from specrecipe.lint.suppression import is_suppressed, suppressions_for
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.source import Location, Problem, Source


def lint_loaded(loaded: LoadedRecipe, sight: Sight | None = None) -> list[Finding]:
    """The findings of every rule for one recipe, except those that its comments suppress."""
    comments = list(suppressions_for(loaded))
    problems = [*loaded.remarks, *(comment for comment in comments if isinstance(comment, Problem))]
    secrets, sight = [], sight or Sight()
    try:
        subject = Subject(sight.plan_of(loaded))
    except NoVerdictError:
        raise
    except SpecrecipeError as error:
        problems.append(Problem(loaded.start, error.message, error.remedy, "unreadable-file"))
    else:
        for fault, problem in applied_rules(subject, sight):
            if fault.hide_source:
                secrets.append(problem.location)
            if not is_suppressed(problem.rule, fault.route, comments):
                problems.append(problem)
    return findings_of(problems, secrets)


def findings_of(problems: Iterable[Problem], secrets: list[Location]) -> list[Finding]:
    """Turn problems into sorted findings, without showing any line that holds a secret."""
    hidden = {line for place in secrets for line in _lines_of(place)}
    return sorted({finding_of(one, hide_source=(one.location.source, one.location.line) in hidden) for one in problems})


def _lines_of(place: Location) -> list[tuple[Source, int]]:
    return [(place.source, line) for line in range(place.line, place.source.position(place.end)[0] + 1)]


def applied_rules(subject: Subject, sight: Sight) -> Iterator[tuple[Fault, Problem]]:
    for name, fault in sight.faults(subject.loaded):
        place = subject.loaded.locate(fault.route)
        yield fault, Problem(place, fault.message, fault.remedy, name, fault.severity or "error")
    for rule in all_rules().values():
        for fault in rule.check(subject) if rule.check else ():
            severity = fault.severity or rule.severity
            if severity == "error" and rule.by_release and not subject.plan.runtime.is_certain:
                severity = "warning"
            place = fault.place or subject.loaded.locate(fault.route)
            yield fault, Problem(place, fault.message, fault.remedy, rule.name, severity)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)

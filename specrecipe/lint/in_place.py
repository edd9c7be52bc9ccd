"""Linting a manifest or a script. Each server in it is read as a recipe, and findings point at the file's lines."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.lint.checking import applied_rules, findings_of
from specrecipe.lint.comments import CoveredLines, comments_in
from specrecipe.lint.finding import Finding
from specrecipe.lint.rule import Fault, all_rules
from specrecipe.lint.rules.host import spans_machines
from specrecipe.lint.rules.parallelism import PCP
from specrecipe.lint.rules.target import LOCK
from specrecipe.lint.sight import Sight
from specrecipe.lint.subject import DRAFTER, MODEL, Subject
from specrecipe.lint.translation import translated, translated_remedy
from specrecipe.plan import Plan
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.gpus import CPU, GPUS
from specrecipe.recipe.source import Location, Problem, Severity, Source
from specrecipe.sources.allowance import OverLimitError
from specrecipe.sources.as_written import AsWritten
from specrecipe.sources.forms import servers_in
from specrecipe.sources.invocation import Invocation

_KINDS_OF_GPU = list({(gpu.architecture, gpu.memory_bytes): gpu.name for gpu in GPUS.values()}.values())
_OF_RECIPES_ALONE = ("kubernetes", "smoke", "tune", "distill")
_LAYOUT_RULES = ("gpu-count", "memory-fit", "context-parallelism", "draft-parallelism")
# These findings stay true whatever flags or variables lint cannot see.
_SELF_CONTAINED = re.compile(
    r"unknown-.*|invalid-.*-value|plain-secret|.*-image|image-.*|service-links|gpu-request|un.*-checkpoint"
)
_MILDER: dict[Severity, Severity] = {"error": "warning", "warning": "note", "note": "note"}
_BY_WEIGHT = ("note", "warning", "error")


class Linted(NamedTuple):
    findings: list[Finding]
    servers: int
    recipes: list[LoadedRecipe]  # one for each server that could be read as a recipe


def lint_in_place(source: Source, sight: Sight, gpu: str | None = None, version: str | None = None) -> Linted:
    """`gpu` and `version` supply what the file lacks."""
    problems: list[Problem] = []
    secrets: list[Location] = []
    servers: list[_ServerInPlace] = []
    invocations: list[Invocation] = []
    try:
        invocations = servers_in(source)
        for invocation in invocations:
            servers.append(server := _ServerInPlace(invocation, source, version))
            secrets += server.written.secret_places
            problems += server.problems(sight, gpu)
            sight.hidden_models += server.hides_a_model
    except RecipeError as error:
        problems += error.problems
        sight.hidden_models += any(problem.rule == "not-checked" for problem in error.problems)
        secrets += (problem.location for problem in error.problems if _may_show_a_secret(problem.location))
    except NoVerdictError:
        raise
    except SpecrecipeError as error:
        rule = "over-limit" if isinstance(error, OverLimitError) else "unreadable-file"
        problems.append(Problem(Location(source), error.message, error.remedy, rule))
    recipes = [server.loaded for server in servers if server.loaded]
    return Linted(
        findings_of(_unsuppressed(problems, source if invocations else None), secrets), len(invocations), recipes
    )


def _may_show_a_secret(place: Location) -> bool:
    """In a file that cannot be read, a value's name may stand on the line above or below it."""
    around = (place.source.whole_line(max(place.line + step, 1)).text for step in (-1, 0, 1))
    return bool(re.search("token|key|secret|pass|credential", " ".join(around), re.IGNORECASE))


def _unsuppressed(problems: list[Problem], source: Source | None) -> Iterator[Problem]:
    sources = {problem.location.source for problem in problems} | set(filter(None, [source]))
    for one in sources:
        comments = list(comments_in(one))
        covered = [comment for comment in comments if isinstance(comment, CoveredLines)]
        yield from (comment for comment in comments if isinstance(comment, Problem))
        for problem in problems:
            if problem.location.source is one and not any(lines.covers(problem) for lines in covered):
                yield problem


def _unchecked(place: Location, what: str, remedy: str = "") -> Problem:
    return Problem(place, f"Not checked: {what}.", remedy, "not-checked", "note")


class _ServerInPlace:
    def __init__(self, invocation: Invocation, source: Source, version: str | None) -> None:
        self.invocation = invocation
        self.written = AsWritten(invocation, source.path.parent, version)
        self.loaded: LoadedRecipe | None = None

    def problems(self, sight: Sight, supplied_gpu: str | None) -> list[Problem]:
        invocation = self.invocation
        found = [] if invocation.is_opaque else self._of_the_rules(sight, supplied_gpu)
        found += [*self.written.gaps.problems, *invocation.faults, *invocation.traps]
        return found + [_unchecked(one.place, one.what, one.remedy) for one in invocation.unseen]

    @property
    def hides_a_model(self) -> bool:
        return self.invocation.is_opaque or not self.written.gaps.routes.isdisjoint((MODEL, DRAFTER, ("speculation",)))

    def _is_for_nvidia(self, supplied_gpu: str | None) -> bool:
        host, platform = self.invocation.host, self.written.image.platform
        if host.is_amd or platform == "rocm" or self.invocation.gpu:
            return False
        return bool(host.nvidia or (platform == "cuda" and not supplied_gpu))

    def _of_the_rules(self, sight: Sight, supplied_gpu: str | None) -> list[Problem]:
        invocation, written = self.invocation, self.written
        if self._is_for_nvidia(supplied_gpu):
            invocation.unseen.clear()
            return [_unchecked(invocation.start, "this server, which is for NVIDIA GPUs")]
        gpu = CPU if written.image.platform == "cpu" else invocation.gpu or supplied_gpu
        gpus = [gpu] if gpu else _KINDS_OF_GPU
        try:
            self.loaded = written.recipe(gpus[0]).loaded()
        except RecipeError as error:
            return list(map(self._in_its_terms, error.problems))
        plan = sight.plan_of(self.loaded)
        by_gpu = [dict(self._on(plan, name, sight)) for name in gpus]
        common = [key for key in by_gpu[-1] if all(key in others for others in by_gpu)]
        found = [min((each[key] for each in reversed(by_gpu)), key=_weight) for key in common]
        doubtful = {one.rule for each in by_gpu for key, one in each.items() if _weight(one) > _least(key, by_gpu)}
        if doubtful:
            what = f"{', '.join(sorted(doubtful))}, because the result depends on the GPU and the file names none"
            found.append(_unchecked(invocation.start, what, "Pass --gpu."))
        if sight.online:
            found = [one._replace(remedy="") if one.remedy == LOCK else one for one in found]
        if not written.named_version:
            message = f"No vLLM release is named, so this was checked against {plan.runtime.version}."
            place = invocation.image.place if invocation.image else invocation.start
            found.append(Problem(place, message, "Pass --vllm-version if you run another.", "not-checked", "note"))
        return list(map(self._in_its_terms, found))

    def _on(self, plan: Plan, gpu: str, sight: Sight) -> Iterator[tuple[tuple[object, ...], Problem]]:
        """Each problem on this GPU, with a key that identifies the same problem on another GPU."""
        plan = replace(plan, hardware=plan.hardware.model_copy(update={"gpu": gpu}), gpu=GPUS.get(gpu))
        subject = Subject(
            plan, self.written.host, hides_flags=self.written.gaps.hides("flags") or self.written.has_broken_layout
        )
        seen: list[tuple[object, ...]] = []
        for fault, problem in applied_rules(subject, sight):
            if self._applies(fault, problem.rule, subject):
                seen.append(key := (problem.rule, problem.location))
                yield (*key, seen.count(key)), self._with_its_doubt(fault, problem, subject)

    def _applies(self, fault: Fault, rule: str, subject: Subject) -> bool:
        check, route = all_rules()[rule].check, fault.route
        if any(route[: len(hidden)] == hidden for hidden in self.written.gaps.routes):
            return rule == "unknown-flag" or (rule == "unknown-variable" and not fault.severity)
        if rule == "offline-without-checkpoints":
            return self.invocation.host.has_storage is False
        if rule == "gpu-count" and (spans_machines(subject) or route == subject.flag_route(PCP) != ("vllm", "args")):
            return False
        if (route and route[0] in _OF_RECIPES_ALONE) or (check and check.__module__.endswith(".smoke")):
            return False
        return not (subject.hides_flags and rule in _LAYOUT_RULES)

    def _with_its_doubt(self, fault: Fault, problem: Problem, subject: Subject) -> Problem:
        if problem.rule == "missing-checkpoint" and fault.route[-1] != "subfolder":
            return _unchecked(problem.location, "this folder, which is not beside the file")
        if _SELF_CONTAINED.fullmatch(problem.rule) or problem.severity == "note":
            return problem
        named = set(re.findall(r"\b(?:VLLM|HF)_[A-Z_]+", problem.message + problem.remedy)) - self._visible_variables()
        hides_variables = self.written.gaps.hides("variables") or self.invocation.config is not None
        turns_on_flags = problem.rule == "batch-without-graph" or (problem.severity == "error" and not fault.place)
        if (named and hides_variables) or (subject.hides_flags and turns_on_flags):
            message = f"{problem.message} Flags or variables that lint cannot see may change this."
            return problem._replace(message=message, severity=_MILDER[problem.severity])
        return problem

    def _visible_variables(self) -> set[str]:
        return {name for name in self.invocation.env if ("vllm", "env", name) not in self.written.gaps.routes}

    def _in_its_terms(self, problem: Problem) -> Problem:
        spellings = self.invocation.spellings
        message, remedy = translated(problem.message, spellings), translated_remedy(problem.remedy, spellings)
        return problem._replace(message=message, remedy=remedy)


def _weight(problem: Problem) -> int:
    return _BY_WEIGHT.index(problem.severity)


def _least(key: tuple[object, ...], by_gpu: list[dict[tuple[object, ...], Problem]]) -> int:
    return min(_weight(each[key]) if key in each else 0 for each in by_gpu)

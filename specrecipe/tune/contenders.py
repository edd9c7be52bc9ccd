"""The contenders: the methods and drafters that a recipe asks to tune, with the lengths that lint allows."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.lint import lint_loaded
from specrecipe.lint.backends import backends_of
from specrecipe.lint.subject import Subject
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.smoke import smoke_settings
from specrecipe.plan.speculator import ADAPTIVE
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.sections.tune import Candidate
from specrecipe.report.names import drafter_name, numbered, spans
from specrecipe.report.tuning_run import Pruned
from specrecipe.tune.heat_timings import Course
from specrecipe.tune.schedule import schedule_rows
from specrecipe.tune.sweep import Lengths, is_schedule
from specrecipe.tune.switchable import switching_plan, why_not_switchable

USUAL_LONGEST = 8
USUAL_LONGEST_IN_A_BLOCK = 15


@dataclass
class Contender:
    name: str
    candidate: Candidate
    recipe: LoadedRecipe
    courses: tuple[Course, ...]
    batch_ranges: tuple[range, ...]
    lengths: tuple[int, ...] = ()
    may_schedule: bool = False
    pruned: list[Pruned] = field(default_factory=list)
    adapts: str | None = None
    """The name of the contender to which this one adds adaptive verification."""

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return tuple(course.batch_size for course in self.courses)

    @property
    def switched_lengths(self) -> tuple[int, ...]:
        """The lengths that a switching launch times.

        They include 0 if a schedule may stop drafting, because length 0 is slower than speculation off.
        """
        return (0, *self.lengths) if self.may_schedule else self.lengths

    @cached_property
    def why_not_switched(self) -> str | None:
        if reason := why_not_switchable(self.plan(self.lengths[-1:])):
            return reason
        error = _first_error(self.switching_plan().loaded)
        return error and f"lint rules out a server that switches: {error[1].removesuffix('.')}"

    def switching_plan(self) -> Plan:
        return switching_plan(self.plan(self.lengths[-1:]), self.switched_lengths, self.batch_sizes)

    def speculation(self, lengths: Lengths) -> dict[str, Any]:
        """The recipe's speculation section for this setting. None marks a key to remove."""
        rows = schedule_rows(self.batch_sizes, lengths, self.batch_ranges) if is_schedule(lengths) else None
        return self.candidate.as_speculation() | {"proposal_length": max(lengths), "schedule": rows}

    def loaded(self, lengths: Lengths) -> LoadedRecipe:
        """The recipe with this setting. Its floors are removed, because they were set for another setting."""
        speculation = self.speculation(lengths)
        speculation["options"] = dict.fromkeys(self.recipe.recipe.speculation.options) | speculation["options"]
        return self.recipe.changed({"speculation": speculation, "smoke": {"expect": None, "baseline": None}})

    def plan(self, lengths: Lengths) -> Plan:
        return build_plan(self.loaded(lengths))


def contenders_of(plan: Plan) -> list[Contender]:
    """List the contenders, starting with the recipe's own. One that lint rules out entirely has no lengths."""
    candidates = _candidates(plan)
    settings = smoke_settings(plan)
    loads = settings.load.concurrency
    courses = tuple(Course(load, settings.batch_size_at(load), settings.load.requests_at(load)) for load in loads)
    ranges = tuple(map(settings.batch_sizes_at, loads))
    names = numbered([drafter_name(candidate.method, candidate.drafter) for candidate in candidates])
    contenders = [Contender(*pair, plan.loaded, courses, ranges) for pair in zip(names, candidates, strict=True)]
    for contender in contenders:
        _prune_lengths(contender)
        _prune_schedule(contender)
    listed = set(map(_identity, candidates))
    adaptive = filter(None, map(_with_adaptive_verification, contenders))
    return contenders + [each for each in adaptive if _identity(each.candidate) not in listed]


def _with_adaptive_verification(plain: Contender) -> Contender | None:
    """The same contender with adaptive verification, if that is known to run.

    Like a schedule, it lets the length follow the load.
    """
    if not (plain.lengths and plain.recipe.recipe.tune.allow_schedule):
        return None
    speculator = plain.plan(plain.lengths[-1:]).speculator
    if ADAPTIVE in speculator.options or not speculator.method.loads_weights:
        return None
    options = plain.candidate.options | {ADAPTIVE: True}
    candidate = plain.candidate.model_copy(update={"options": options})
    name = f"{plain.name} with adaptive verification"
    adaptive = Contender(name, candidate, plain.recipe, plain.courses, plain.batch_ranges, adapts=plain.name)
    plan = adaptive.plan(plain.lengths[-1:])
    backends = backends_of(Subject(plan))
    chosen = [backend for _, backend in backends.chosen(backends.target)]
    # Lint refuses only a backend that is known not to work. One that chooses its graphs at startup may not work either.
    is_known = plan.runtime.is_certain and 0 < len(chosen) == len(backends.target.layers)
    if is_known and all(backend.full_graphs for backend in chosen):
        adaptive.lengths = tuple(each for each in plain.lengths if not _first_error(adaptive.loaded((each,))))
    return adaptive if adaptive.lengths else None


def _candidates(plan: Plan) -> list[Candidate]:
    speculation, listed = plan.recipe.speculation, plan.recipe.tune.candidates
    if not speculation.enabled and not listed:
        remedy = "Set speculation.method, or list what to try under tune.candidates."
        raise SpecrecipeError(f"{plan.name} has speculation off, so there is nothing to tune.", remedy)
    own = []
    if speculation.enabled:
        keys = Candidate.model_fields.keys() - {"proposal_lengths"}
        own.append(Candidate.model_construct(**{key: getattr(speculation, key) for key in keys}))
    # A base may list every drafter of its target. An entry for the recipe's own drafter stays first and sets its
    # lengths.
    return list({_identity(candidate): candidate for candidate in (*own, *listed)}.values())


def _identity(candidate: Candidate) -> str:
    return repr((candidate.method, candidate.drafter, candidate.revision, sorted(candidate.options.items())))


def _wanted_lengths(contender: Contender) -> tuple[int, ...]:
    recipe, candidate = contender.recipe.recipe, contender.candidate
    if stated := candidate.proposal_lengths or recipe.tune.proposal_lengths:
        return stated
    plan = contender.plan((1,))
    head, in_blocks = plan.drafting_checkpoint, plan.speculator.method.in_blocks
    longest = ((head and head.trained_length) or USUAL_LONGEST_IN_A_BLOCK) if in_blocks else USUAL_LONGEST
    if (candidate.method, candidate.drafter) == (recipe.speculation.method, recipe.speculation.drafter):
        longest = max(longest, recipe.speculation.proposal_length)
    return tuple(range(1, longest + 1))


def _prune_lengths(contender: Contender) -> None:
    errors = {length: _first_error(contender.loaded((length,))) for length in _wanted_lengths(contender)}
    contender.lengths = tuple(length for length, error in errors.items() if error is None)
    by_rule: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for length, error in errors.items():
        if error:
            by_rule[error[0]].append((length, error[1]))
    for refused in by_rule.values():
        what = f"length {spans([length for length, _ in refused])}"
        contender.pruned.append(Pruned(candidate=contender.name, what=what, reason=refused[0][1]))


def _prune_schedule(contender: Contender) -> None:
    batches = contender.batch_sizes
    if not (contender.lengths and contender.recipe.recipe.tune.allow_schedule and len(set(batches)) > 1):
        return
    lengths = tuple(contender.lengths[0] if batch == batches[0] else 0 for batch in batches)
    error = _first_error(contender.loaded(lengths))
    contender.may_schedule = error is None
    if error:
        contender.pruned.append(Pruned(candidate=contender.name, what="a schedule", reason=error[1]))


def _first_error(loaded: LoadedRecipe) -> tuple[str, str] | None:
    """Return the name of the first rule that gives an error, and the reason to show."""
    for finding in lint_loaded(loaded):
        if finding.severity == "error":
            return finding.rule, f"{finding.message} [{finding.rule}]"
    return None

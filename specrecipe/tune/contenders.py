"""The methods and drafters that a recipe puts forward, with the lengths that lint lets them try."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.lint import lint_loaded
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.smoke import smoke_settings
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.sections.tune import Candidate
from specrecipe.report.names import drafter_name, numbered, spans
from specrecipe.report.tuning_run import Pruned
from specrecipe.tune.schedule import schedule_rows
from specrecipe.tune.sweep import Lengths, is_schedule

USUAL_LONGEST = 8
USUAL_LONGEST_IN_A_BLOCK = 15


@dataclass
class Contender:
    name: str
    candidate: Candidate
    recipe: LoadedRecipe
    batch_sizes: tuple[int, ...]
    batch_ranges: tuple[range, ...]
    lengths: tuple[int, ...] = ()
    may_schedule: bool = False
    pruned: list[Pruned] = field(default_factory=list)

    def speculation(self, lengths: Lengths) -> dict[str, Any]:
        """This setting's speculation section. None stands for a key that must go."""
        rows = schedule_rows(self.batch_sizes, lengths, self.batch_ranges) if is_schedule(lengths) else None
        return self.candidate.as_speculation() | {"proposal_length": max(lengths), "schedule": rows}

    def loaded(self, lengths: Lengths) -> LoadedRecipe:
        """Without floors: they were set for another setting, and a trial is measured, not judged."""
        speculation = self.speculation(lengths)
        speculation["options"] = dict.fromkeys(self.recipe.recipe.speculation.options) | speculation["options"]
        return self.recipe.changed({"speculation": speculation, "smoke": {"expect": None, "baseline": None}})

    def plan(self, lengths: Lengths) -> Plan:
        return build_plan(self.loaded(lengths))


def contenders_of(plan: Plan) -> list[Contender]:
    """The recipe's own drafter first. One that lint rules out altogether is left with no lengths."""
    candidates = _candidates(plan)
    settings = smoke_settings(plan)
    batch_sizes = tuple(map(settings.batch_size_at, settings.load.concurrency))
    ranges = tuple(map(settings.batch_sizes_at, settings.load.concurrency))
    names = numbered([drafter_name(candidate.method, candidate.drafter) for candidate in candidates])
    contenders = [Contender(*pair, plan.loaded, batch_sizes, ranges) for pair in zip(names, candidates, strict=True)]
    for contender in contenders:
        _prune_lengths(contender)
        _prune_schedule(contender)
    return contenders


def _candidates(plan: Plan) -> list[Candidate]:
    speculation, listed = plan.recipe.speculation, plan.recipe.tune.candidates
    if not speculation.enabled and not listed:
        remedy = "Set speculation.method, or list what to try under tune.candidates."
        raise SpecrecipeError(f"{plan.name} has speculation off, so there is nothing to tune.", remedy)
    own = []
    if speculation.enabled:
        keys = Candidate.model_fields.keys() - {"proposal_lengths"}
        own.append(Candidate.model_construct(**{key: getattr(speculation, key) for key in keys}))
    # A base may list every drafter of its target. Such an entry keeps the first place and gives its lengths.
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
    errors = {length: _first_error(contender, (length,)) for length in _wanted_lengths(contender)}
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
    error = _first_error(contender, tuple(contender.lengths[0] if batch == batches[0] else 0 for batch in batches))
    contender.may_schedule = error is None
    if error:
        contender.pruned.append(Pruned(candidate=contender.name, what="a schedule", reason=error[1]))


def _first_error(contender: Contender, lengths: Lengths) -> tuple[str, str] | None:
    """The rule's name, and the reason to show."""
    for finding in lint_loaded(contender.loaded(lengths)):
        if finding.severity == "error":
            return finding.rule, f"{finding.message} [{finding.rule}]"
    return None

"""Results to show side by side, each with the baseline that it is measured against."""

from dataclasses import dataclass, field

from specrecipe.base.baselines import differences, unusable_because
from specrecipe.base.intervals import Estimate
from specrecipe.base.result import Level, Result
from specrecipe.base.summary import FIGURES
from specrecipe.plan.records import with_flags_in_full
from specrecipe.recipe.sections.tune import Objective
from specrecipe.report.figures import has_interval, speedup_of
from specrecipe.report.names import drafter_name, setting_name
from specrecipe.report.observation import Observation
from specrecipe.report.tuning_run import Choice, Trial, TuningRun


@dataclass(eq=False)
class Entry:
    name: str
    series: str
    """Entries of one series differ only in length, and make one line of a chart."""
    result: Result
    baseline: Result | None = None
    failure: str | None = None
    recommended: bool = False
    compared: bool = True
    """Whether it takes part in the table of gains."""

    @property
    def speculates(self) -> bool:
        return self.result.deployment.speculation is not None

    @property
    def scheduled(self) -> bool:
        speculation = self.result.deployment.speculation
        return bool(speculation and speculation.schedule)


@dataclass
class Comparison:
    entries: list[Entry]
    runs: list[tuple[str, TuningRun]] = field(default_factory=list)
    """Each tuning run, with the prefix that it gave to the names of its entries."""
    credit: str = ""
    """Set when someone else measured the figures. It replaces the description of how they were measured."""
    level_names: dict[int, str] = field(default_factory=dict)
    gpu_hour_price: float | None = None
    observations: dict[str, Observation] = field(default_factory=dict)

    @classmethod
    def of_run(cls, run: TuningRun, prefix: str = "") -> "Comparison":
        return cls(_run_entries(run, prefix), [(prefix, run)])

    @classmethod
    def of(cls, saved: dict[str, Result | TuningRun | Observation]) -> "Comparison":
        whole = cls([])
        for name, each in saved.items():
            if isinstance(each, TuningRun):
                part = cls.of_run(each, f"{name}: " if len(saved) > 1 else "")
                whole.entries += part.entries
                whole.runs += part.runs
            elif isinstance(each, Observation):
                whole.observations[name] = each
            else:
                whole.entries.append(_result_entry(name, each))
        whole._match_baselines()
        return whole

    @property
    def objective(self) -> Objective:
        objectives = {run.objective for _, run in self.runs}
        return objectives.pop() if len(objectives) == 1 else "throughput"

    @property
    def levels(self) -> list[int]:
        return sorted({level.concurrency for entry in self.entries for level in entry.result.levels})

    @property
    def has_intervals(self) -> bool:
        """False if every figure is a single measurement, as in a published study."""
        levels = (level for entry in self.entries for level in entry.result.levels)
        figures = (getattr(level, name) for level in levels for name in FIGURES)
        return any(has_interval(figure) for figure in figures if figure)

    def level_name(self, concurrency: int) -> str:
        return self.level_names.get(concurrency, f"Concurrency {concurrency}")

    def at(self, concurrency: int) -> list[tuple[Entry, Level]]:
        """Return the entries at this concurrency. Failures are left out, since their speed means nothing."""
        levels = ((entry, entry.result.level(concurrency)) for entry in self.entries if not entry.failure)
        return [(entry, level) for entry, level in levels if level]

    def speedup(self, entry: Entry, level: Level) -> Estimate | None:
        return speedup_of(level, entry.baseline, self.objective) if entry.speculates else None

    def _match_baselines(self) -> None:
        """Give each result that was saved without a speedup a matching baseline from the other results."""
        baselines = [e.result for e in self.entries if not e.speculates and not unusable_because(e.result)]
        for entry in self.entries:
            result = entry.result
            if entry.speculates and not entry.baseline and not any(level.speedup for level in result.levels):
                alike = (off for off in baselines if not unlike_conditions(off, result))
                entry.baseline = next(alike, None)


def unlike_conditions(result: Result, reference: Result) -> list[str]:
    reference = with_flags_in_full(reference)
    return list(differences(with_flags_in_full(result), reference.deployment, reference.load, "the first's"))


def setting_of(result: Result) -> str:
    speculation = result.deployment.speculation
    if speculation is None:
        return "speculation off"
    if not speculation.schedule:
        return setting_name([speculation.proposal_length])
    return "schedule " + "/".join(str(length) for *_, length in speculation.schedule)


def choice_name(run: TuningRun, choice: Choice) -> str:
    if choice.trial is None:
        return "speculation off"
    trial = run.trials[choice.trial]
    return f"{trial.candidate}, {setting_of(trial.result)}"


def _trial_name(trial: Trial) -> str:
    if trial.switched and trial.failure:
        return f"{trial.candidate}, switching between lengths"
    return f"{trial.candidate}, {setting_of(trial.result)}" + (" (switched)" if trial.switched else "")


def _result_entry(name: str, result: Result) -> Entry:
    speculation = result.deployment.speculation
    unsound = not result.complete or result.output_corrupt
    reasons = (f"{check.title}: {check.message}" for check in result.faults)
    failure = next(reasons, "The run was interrupted.") if unsound else None
    if speculation is None:
        return Entry(f"{name}: speculation off", "", result, failure=failure)
    series = drafter_name(speculation.method, speculation.drafter)
    return Entry(f"{name}: {series}, {setting_of(result)}", series, result, failure=failure)


def _run_entries(run: TuningRun, prefix: str) -> list[Entry]:
    winner = run.recommendation.winner.trial
    entries = []
    for index, baseline in enumerate(run.baselines):
        lane = f" (lane {index + 1})" if len(run.baselines) > 1 else ""
        entries.append(Entry(f"{prefix}speculation off{lane}", "", baseline, recommended=winner is None))
    for candidate in dict.fromkeys(trial.candidate for trial in run.trials):
        own = [
            Entry(
                name=prefix + _trial_name(trial),
                series=prefix + candidate,
                result=trial.result,
                baseline=run.baselines[trial.baseline],
                failure=trial.failure,
                recommended=index == winner,
                compared=index in run.recommendation.best_by_candidate,
            )
            for index, trial in enumerate(run.trials)
            if trial.candidate == candidate
        ]
        entries += sorted(own, key=_length_order)
    return entries


def _length_order(entry: Entry) -> tuple[bool, int]:
    speculation = entry.result.deployment.speculation
    return entry.scheduled, speculation.proposal_length if speculation else 0

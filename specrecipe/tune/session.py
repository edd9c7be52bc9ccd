"""One run of `tune`: resume what is saved, launch what the search asks for, and save each trial as it ends."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from specrecipe.base.baselines import unusable_because
from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.base.events import Event, Note, OnEvent, Progress
from specrecipe.base.result import Result
from specrecipe.lint.formats import counted
from specrecipe.plan import Plan
from specrecipe.plan.records import matched_to
from specrecipe.plan.smoke import baseline_plan
from specrecipe.report.figures import one_line
from specrecipe.report.names import setting_name, spans
from specrecipe.tune.contenders import Contender
from specrecipe.tune.lanes import Entrant, Lane, assign
from specrecipe.tune.readings import failure_of, has_figures, readings_of
from specrecipe.tune.search import Strategy, search
from specrecipe.tune.store import SavedTrial, Store
from specrecipe.tune.sweep import Lengths, Readings, Sweep, is_schedule
from specrecipe.verify.launcher import Launcher


class Session:
    def __init__(self, plan: Plan, contenders: list[Contender], store: Store, strategy: Strategy) -> None:
        self._store, self._strategy = store, strategy
        self._objective = plan.recipe.tune.objective
        self._baseline_plan = baseline_plan(plan)
        self._entrants = [Entrant(each, each.plan((1,)), {}) for each in contenders]
        self._launches = itertools.count(1)
        self._lock = threading.Lock()
        self._side_by_side = 1
        self._most = 0
        self._discarded: list[Plan] = []
        self.lanes: list[Lane] = []

    def prepare(self, side_by_side: int, *, fresh: bool = False, retry_failed: bool = False) -> list[str]:
        """Read the saved trials and lay out the lanes. Returns what to expect, in lines for the user."""
        if fresh:
            self._discarded = [self._baseline_plan, *(entrant.plan for entrant in self._entrants)]
        for entrant in () if fresh else self._entrants:
            entrant.trials = self._resumable(entrant, retry_failed)
        self.lanes = assign(self._entrants, [] if fresh else self._store.load(self._baseline_plan), side_by_side)
        self._side_by_side = min(side_by_side, len(self.lanes))
        for lane in self.lanes:
            for entrant in lane.entrants:
                if lane.baseline and lane.baseline.output_corrupt:
                    message = f"The saved baseline {unusable_because(lane.baseline)}"
                    raise SpecrecipeError(message, "Fix the server without speculation, then run again with --fresh.")
                if lane.baseline:
                    self._start_sweep(entrant, lane.baseline)
        return self._expectation()

    def _expectation(self) -> list[str]:
        baselines = sum(lane.baseline is None for lane in self.lanes)
        left = {entrant.contender.name: self._launches_left(entrant) for entrant in self._entrants}
        self._most = baselines + sum(left.values())
        saved = len(self.lanes) - baselines + sum(len(entrant.trials) for entrant in self._entrants)
        lines = [f"Resuming: {counted(saved, 'saved trial')} will not be repeated."] if saved else []
        together = f", {self._side_by_side} at a time" if self._side_by_side > 1 else ""
        lines.append(f"Expect at most {self._most} {'launch' if self._most == 1 else 'launches'}{together}:")
        lines += [f"  {baselines} without speculation"] if baselines else []
        return lines + [
            f"  up to {left[each.name]} for {each.name}, among lengths {spans(each.lengths)}"
            + (" and a schedule" if each.may_schedule else "")
            for each in (entrant.contender for entrant in self._entrants)
        ]

    def run(self, open_launcher: Callable[[], Launcher], on_event: OnEvent) -> None:
        # The launchers close first, which stops the other lanes when one fails or the user interrupts.
        with ThreadPoolExecutor(self._side_by_side) as pool, ExitStack() as stack:
            launchers = [stack.enter_context(open_launcher()) for _ in self.lanes]
            for plan in self._discarded:
                self._store.forget(plan)
            runs = list(zip(self.lanes, launchers, strict=True))
            if self._side_by_side == 1:
                for lane, launcher in runs:
                    self._run_lane(lane, launcher, on_event)
                return
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            futures = [pool.submit(self._run_lane, *run, self._shared(run[0], on_event)) for run in runs]
            for future in as_completed(futures):
                future.result()

    def _resumable(self, entrant: Entrant, retry_failed: bool) -> dict[Lengths, SavedTrial]:
        contender = entrant.contender
        trials = [
            trial
            for trial in self._store.load(entrant.plan)
            if {*trial.lengths} <= {0, *contender.lengths} and not (retry_failed and self._readings(trial) is None)
        ]
        schedules_count = contender.may_schedule and any(not is_schedule(trial.lengths) for trial in trials)
        return {
            trial.lengths: trial
            for trial in trials
            if not is_schedule(trial.lengths) or (schedules_count and _has_our_rows(trial, contender))
        }

    def _launches_left(self, entrant: Entrant) -> int:
        contender = entrant.contender
        done = sum(not (self._strategy.grid and is_schedule(lengths)) for lengths in entrant.trials)
        return max(self._strategy.budget(len(contender.lengths), contender.may_schedule) - done, 0)

    def _shared(self, lane: Lane, on_event: OnEvent) -> OnEvent:
        """Several lanes share one display, where their counts of requests would only flicker."""

        def forward(event: Event) -> None:
            if not isinstance(event, Progress):
                with self._lock:
                    on_event(type(event)(f"[lane {lane.number + 1}] {event.text}"))

        return forward

    def _run_lane(self, lane: Lane, launcher: Launcher, on_event: OnEvent) -> None:
        nodes: dict[int, str] = getattr(launcher, "nodes", {})
        if lane.baseline:
            nodes.update(lane.baseline.nodes)

        def launch(plan: Plan, lengths: Lengths, title: str) -> SavedTrial:
            on_event(Note(f"Launch {next(self._launches)} of at most {self._most}: {title}."))
            result = launcher.measure(plan, lane.baseline and matched_to(lane.baseline, plan), on_event)
            return SavedTrial(**dict(result), lengths=lengths, lane=lane.number, nodes=dict(nodes))

        if lane.baseline is None:
            baseline = launch(self._baseline_plan, (0,), "speculation off")
            self._require_sound(baseline, on_event)
            self._store.save(self._baseline_plan, baseline)
            on_event(Note(f"  {one_line(baseline, None, self._objective)}"))
            lane.baseline = baseline
        for entrant in lane.entrants:
            self._search(entrant, lane.baseline, launch, on_event)

    def _search(
        self,
        entrant: Entrant,
        baseline: SavedTrial,
        launch: Callable[[Plan, Lengths, str], SavedTrial],
        on_event: OnEvent,
    ) -> None:
        contender = entrant.contender

        def measure(lengths: Lengths) -> Readings | None:
            trial = launch(contender.plan(lengths), lengths, f"{contender.name}, {setting_name(lengths)}")
            entrant.trials[lengths] = trial
            # A launch with no verdict, as when its pod is evicted, says nothing of the setting.
            path = self._store.save(entrant.plan, trial) if trial.complete or trial.verdict == "fail" else None
            failure = failure_of(trial, self._objective)
            where = f"\n  Its checks and log: {path}" if path else " It will be tried again on the next run."
            on_event(
                Note(f"  Failed. {failure}{where}" if failure else f"  {one_line(trial, baseline, self._objective)}")
            )
            return self._readings(trial)

        def to_beat() -> float:
            return max((other.standing for other in self._entrants if other is not entrant), default=0.0)

        search(self._start_sweep(entrant, baseline), measure, self._strategy, to_beat)
        entrant.update_standing()

    def _start_sweep(self, entrant: Entrant, baseline: SavedTrial) -> Sweep:
        contender = entrant.contender
        entrant.trials = {key: trial for key, trial in entrant.trials.items() if trial.nodes == baseline.nodes}
        known = {lengths: self._readings(trial) for lengths, trial in entrant.trials.items()}
        off = readings_of(baseline, self._objective)
        entrant.sweep = Sweep(contender.lengths, off, contender.batch_sizes, contender.may_schedule, known)
        entrant.update_standing()
        return entrant.sweep

    def _readings(self, result: Result) -> Readings | None:
        return None if failure_of(result, self._objective) else readings_of(result, self._objective)

    def _require_sound(self, baseline: Result, on_event: OnEvent) -> None:
        if not unusable_because(baseline) and has_figures(baseline, self._objective):
            return
        if baseline.log_tail:
            on_event(Note(f"The end of the server's log:\n{baseline.log_tail}"))
        error = SpecrecipeError if baseline.verdict == "fail" else NoVerdictError
        remedy = next((check.remedy for check in baseline.problems), "Ask for longer answers.")
        reason = failure_of(baseline, self._objective)
        fault = "has broken output" if baseline.output_corrupt else "does not run"
        raise error(f"The recipe {fault} with speculation off, so there is nothing to compare with. {reason}", remedy)


def _has_our_rows(trial: SavedTrial, contender: Contender) -> bool:
    """An earlier release drew a pipeline's rows elsewhere, and so measured another setting."""
    speculation = trial.deployment.speculation
    rows = [list(row) for row in speculation.schedule] if speculation else None
    return bool(rows == contender.speculation(trial.lengths)["schedule"])

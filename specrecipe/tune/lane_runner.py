"""Run the launches of one lane (see lanes.py). Each launch is announced, measured and then saved."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from specrecipe.base.baselines import unusable_because
from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.base.events import Note, OnEvent
from specrecipe.base.result import Result
from specrecipe.plan import Plan
from specrecipe.plan.records import matched_to
from specrecipe.recipe.sections.tune import Objective
from specrecipe.report.figures import one_line
from specrecipe.report.names import setting_name, spans
from specrecipe.tune.expectation import Expectation
from specrecipe.tune.lanes import Entrant, Lane
from specrecipe.tune.ranking import standings
from specrecipe.tune.readings import failure_of, has_figures
from specrecipe.tune.resuming import keep_to_baselines_nodes
from specrecipe.tune.saved_race import SavedRace
from specrecipe.tune.search import Strategy, next_setting
from specrecipe.tune.store import SavedTrial, Store
from specrecipe.tune.sweep import Lengths
from specrecipe.verify.launcher import Launcher, SwitchingLauncher
from specrecipe.verify.switching.heats import Heat, Pass

_RESUME = "Run the same command again. What was measured so far is saved."


@dataclass
class LaneRunner:
    lane: Lane
    launcher: Launcher
    on_event: OnEvent
    baseline_plan: Plan
    store: Store
    strategy: Strategy
    objective: Objective
    expectation: Expectation
    to_beat: Callable[[Entrant], float]
    """Gives the best mean log speedup of the other contenders, in any lane."""

    def run(self) -> None:
        lane = self.lane
        if lane.baseline:
            self._nodes.update(lane.baseline.nodes)
        else:
            lane.baseline = self._launch_baseline("speculation off", position=0)
            keep_to_baselines_nodes(lane)
            lane.update_sweeps(self.objective)
        for entrant in lane.entrants:
            if entrant.contender.adapts:
                self._try_adaptive(entrant)
                continue
            if entrant.switches and isinstance(self.launcher, SwitchingLauncher):
                self._race(entrant, self.launcher)
            self._search(entrant)

    def confirm(self, entrant: Entrant, lengths: Lengths) -> None:
        self._launch_setting(entrant, lengths, ", as it would be deployed")
        if not _has_verdict(entrant.trials[lengths]):
            raise NoVerdictError(
                "The launch to confirm the best setting gave no verdict, so nothing is recommended.", _RESUME
            )
        if entrant.sweep and entrant.sweep.trials[lengths] and not entrant.sweep.sound_survey:
            self._say("  That is far slower than in the switching launch, so that launch's timings are discarded.")
        self._search(entrant)

    def repeat_baseline(self) -> None:
        title = "speculation off again, to check that the machine's speed has not drifted"
        self.lane.repeats.append(self._launch_baseline(title, self.lane.next_position()))
        self.lane.update_sweeps(self.objective)

    def _race(self, entrant: Entrant, launcher: SwitchingLauncher) -> None:
        if entrant.race and (entrant.race.finished or entrant.race.failure):
            return
        contender, position = entrant.contender, self.lane.next_position()
        self._say(self.expectation.heading(f"{contender.name}, switching between lengths {spans(contender.lengths)}"))
        with launcher.switching(contender.switching_plan(), self.on_event) as time_pass:
            heats = entrant.race_so_far(self.objective).next_heats()
            while heats:
                result = time_pass(Pass(heats=heats, audited=entrant.race is None))
                heats = self._record_pass(entrant, heats, result, position)
        self.lane.update_sweeps(self.objective)
        if entrant.sweep and entrant.sweep.survey:
            self._say(f"  The best is {setting_name(entrant.sweep.survey.best)}.")

    def _record_pass(self, entrant: Entrant, heats: list[Heat], result: Result, position: int) -> list[Heat]:
        """Save the result of a pass, and return the heats of the next one."""
        race = SavedRace(
            lane=self.lane.number,
            nodes=dict(self._nodes),
            position=position,
            lengths=entrant.contender.switched_lengths,
            heats=entrant.race.heats if entrant.race else [],
            result=entrant.race.result if entrant.race else result,
        ).with_pass(heats, result, self.objective)
        entrant.race = race
        following = [] if race.failure else entrant.race_so_far(self.objective).next_heats()
        entrant.race = race.model_copy(update={"finished": not (race.failure or following)})
        path = self.store.save_race(entrant.plan, entrant.race) if _has_verdict(result) else None
        if race.failure:
            self._say(
                f"  Failed. {race.failure}{_where(path) if path else ''}\n  Each length now gets a launch of its own."
            )
        return following

    def _search(self, entrant: Entrant) -> None:
        """Search with a separate launch for each length, unless a switching launch has already found the best."""
        strategy = self.strategy.after_switching() if entrant.race else self.strategy
        while entrant.sweep and not entrant.sweep.sound_survey:
            if not (lengths := next_setting(entrant.sweep, strategy, self.to_beat(entrant))):
                return
            self._launch_setting(entrant, lengths)

    def _try_adaptive(self, entrant: Entrant) -> None:
        """Launch once with adaptive verification, at a length that leaves it room to shorten the drafts.

        That is the longest length in the drafter's best setting, or the middle length if that is longer.
        """
        contender = entrant.contender
        plain = next(each.sweep for each in self.lane.entrants if each.contender.name == contender.adapts)
        measured = standings({contender.name: plain})[1:] if plain else []
        if measured and not entrant.trials:
            best = max(max(measured, key=lambda each: each.overall()).lengths)
            wanted = max(best, contender.lengths[len(contender.lengths) // 2])
            length = min(contender.lengths, key=lambda each: abs(each - wanted))
            self._launch_setting(entrant, (length,) * len(contender.batch_sizes))

    def _launch_setting(self, entrant: Entrant, lengths: Lengths, purpose: str = "") -> None:
        contender = entrant.contender
        self._say(self.expectation.heading(f"{contender.name}, {setting_name(lengths)}{purpose}"))
        trial = self._measure(contender.plan(lengths), lengths, self.lane.next_position())
        entrant.trials[lengths] = trial
        path = self.store.save(entrant.plan, trial) if _has_verdict(trial) else None
        if failure := failure_of(trial, self.objective):
            self._say(f"  Failed. {failure}{_where(path)}")
        else:
            self._say(f"  {one_line(trial, self.lane.baseline, self.objective)}")
        self.lane.update_sweeps(self.objective)

    def _launch_baseline(self, title: str, position: int) -> SavedTrial:
        self._say(self.expectation.heading(title, is_extra=position > 0))
        baseline = self._measure(self.baseline_plan, (0,), position)
        if unusable_because(baseline) or not has_figures(baseline, self.objective):
            raise self._no_baseline(baseline)
        self.store.save(self.baseline_plan, baseline)
        self._say(f"  {one_line(baseline, None, self.objective)}")
        return baseline

    def _no_baseline(self, baseline: SavedTrial) -> SpecrecipeError:
        if baseline.log_tail:
            self._say(f"The end of the server's log:\n{baseline.log_tail}")
        error = SpecrecipeError if baseline.verdict == "fail" else NoVerdictError
        remedy = next((check.remedy for check in baseline.problems), "Ask for longer answers.")
        reason = failure_of(baseline, self.objective)
        if self.lane.baseline:
            return error(f"The second launch without speculation failed, so drift is not ruled out. {reason}", _RESUME)
        fault = "has broken output" if baseline.output_corrupt else "does not run"
        return error(f"The recipe {fault} with speculation off, so there is nothing to compare with. {reason}", remedy)

    def _measure(self, plan: Plan, lengths: Lengths, position: int) -> SavedTrial:
        baseline = self.lane.baseline if plan.speculator.enabled else None
        result = self.launcher.measure(plan, baseline and matched_to(baseline, plan), self.on_event)
        lane, nodes = self.lane.number, dict(self._nodes)
        return SavedTrial(**dict(result), lengths=lengths, lane=lane, nodes=nodes, position=position)

    @property
    def _nodes(self) -> dict[int, str]:
        """The nodes to which a cluster's launcher pins its launches."""
        return getattr(self.launcher, "nodes", {})

    def _say(self, text: str) -> None:
        self.on_event(Note(text))


def _has_verdict(result: Result) -> bool:
    """A launch without a verdict, as when its pod is evicted, says nothing about the setting."""
    return result.complete or result.verdict == "fail"


def _where(path: Path | None) -> str:
    return f"\n  Its checks and log: {path}" if path else " It will be tried again on the next run."

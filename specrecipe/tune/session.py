"""One run of `tune`: load the saved trials, search in each lane, and then confirm the winner.

A lane is one server's GPUs, on which contenders take turns. On a cluster, several lanes may run side by side.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from specrecipe.base.events import Event, OnEvent, Progress
from specrecipe.plan import Plan
from specrecipe.plan.smoke import baseline_plan
from specrecipe.tune.contenders import Contender
from specrecipe.tune.expectation import Expectation
from specrecipe.tune.lane_runner import LaneRunner
from specrecipe.tune.lanes import Entrant, Lane, sweeps_of
from specrecipe.tune.resuming import Resumption
from specrecipe.tune.search import Strategy
from specrecipe.tune.store import Store
from specrecipe.tune.verdict import further_launch
from specrecipe.verify.launcher import Launcher


class Session:
    def __init__(
        self,
        plan: Plan,
        contenders: list[Contender],
        store: Store,
        strategy: Strategy,
        side_by_side: int,
        *,
        fresh: bool = False,
        retry_failed: bool = False,
    ) -> None:
        """Read the saved trials. Nothing is launched or discarded until `run` is called."""
        self._store, self._strategy, self._fresh = store, strategy, fresh
        self._objective, self._baseline_plan = plan.recipe.tune.objective, baseline_plan(plan)
        resumption = Resumption(None if fresh else store, strategy, self._objective, retry_failed)
        self.lanes = resumption.lanes(contenders, self._baseline_plan, side_by_side)
        self._side_by_side = min(side_by_side, len(self.lanes))
        self._entrants = [entrant for lane in self.lanes for entrant in lane.entrants]
        self.expectation = Expectation(self.lanes, strategy, self._side_by_side)
        self._display_lock = threading.Lock()

    def run(self, open_launcher: Callable[[], Launcher], on_event: OnEvent) -> None:
        # The launchers close before the pool waits for its threads. That stops the other lanes on an error or Ctrl-C.
        with ThreadPoolExecutor(self._side_by_side) as pool, ExitStack() as stack:
            runners = [self._runner(lane, stack.enter_context(open_launcher()), on_event) for lane in self.lanes]
            if self._fresh:
                self._discard_saved_trials()
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            self._search(runners, pool)
            self._confirm_winner(runners)

    def _discard_saved_trials(self) -> None:
        self._store.forget(self._baseline_plan)
        for entrant in self._entrants:
            self._store.forget(entrant.plan)

    def _search(self, runners: list[LaneRunner], pool: ThreadPoolExecutor) -> None:
        if self._side_by_side == 1:
            for runner in runners:
                runner.run()
        else:
            for future in as_completed([pool.submit(runner.run) for runner in runners]):
                future.result()

    def _confirm_winner(self, runners: list[LaneRunner]) -> None:
        """This waits until every lane has finished, so that no launch is spent on confirming a loser."""
        by_name = {each.contender.name: (runner, each) for runner in runners for each in runner.lane.entrants}
        while needed := further_launch(sweeps_of(self.lanes), confirm=self._strategy.confirm):
            runner, entrant = by_name[needed.drafter]
            if needed.lengths:
                runner.confirm(entrant, needed.lengths)
            else:
                runner.repeat_baseline()

    def _runner(self, lane: Lane, launcher: Launcher, on_event: OnEvent) -> LaneRunner:
        return LaneRunner(
            lane=lane,
            launcher=launcher,
            on_event=on_event if self._side_by_side == 1 else self._labelled_events(lane, on_event),
            baseline_plan=self._baseline_plan,
            store=self._store,
            strategy=self._strategy,
            objective=self._objective,
            expectation=self.expectation,
            to_beat=self._best_of_the_others,
        )

    def _best_of_the_others(self, entrant: Entrant) -> float:
        return max((other.standing() for other in self._entrants if other is not entrant), default=0.0)

    def _labelled_events(self, lane: Lane, on_event: OnEvent) -> OnEvent:
        """Lanes share one display, so each line names its lane. Progress counts would flicker, and are dropped."""

        def forward(event: Event) -> None:
            if not isinstance(event, Progress):
                with self._display_lock:
                    on_event(type(event)(f"[lane {lane.number + 1}] {event.text}"))

        return forward

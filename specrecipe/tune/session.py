"""One run of `tune`: resume what is saved, run the lanes, and then launch what the verdict still needs."""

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
        """Reads the saved trials, and changes nothing yet."""
        self._store, self._strategy, self._fresh = store, strategy, fresh
        self._objective, self._baseline_plan = plan.recipe.tune.objective, baseline_plan(plan)
        resumption = Resumption(None if fresh else store, strategy, self._objective, retry_failed)
        self.lanes = resumption.lanes(contenders, self._baseline_plan, side_by_side)
        self._side_by_side = min(side_by_side, len(self.lanes))
        self._entrants = [entrant for lane in self.lanes for entrant in lane.entrants]
        self.expectation = Expectation(self.lanes, strategy, self._side_by_side)
        self._lock = threading.Lock()

    def run(self, open_launcher: Callable[[], Launcher], on_event: OnEvent) -> None:
        # The launchers close first, which stops the other lanes when one fails or the user interrupts.
        with ThreadPoolExecutor(self._side_by_side) as pool, ExitStack() as stack:
            runners = [self._runner(lane, stack.enter_context(open_launcher()), on_event) for lane in self.lanes]
            for plan in [self._baseline_plan, *(entrant.plan for entrant in self._entrants)] if self._fresh else ():
                self._store.forget(plan)
            if self._side_by_side == 1:
                for runner in runners:
                    runner.run()
            else:
                stack.callback(pool.shutdown, wait=False, cancel_futures=True)
                for future in as_completed([pool.submit(runner.run) for runner in runners]):
                    future.result()
            self._settle(runners)

    def _settle(self, runners: list[LaneRunner]) -> None:
        """Only now is it known which drafter leads, so no launch is spent on confirming another."""
        places = {each.contender.name: (runner, each) for runner in runners for each in runner.lane.entrants}
        while needed := further_launch(sweeps_of(self.lanes), confirm=self._strategy.confirm):
            runner, entrant = places[needed.drafter]
            if needed.lengths:
                runner.confirm(entrant, needed.lengths)
            else:
                runner.repeat_baseline()

    def _runner(self, lane: Lane, launcher: Launcher, on_event: OnEvent) -> LaneRunner:
        return LaneRunner(
            lane,
            launcher,
            on_event if self._side_by_side == 1 else self._shared(lane, on_event),
            self._baseline_plan,
            self._store,
            self._strategy,
            self._objective,
            self.expectation,
            self._to_beat,
        )

    def _to_beat(self, entrant: Entrant) -> float:
        return max((other.standing() for other in self._entrants if other is not entrant), default=0.0)

    def _shared(self, lane: Lane, on_event: OnEvent) -> OnEvent:
        """Several lanes share one display, where their counts of requests would only flicker."""

        def forward(event: Event) -> None:
            if not isinstance(event, Progress):
                with self._lock:
                    on_event(type(event)(f"[lane {lane.number + 1}] {event.text}"))

        return forward

"""The two ways to a verdict: test a running server, or launch a baseline and then the speculative server."""

from collections.abc import Callable

from specrecipe.base.baselines import unusable_because
from specrecipe.base.defaults import WAIT_SECONDS
from specrecipe.base.events import Note, OnEvent
from specrecipe.base.result import Result
from specrecipe.base.summary import show
from specrecipe.plan import Plan
from specrecipe.plan.inputs import workload_of
from specrecipe.plan.smoke import baseline_plan, smoke_settings
from specrecipe.probe.run import run_probe
from specrecipe.verify.launcher import Launcher


def measure_running(url: str, plan: Plan, baseline: Result | None, on_event: OnEvent, wait: float | None) -> Result:
    wait = WAIT_SECONDS if wait is None else wait
    return run_probe(url, smoke_settings(plan), workload_of(plan), baseline, on_event, wait=wait)


def measure_with_baseline(
    launcher: Launcher, plan: Plan, on_event: OnEvent, on_baseline: Callable[[Result], None]
) -> Result:
    """Returns the result of the speculative server, or that of the baseline if the baseline is unusable."""
    on_event(Note("Launch 1 of 2: the baseline, with speculation off."))
    baseline = launcher.measure(baseline_plan(plan), None, on_event)
    if unusable_because(baseline):
        on_event(Note("The baseline failed, so speculation is not the cause and was not tried."))
        return baseline
    on_baseline(baseline)
    for level in baseline.levels:
        if level.tokens_per_second:
            on_event(Note(f"Baseline at concurrency {level.concurrency}: {show(level.tokens_per_second)} tokens/s."))
    speculation = plan.speculator
    on_event(Note(f"Launch 2 of 2: {speculation.method}, proposal length {speculation.length}."))
    return launcher.measure(plan, baseline, on_event)

import threading
from types import SimpleNamespace

import pytest

from specrecipe.base.errors import NoVerdictError
from specrecipe.tune.lanes import Entrant, assign
from tests.support.tuning import ArithmeticLauncher


@pytest.mark.parametrize(
    ("saved_in", "baselines", "side_by_side", "expected"),
    [
        ([None, None, None], [], 1, {0: "abc"}),
        ([None, None, None], [], 2, {0: "ac", 1: "b"}),
        ([None], [], 4, {0: "a"}),
        ([0, 1, None], [0, 1], 1, {0: "ac", 1: "b"}),
        ([0, 0, None], [0], 3, {0: "ab", 1: "c"}),
        ([None, None], [0, 1], 1, {0: "ab"}),
        ([None], [1], 2, {1: "a"}),
    ],
)
def test_drafters_spread_over_the_budget_but_stay_with_their_saved_baselines(
    saved_in, baselines, side_by_side, expected
):
    trials = [{} if lane is None else {(1,): SimpleNamespace(lane=lane)} for lane in saved_in]
    entrants = [Entrant(None, name, own) for name, own in zip("abc", trials, strict=False)]
    lanes = assign(entrants, [SimpleNamespace(lane=lane) for lane in baselines], side_by_side)
    assert {lane.number: "".join(entrant.plan for entrant in lane.entrants) for lane in lanes} == expected


@pytest.fixture
def tune_in_two_lanes(tune, monkeypatch):
    def run(*launchers):
        waiting = iter(launchers)
        monkeypatch.setattr("specrecipe.cli.tune.open_launcher", lambda *_: next(waiting))
        monkeypatch.setattr("specrecipe.cli.tune._place", lambda *_: "a cluster")
        search = {"proposal_lengths": 4, "candidates": [{"method": "eagle3", "drafter": "example/other"}]}
        return tune("--launch", "kubernetes", "--max-gpus", 2, tune=search)

    return run


def test_a_slow_node_does_not_count_against_its_drafter(tune_in_two_lanes):
    ran = tune_in_two_lanes(ArithmeticLauncher({"example/drafter": 0.7}), ArithmeticLauncher(slowness=3))
    assert "Use eagle3 other, length 4." in ran.stdout
    gains = next(line for line in ran.stdout.splitlines() if line.startswith("eagle3 other") and "%" in line)
    assert gains.count("+21.") >= 2


def test_a_lane_that_cannot_go_on_stops_the_other(tune_in_two_lanes):
    started, closed = threading.Event(), threading.Event()

    class Refused(ArithmeticLauncher):
        def measure(self, *_):
            started.wait(30)
            raise NoVerdictError("The quota is spent.")

    class Waiting(ArithmeticLauncher):
        def __exit__(self, *_):
            closed.set()

        def measure(self, *_):
            started.set()
            self.launched.append(closed.wait(30))
            raise NoVerdictError("Stopped.")

    waiting = Waiting()
    ran = tune_in_two_lanes(Refused(), waiting)
    assert (ran.exit_code, waiting.launched) == (3, [True])
    assert "The quota is spent." in ran.stderr

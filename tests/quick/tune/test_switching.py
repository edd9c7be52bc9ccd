import json
from pathlib import Path

import pytest

from specrecipe.recipe import load_recipe
from specrecipe.report.loading import load_saved
from specrecipe.tune.contenders import contenders_of
from specrecipe.tune.heat_timings import Course, Timing
from specrecipe.tune.line_up import line_up
from specrecipe.tune.race import Race
from specrecipe.tune.sweep import Reading
from tests.support.recipes import plan_from, recipe_with
from tests.support.tuning import SwitchingArithmeticLauncher, true_speedup

OWN, OTHER = "example/drafter", "example/other"
OFF, SWITCHING = (None, 0), (OWN, "switching")
FEW = {"proposal_lengths": [1, 3, 5]}
ONE_LOAD = {"concurrency": [1]}
QWEN = {"target": {"model": "Qwen/Qwen3-8B"}, "speculation": {"drafter": "RedHatAI/Qwen3-8B-speculator.eagle3"}}


@pytest.fixture
def servers(monkeypatch, tmp_path):
    launcher = SwitchingArithmeticLauncher()
    monkeypatch.setattr("specrecipe.cli.tune.open_launcher", lambda *_: launcher)
    monkeypatch.chdir(tmp_path)
    return launcher


def saved_run():
    (run,) = load_saved([Path("tuning/recipe")]).values()
    return run


def test_one_launch_measures_every_length_and_an_ordinary_one_confirms_the_winner(tune, servers, cli, snapshot):
    ran = tune("--write", tune=FEW, smoke={"concurrency": [1, 32]})
    assert ran.stderr.replace(str(Path.cwd()), ".") + ran.stdout == snapshot
    assert servers.launched == [OFF, SWITCHING, (OWN, ((1, 5, 5), (6, 32, 0)))]
    assert [sorted(heat.lengths) for heat in servers.passes[0].heats] == [[0, 1, 3, 5]] * 2
    deployed = plan_from(Path("recipe.yaml").read_text())
    assert deployed.argv == servers.plans[-1].argv
    assert "--scheduler-cls" not in deployed.argv
    servers.launched.clear()
    assert (cli("tune", "recipe.yaml").stdout, servers.launched) == (ran.stdout, [])


def test_without_the_confirming_launch_no_floor_is_written_and_it_can_follow_later(tune, servers):
    ran = tune("--no-confirm", "--write", tune=FEW)
    written = load_recipe("recipe.yaml").recipe
    assert (servers.launched, written.speculation.proposal_length, written.smoke.limits()) == ([OFF, SWITCHING], 5, {})
    assert "measured by switching alone" in ran.stdout
    assert ("switching alone" in tune(tune=FEW).stdout, servers.launched) == (False, [(OWN, 5)])


def test_only_the_best_drafter_is_confirmed(tune, servers):
    servers.acceptance = {OWN: 0.5}
    tune(tune=FEW | {"candidates": [{"method": "eagle3", "drafter": OTHER}]})
    assert servers.launched == [OFF, SWITCHING, (OTHER, "switching"), (OTHER, 5)]


def test_a_failed_switch_falls_back_on_a_launch_for_each_length_and_is_not_tried_again(tune, servers):
    servers.faults = {"pass 1": "ignored"}
    ran = tune(tune=FEW)
    assert "switching between lengths failed. launch: The switch was ignored." in ran.stdout
    assert "Use eagle3 drafter, length 5." in ran.stdout
    assert (tune(tune=FEW).stdout, servers.launched) == (ran.stdout, [])


def test_a_winner_that_fails_its_own_launch_is_not_recommended(tune, servers):
    servers.faults = {5: "corrupt"}
    assert "Use eagle3 drafter, length 3." in tune(tune=FEW).stdout
    assert servers.launched[:3] == [OFF, SWITCHING, (OWN, 5)]


@pytest.mark.parametrize(("fault", "exit_code"), [("evicted", 3), ("crash", 1)])
def test_launches_that_confirm_nothing_do_not_turn_speculation_off(fault, exit_code, tune, servers):
    servers.faults = {OWN: fault}
    ran = tune("--write", tune=FEW)
    assert (ran.exit_code, "Turn speculation off" in ran.stdout) == (exit_code, False)
    assert load_recipe("recipe.yaml").recipe.speculation.enabled
    servers.faults = {}
    assert ("length 5" in tune("--retry-failed", tune=FEW).stdout, servers.launched) == (True, [(OWN, 5)])


def test_a_cold_first_launch_does_not_make_a_losing_drafter_win(tune, servers, monkeypatch):
    monkeypatch.setattr(servers, "_slowness_now", lambda: 1.2 if len(servers.launched) == 1 else 1)
    assert true_speedup(0.8, 1, 24) < 1
    ran = tune(tune={"proposal_lengths": [1, 2]}, smoke={"concurrency": [24]})
    assert ("Turn speculation off." in ran.stdout, servers.launched[-1]) == (True, OFF)


def test_an_old_floor_that_an_unconfirmed_winner_cannot_reach_asks_for_its_launch(tune):
    smoke = {"concurrency": [16], "expect": {"min_accepted_length": 3.5}}
    assert "without --no-confirm to set" in tune("--no-confirm", "--write", tune=FEW, smoke=smoke).stderr


def test_a_schedule_that_is_far_slower_when_launched_gives_way_to_a_fixed_length(tune, servers, monkeypatch):
    def slow_with_a_schedule(plan, baseline, on_event, measure=servers.measure):
        servers.slowness = 2 if plan.speculator.schedule else 1
        return measure(plan, baseline, on_event)

    monkeypatch.setattr(servers, "measure", slow_with_a_schedule)
    ran = tune(tune=FEW, smoke={"concurrency": [1, 32]})
    assert servers.launched[2] == (OWN, ((1, 5, 5), (6, 32, 0)))
    assert ("Use eagle3 drafter, length 3." in ran.stdout, "timings are discarded" in ran.stderr) == (True, True)


def test_an_interrupted_switching_launch_repeats_no_pass(tune, servers):
    close = {"proposal_lengths": [5, 6, 7]}
    tune("--out", "whole", tune=close)
    whole = list(servers.passes)
    servers.passes.clear()
    servers.faults = {"pass 2": "interrupt"}
    assert tune(tune=close).exit_code == 130
    servers.faults = {}
    assert (tune(tune=close).exit_code, servers.launched[0], servers.passes) == (0, SWITCHING, whole)
    (race,) = Path("tuning/recipe/switching").iterdir()
    assert json.loads(race.read_text())["race_format"] == 1


def test_more_lengths_are_raced_again_and_fewer_are_not(tune, servers):
    tune(tune=FEW)
    assert (tune(tune={"proposal_lengths": [1, 3]}).exit_code, servers.launched) == (0, [(OWN, 3)])
    assert (tune(tune={"proposal_lengths": [1, 2, 5]}).exit_code, servers.launched) == (0, [SWITCHING])


def test_a_search_without_the_switch_goes_on_as_it_began(tune, servers):
    tune("--no-switch", tune=FEW)
    assert SWITCHING not in servers.launched
    assert (tune(tune=FEW).exit_code, servers.launched) == (0, [])


@pytest.mark.parametrize(
    ("sections", "reason"),
    [
        ({"vllm": {"version": "0.34.0"}}, "checked only on"),
        ({"vllm": {"version": "0.36.0"}}, "checked only on"),
        ({"vllm": {"image": "example.com/ours:1"}}, "checked only on"),
        ({"speculation": {"method": "dflash"}}, "this kind of drafter"),
        ({"speculation": {"method": "ngram", "drafter": None}}, "the ngram method is not known"),
        ({"speculation": {"method": "suffix", "drafter": None}}, "the suffix method is not known"),
        ({"speculation": {"method": "mtp", "drafter": None}}, "this kind of drafter"),
        ({"hardware": {"data_parallel": 2}}, "data-parallel"),
        ({"vllm": {"args": {"scheduler_cls": "our.Scheduler"}}}, "--scheduler-cls"),
        ({"vllm": {"args": {"disable-log-stats": True}}}, "counters"),
    ],
    ids=str,
)
def test_the_switch_is_used_only_where_it_is_known_to_work(sections, reason):
    contender = contenders_of(plan_from(recipe_with(tune={"proposal_lengths": 2}, smoke=ONE_LOAD, **sections)))[0]
    assert reason in contender.why_not_switched


def raced(speed_of):
    race, clock = Race(tuple(range(1, 9)), (Course(1, 1, 64),)), 0
    while heats := race.next_heats():
        for heat in heats:
            readings = []
            for length in heat.lengths:
                clock += heat.requests
                curve = tuple(0.8**position for position in range(1, length + 1))
                readings.append(Reading(speed_of(length, clock), 0.03, curve))
            race.timings.append(Timing(heat, tuple(readings)))
    return race, clock


def test_requests_go_to_the_contenders_and_a_drift_within_the_launch_cancels():
    race, requests = raced(lambda length, clock: true_speedup(0.8, length, 1) * 1.0005**clock)
    assert race.survey(1).best in [(5,), (6,)]
    assert requests <= 7.5 * 64
    assert {length for timing in race.timings[1:] for length in timing.heat.lengths}.isdisjoint({1, 2})


def test_a_gain_that_only_drift_makes_is_not_recommended(tune, servers):
    servers.drift = 0.1
    ran = tune(tune={"proposal_lengths": [1, 2]}, smoke={"concurrency": [24]})
    confirmed = saved_run().trials[-1].result.levels[0]
    assert (true_speedup(0.8, confirmed.proposal_length, 24) < 1, confirmed.speedup.low > 1.1) == (True, True)
    assert ("Turn speculation off." in ran.stdout, servers.launched[-1]) == (True, OFF)
    assert "ran at 133.1% of the first one's speed" in ran.stdout


@pytest.mark.parametrize(("drift", "verdict"), [(0, "Use eagle3"), (0.04, "drift between the launches could explain")])
def test_a_small_gain_needs_a_second_baseline_that_it_also_beats(tune, servers, drift, verdict):
    servers.drift = drift
    sections = {"tune": {"proposal_lengths": 1}, "smoke": {"concurrency": [21]}}
    assert 1.02 < true_speedup(0.8, 1, 21) < 1.03
    assert (verdict in tune(**sections).stdout, servers.launched) == (True, [OFF, (OWN, 1), OFF])
    assert (verdict in tune(**sections).stdout, servers.launched) == (True, [])


def test_adaptive_verification_gets_one_launch_where_the_backend_is_known_to_allow_it(tune, servers):
    ran = tune(tune={"proposal_lengths": [3, 5]}, **QWEN)
    assert [plan.speculator.length for plan in servers.plans if plan.speculator.verifies_adaptively] == [5]
    assert "with adaptive verification, length 5" in ran.stdout


@pytest.mark.parametrize(
    "sections",
    [
        {},
        QWEN | {"vllm": {"version": "0.29.0"}},
        QWEN | {"vllm": {"args": {"enforce-eager": True}}},
        QWEN | {"vllm": {"args": {"attention-backend": "ROCM_AITER_FA"}, "env": {"VLLM_ROCM_USE_AITER": 1}}},
        QWEN | {"tune": {"proposal_lengths": 2, "allow_schedule": False}},
    ],
    ids=["unknown model", "old release", "eager", "backend", "one length"],
)
def test_elsewhere_it_is_no_candidate(sections):
    (only,) = contenders_of(plan_from(recipe_with(**{"tune": {"proposal_lengths": 2}, "smoke": ONE_LOAD} | sections)))
    assert only.lengths == (2,)


HEAVY = {"smoke": {"concurrency": [1, 128]}, "tune": {"proposal_lengths": [3, 5]}}
MOST = "max_decode_cudagraph_capture_requests"


def test_a_graph_limit_is_lifted_in_every_launch_and_in_the_recipe(tune, servers, cli):
    ran = tune("--write", vllm={"args": {"compilation_config": {"cudagraph_num_of_warmups": 2}}}, **HEAVY)
    config = {"cudagraph_num_of_warmups": 2, MOST: 128}
    assert [plan.args.mapping("compilation-config") for plan in servers.plans] == [config] * 3
    assert load_recipe("recipe.yaml").recipe.vllm.args == {"compilation-config": config}
    assert f'compilation-config: {{"{MOST}": 128}}' in ran.stdout
    servers.launched.clear()
    assert (cli("tune", "recipe.yaml").exit_code, servers.launched) == (0, [])


def test_the_lifted_limit_goes_to_a_site_file_with_the_winner(tune):
    tune("--write-to", "site.yaml", **HEAVY)
    assert load_recipe("recipe.yaml").recipe.vllm.args == {}
    assert load_recipe("recipe.yaml", "site.yaml").recipe.vllm.args == {"compilation-config": {MOST: 128}}


def test_saved_trials_are_not_discarded_to_lift_a_limit(tune, servers):
    tune(**HEAVY | {"tune": {"proposal_lengths": 3}})
    assert "run with --fresh" in tune(**HEAVY).stderr
    assert OFF not in servers.launched


@pytest.mark.parametrize(
    ("args", "flags"),
    [
        ({"max-num-seqs": 64}, {}),
        ({"enforce-eager": True}, {}),
        ({"cudagraph-capture-sizes": [8, 16]}, {}),
        ({"max-cudagraph-capture-size": 256}, {"max-cudagraph-capture-size": 768}),
        ({"compilation-config.mode": 3, "max-num-seqs": 200}, {f"compilation-config.{MOST}": 200}),
        ({"compilation-config": '{"mode": 3}'}, {"compilation-config": {"mode": 3, MOST: 128}}),
    ],
    ids=str,
)
def test_the_lifted_limit_is_written_as_the_recipe_writes_its_own(args, flags):
    sections = HEAVY | {"tune": {"proposal_lengths": 5, "allow_schedule": False}, "vllm": {"args": args}}
    assert line_up(plan_from(recipe_with(**sections)), None).flags == flags

"""The search's quality, which unlike its speed does not depend on the machine."""

import json
import subprocess
import sys

from benchmarks import tune_replay, tune_simulated
from tests.support.paths import ROOT

OWN_SWEEPS = """\
target,method,drafter,dataset,num_speculative_tokens,output_tok_s,baseline_tok_s,per_position
t,m,d,pays,1,150,100,0.8
t,m,d,pays,2,180,100,0.8;0.6
t,m,d,pays,3,170,100,0.8;0.6;0.2
t,m,d,loses,2,70,100,0.3;0.1
"""


def replay(path):
    command = [sys.executable, ROOT / "benchmarks" / "tune_replay.py", path]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def test_the_replay_meets_its_targets_on_the_published_study(shared_data):
    figures = replay(shared_data / "amd-study" / "measurements.csv")
    assert figures["sweeps"] == 63
    assert figures["mean_regret"] <= 0.003
    assert figures["worst_regret"] <= 0.035
    assert figures["mean_launches"] <= 3.0
    assert (round(figures["walk_down_mean_regret"], 4), round(figures["walk_down_mean_launches"], 1)) == (0.0007, 3.1)


def test_the_replay_reads_only_the_points_asked_for(tmp_path):
    (tmp_path / "sweeps.csv").write_text(OWN_SWEEPS)
    pays, loses = tune_replay.read_sweeps(tmp_path / "sweeps.csv").values()
    assert (tune_replay.replay(pays)[1], tune_replay.replay(loses)[1]) == (2, 0)
    points = {0: pays[0]} | dict.fromkeys(range(1, 17), loses[2])
    sweep, _ = tune_replay.replay(points)
    asked = {0, *(lengths[0] for lengths in sweep.trials)}
    assert len(asked) < len(points)
    assert tune_replay.replay({k: point if k in asked else None for k, point in points.items()})[0] == sweep


def test_simulated_linear_servers_are_tuned_in_one_launch_and_the_intervals_survive_drift():
    """A sample of the benchmark's runs, so each floor stands about two standard errors under its target."""
    figures = tune_simulated.summarise(tune_simulated.servers_of("linear_with_drift", 30))
    one_launch = figures["one_launch"]
    assert (one_launch["speculative_launches"], figures["confirmed"]["speculative_launches"]) == (1, 2)
    assert one_launch["runs_within_2_percent"] >= 0.87
    assert figures["confirmed"]["requests"] <= 2
    assert min(figures[method]["interval_coverage"] for method in ("one_launch", "confirmed", "search")) >= 0.8


def test_one_launch_finds_the_bends_that_the_search_misses():
    figures = tune_simulated.summarise(tune_simulated.servers_of("flat_then_linear_unrelated_knees", 20))
    assert figures["one_launch"]["runs_within_2_percent"] >= 0.75 > figures["search"]["runs_within_2_percent"]


def test_simulated_linear_servers_are_searched_to_within_2_percent_in_five_launches():
    servers = tune_simulated.servers_of("linear", 40)
    runs = [tune_simulated.concluded(server, tune_simulated.searched(server)) for server in servers]
    assert sum(run["runs_within_2_percent"] for run in runs) >= 35
    assert max(run["speculative_launches"] for run in runs) <= 5

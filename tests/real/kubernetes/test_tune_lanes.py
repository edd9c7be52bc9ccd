"""`tune --launch kubernetes` on the real control plane, with a scripted vLLM on stand-in nodes."""

import json

from specrecipe.report.loading import load_saved
from specrecipe.verify.kubernetes import launcher
from specrecipe.verify.kubernetes.watcher import Patience
from tests.support.cluster import everything_in, launcher_kubeconfig
from tests.support.recipes import recipe_with


def drafts_served_by(node):
    def drafts(argv):
        if "--speculative-config" not in argv:
            return "off"
        config = json.loads(argv[argv.index("--speculative-config") + 1])
        return f"{config['model']} {config['num_speculative_tokens']}"

    return [drafts(server.argv) for server in node.started("vllm")]


def test_drafters_run_side_by_side_and_resume_on_their_baselines_nodes(
    cli, control_plane, namespace, start_node, write_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(launcher, "PATIENCE", Patience(poll=0.2))
    nodes = [start_node(name, gpus=1, step_seconds=0.005) for name in ("one", "two", "three")]
    cluster = ["--launch", "kubernetes", "--kubeconfig", launcher_kubeconfig(control_plane, namespace)]
    before = everything_in(control_plane, namespace)

    def tune(lengths, gpus):
        smoke = {"requests": 4, "max_tokens": 32, "concurrency": [2], "skip": ["long-prompt", "known-answers"]}
        search = {"proposal_lengths": lengths, "candidates": [{"method": "eagle3", "drafter": "example/other"}]}
        recipe = write_recipe(recipe_with(smoke=smoke, tune=search))
        ran = cli("tune", recipe, *cluster, "--grid", "--max-gpus", gpus, "--out", tmp_path / "run")
        assert ran.exit_code == 0, ran.stderr
        assert everything_in(control_plane, namespace) == before
        return ran.stderr

    said = tune([2], gpus=2)
    assert "Expect at most 4 launches, 2 at a time" in said
    assert said.index("Launch 2 of") < said.index("tokens/s at concurrency")

    assert "4 saved trials" in tune([2, 3], gpus=1)
    assert sorted(map(drafts_served_by, nodes)) == [
        [],
        ["off", "example/drafter 2", "example/drafter 3"],
        ["off", "example/other 2", "example/other 3"],
    ]
    (run,) = load_saved([tmp_path / "run"]).values()
    assert [(trial.baseline, trial.failure) for trial in run.trials] == [(0, None), (0, None), (1, None), (1, None)]


def test_one_pod_measures_every_length_and_another_confirms_the_winner(
    cli, control_plane, namespace, start_node, write_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(launcher, "PATIENCE", Patience(poll=0.2))
    node = start_node(gpus=1, step_seconds=0.01, acceptance=0.9)
    smoke = {"requests": 4, "max_tokens": 32, "concurrency": [2], "skip": ["long-prompt", "known-answers"]}
    recipe = write_recipe(recipe_with(smoke=smoke, tune={"proposal_lengths": [1, 5]}))
    cluster = ["--launch", "kubernetes", "--kubeconfig", launcher_kubeconfig(control_plane, namespace)]
    before = everything_in(control_plane, namespace)

    ran = cli("tune", recipe, *cluster, "--out", tmp_path / "run")

    assert (ran.exit_code, "length 1 (switched)" in ran.stdout) == (0, True), ran.output
    assert "Use eagle3 drafter, length 5." in ran.stdout
    assert ["--scheduler-cls" in server.argv for server in node.started("vllm")][:3] == [False, True, False]
    assert everything_in(control_plane, namespace) == before

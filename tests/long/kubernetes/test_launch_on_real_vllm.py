"""`smoke --launch kubernetes` from end to end: real control plane, real vLLM, real weights, the shipped RBAC."""

from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from specrecipe.base.result import read_result
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.tune.contenders import contenders_of
from specrecipe.verify.kubernetes import KubernetesLauncher
from specrecipe.verify.switching.heats import Heat, Pass
from tests.lab.node import Node, node_object
from tests.support.cluster import (
    create_claim,
    create_secret,
    everything_in,
    fresh_namespace,
    image_of,
    launcher_kubeconfig,
)
from tests.support.real_servers import CPU_RECIPE

SITE = {
    "kubernetes": {
        "secrets": {"api_key": "api-key"},
        "volumes": {"hub": {"claim": "hub", "path": "/cache/huggingface/hub", "read_only": False}},
        "security": {"profile": "restricted"},
        "network_policy": {"allow": []},
    },
    "vllm": {"env": {"HF_HUB_CACHE": "/cache/huggingface/hub"}},
}


def test_the_cpu_recipe_reaches_a_verdict_and_leaves_nothing(cli, lab, control_plane, write_recipe, tmp_path):
    node = Node(control_plane, tmp_path, node_object("cpu"), image_of(lab.bin / "vllm", lab.python))
    node.claims["hub"] = Path(HF_HUB_CACHE)
    with fresh_namespace(control_plane, "restricted") as namespace, node:
        create_secret(control_plane, namespace, "api-key", token="only-the-pods-know")
        create_claim(control_plane, namespace, "hub")
        cluster = ["--launch", "kubernetes", "--kubeconfig", launcher_kubeconfig(control_plane, namespace)]

        run = cli(
            "smoke", CPU_RECIPE, *cluster, "--site", write_recipe(SITE, "site"), "--out", tmp_path / "result.json"
        )

        print(run.stderr, run.stdout)
        assert run.exit_code == 0
        assert everything_in(control_plane, namespace) == []
    assert ["--speculative-config" in server.argv for server in node.started("vllm")] == [False, True]
    (level,) = read_result(tmp_path / "result.json").levels
    assert level.accepted_length.value > 1.3
    assert level.speedup is not None
    assert "only-the-pods-know" not in run.output + (tmp_path / "result.json").read_text()


def test_one_pod_switches_its_length_for_several_passes_and_leaves_nothing(lab, control_plane, write_recipe, tmp_path):
    node = Node(control_plane, tmp_path, node_object("cpu"), image_of(lab.bin / "vllm", lab.python))
    node.claims["hub"] = Path(HF_HUB_CACHE)
    plan = contenders_of(build_plan(load_recipe(CPU_RECIPE, write_recipe(SITE, "site"))))[0].switching_plan()
    with fresh_namespace(control_plane, "restricted") as namespace, node:
        create_secret(control_plane, namespace, "api-key", token="only-the-pods-know")
        create_claim(control_plane, namespace, "hub")
        launcher = KubernetesLauncher(launcher_kubeconfig(control_plane, namespace))
        with launcher, launcher.switching(plan, print) as time_pass:
            results = [time_pass(Pass(heats=[Heat(concurrency=2, lengths=(k,), requests=2)])) for k in (2, 3)]
        assert everything_in(control_plane, namespace) == []
    assert [result.verdict for result in results] == ["pass", "pass"], results
    drafts = [result.levels[0].samples[0].drafts for result in results]
    assert ([each.proposed / each.steps for each in drafts], len(node.started("vllm"))) == ([2, 3], 1)

"""The arguments of each pod of a server, before vLLM's own parser and configuration."""

import pytest

from specrecipe.render.kubernetes import manifests
from tests.lab.pod_process import resolve
from tests.lab.vllm import Case
from tests.support.cluster import GEMMA, TWO_NODES, plan_of

LAYOUTS = {
    "pipeline": {},
    "data": {"pipeline_parallel": 1, "data_parallel": 2},
    "both": {"data_parallel": 2, "nodes": 4},
    "tensor": {"pipeline_parallel": 1, "tensor_parallel": 16},
}


def rank_cases(plan):
    (group,) = manifests(plan)["leader-worker-set.yaml"]
    templates = group["spec"]["leaderWorkerTemplate"]
    for rank in range(templates["size"]):
        container, *_gate = templates["workerTemplate" if rank else "leaderTemplate"]["spec"]["containers"]
        injected = [
            {"name": "LWS_LEADER_ADDRESS", "value": "127.0.0.1"},
            {"name": "LWS_WORKER_INDEX", "value": str(rank)},
        ]
        argv, _ = resolve(container | {"env": injected + container["env"]})
        yield rank, Case(argv[2:], plan.env)


def test_the_shipped_pods_pass_the_parser(lab):
    (deployment,) = manifests(plan_of(GEMMA))["deployment.yaml"]
    argv, _ = resolve(deployment["spec"]["template"]["spec"]["containers"][0])
    verdicts = lab.judge(
        dict(rank_cases(plan_of(TWO_NODES))) | {"one node": argv[2:], "misspelt": [*argv[2:], "--hots"]}
    )
    assert [name for name, verdict in verdicts.items() if verdict.stage == "parser"] == ["misspelt"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_rank_of_a_layout_is_a_valid_configuration(lab, shared_data, layout):
    target = {"model": str(shared_data / "checkpoints" / "deepseek-ai" / "DeepSeek-R1")}
    without_tokenizer = {"args": {"reasoning-parser": None}}
    plan = plan_of(TWO_NODES, target=target, hardware=LAYOUTS[layout], vllm=without_tokenizer)
    verdicts = lab.judge(dict(rank_cases(plan)))
    assert [(each.error, each.method) for each in verdicts.values()] == [(None, "mtp")] * plan.recipe.hardware.nodes

"""The rendered Job, run by the real Job controller against several replicas on stand-in nodes."""

import pytest

from specrecipe.base.result import results_in_log
from tests.lab.control_plane import wait_for


@pytest.fixture
def deploy(cli, control_plane, namespace, small_recipe, tmp_path):
    """Applies the recipe with two replicas, and returns the name of its Job."""

    def run(**changes):
        assert cli("render", small_recipe(kubernetes={"replicas": 2}, **changes), "--out", tmp_path).exit_code == 0
        applied = control_plane.kubectl("-n", namespace, "apply", "-f", tmp_path / "small", "-o", "name").stdout
        return next(name for name in applied.split() if name.startswith("job")).partition("/")[2]

    return run


@pytest.fixture
def job(control_plane, namespace):
    class Job:
        def __init__(self, name):
            self.name = name

        def outcome(self):
            status = control_plane.request("GET", f"/apis/batch/v1/namespaces/{namespace}/jobs/{self.name}")["status"]
            return next((c["type"] for c in status.get("conditions", []) if c["type"] in ("Complete", "Failed")), None)

        def log(self):
            return control_plane.kubectl("-n", namespace, "logs", f"job/{self.name}", check=False).stdout

    return Job


def test_one_bad_replica_fails_the_job(start_node, deploy, job):
    start_node("good", gpus=1)
    start_node("bad", gpus=1, acceptance=0.05)
    test = job(deploy())
    assert wait_for(test.outcome, "the Job") == "Failed"
    assert sorted(result.verdict for result in results_in_log(test.log())) == ["fail", "pass"]


def test_after_a_change_the_job_waits_for_the_new_pods_and_judges_those(start_node, deploy, job):
    node = start_node(gpus=2, when={"4": {"acceptance": 0.05}})
    first = job(deploy())
    assert wait_for(first.outcome, "the first Job") == "Complete"
    assert [result.verdict for result in results_in_log(first.log())] == ["pass", "pass"]

    node.held_back = lambda pod: pod["metadata"]["labels"]["app.kubernetes.io/component"] == "server"
    second = job(deploy(speculation={"method": "ngram", "proposal_length": 4}))
    wait_for(lambda: "Waiting for 2 ready" in second.log(), "the second Job to look for servers")
    assert any(server.ready for server in node.started("vllm")), "an old pod still serves"
    node.held_back = lambda pod: False

    assert wait_for(second.outcome, "the second Job") == "Failed"
    results = results_in_log(second.log())
    assert [(result.verdict, result.server.proposal_length) for result in results] == [("fail", 4)] * 2

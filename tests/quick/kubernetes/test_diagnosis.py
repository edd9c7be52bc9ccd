"""What a launch makes of nodes, pods and outages that a stand-in node cannot produce."""

import pytest

from specrecipe.base.errors import NoVerdictError
from specrecipe.verify.kubernetes.cluster import UnreachableError
from specrecipe.verify.kubernetes.nodes import node_problems
from specrecipe.verify.kubernetes.pod_state import PodState
from specrecipe.verify.kubernetes.scratch import Scratch
from specrecipe.verify.kubernetes.watcher import Patience, Watcher
from tests.lab.node import node_object
from tests.support.cluster import MI300X, MI355X, TWO_NODES, plan_of

UNLABELLED = node_object("a", MI300X) | {"metadata": {"name": "a"}}


@pytest.mark.parametrize(
    ("nodes", "found", "remedy"),
    [
        ([], "none", "Add nodes"),
        ([node_object("a")], "1 with no amd.com/gpu", "device plugin"),
        ([node_object("a", MI300X, resource="amd.com/spx_nps1")], "1 with no amd.com/gpu", "gpu_resource"),
        ([node_object("a"), node_object("b", MI355X)], "1 with another GPU model", "hardware.gpu"),
        ([UNLABELLED], "no amd.com/gpu.device-id label", "match_device_id"),
        ([node_object("a", MI300X, 64, {"amd.com/gpu.cu-count": "38"})], "partitioned", "SPX"),
        ([node_object("a", MI300X, 1), node_object("b", MI300X, 1)], "2 with only 1", "parallel"),
        ([node_object("a", MI300X) | {"spec": {"unschedulable": True}}], "cordon", "Uncordon"),
    ],
)
def test_why_no_node_fits(nodes, found, remedy):
    ((message, advice),) = node_problems(nodes, plan_of(), [])
    assert "a node with 2 MI300X" in message
    assert found in message
    assert remedy in advice


def test_a_group_needs_a_node_for_each_rank_and_a_resumed_run_its_old_node():
    plan, nodes = plan_of(TWO_NODES), [node_object(name, MI300X) for name in "ab"]
    assert list(node_problems(nodes, plan, ["a"])) == []
    assert "2 nodes with 8 MI300X. The cluster's nodes: 1 fit" in next(node_problems(nodes[:1], plan, []))[0]
    assert "node c" in next(node_problems(nodes, plan, ["c"]))[0]


def pod(status=None, **container):
    statuses = [{"name": "sidecar", "state": {"running": {}}}, {"name": "vllm", **container}]
    sidecar = {"name": "sidecar", "image": "proxy:1", "resources": {"limits": {"memory": "1Gi"}}}
    spec = {"nodeName": "a", "containers": [sidecar, {"name": "vllm", "image": "vllm:1"}]}
    return {"metadata": {"name": "p"}, "spec": spec, "status": {"containerStatuses": statuses, **(status or {})}}


def test_a_crash_loop_is_put_down_to_the_last_exit():
    looping = pod(state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState={"terminated": {"reason": "OOMKilled"}})
    assert PodState(looping).death()[0] == "Pod p was OOMKilled when its node ran out of memory."


@pytest.mark.parametrize(
    "status",
    [
        {"phase": "Failed", "reason": "Evicted", "message": "low on ephemeral-storage"},
        {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices"},
        {"phase": "Running", "conditions": [{"type": "DisruptionTarget", "status": "True", "message": "preempted"}]},
    ],
)
def test_an_end_that_the_cluster_caused_is_no_verdict_on_the_recipe(status):
    cause = status.get("message", "preempted")
    assert cause in PodState(pod(status)).interference().message


def test_a_failed_pull_names_our_image_and_not_a_sidecars():
    assert "the image vllm:1." in PodState(pod(state={"waiting": {"reason": "ErrImagePull"}})).obstacle().message


def test_a_pod_that_waits_for_a_preemption_is_not_stuck():
    unschedulable = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "full"}]}
    assert PodState(pod(unschedulable)).obstacle()
    assert not PodState(pod(unschedulable | {"nominatedNodeName": "a"})).obstacle()


class FlakyCluster:
    namespace = "ml"

    def __init__(self, *answers):
        self.answers = list(answers)

    def create(self, body):
        pass

    def read(self, kind, name):
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return answer


def test_a_short_outage_is_waited_out_and_a_long_one_is_not():
    outage, running = UnreachableError("down"), pod(state={"running": {}})
    watcher = Watcher(Scratch(FlakyCluster(outage, outage, running), "a"), Patience(poll=0))
    assert next(watcher.poll(["p"], 60)) == [PodState(running)]
    with pytest.raises(UnreachableError):
        next(Watcher(Scratch(FlakyCluster(outage), "a"), Patience(outage=0)).poll(["p"], 60))


def test_removal_outlasts_a_short_outage_and_gives_the_command_after_a_long_one(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    outage = UnreachableError("down")
    scratch = Scratch(FlakyCluster(outage, outage, None, *[outage] * 9), "a")
    scratch.create({"kind": "Pod", "metadata": {"name": scratch.name}})
    scratch.remove()
    with pytest.raises(NoVerdictError) as raised:
        scratch.remove()
    assert raised.value.remedy.endswith(f"kubectl delete -n ml pod -l specrecipe/trial={scratch.name}")

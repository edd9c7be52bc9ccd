"""Rollouts behind the gate: the real Deployment and EndpointSlice controllers, and a node that runs both containers."""

import pytest

from specrecipe.base.result import results_in_log
from tests.lab.control_plane import wait_for
from tests.lab.endpoints import EndpointHistory
from tests.support.cluster import follow_the_step, gate_verdict

GOOD, GARBLES, REPAIRED = 3, 4, 2  # proposal lengths, by which the node's vLLM knows how to behave


class Fleet:
    def __init__(self, plane, namespace, node, endpoints, render):
        self.plane, self.namespace, self.node, self.endpoints, self.render = plane, namespace, node, endpoints, render

    def kubectl(self, *words):
        return self.plane.kubectl("-n", self.namespace, *words).stdout

    def apply(self, length, mode="-f", **kubernetes):
        return self.kubectl("apply", mode, self.render(length, kubernetes)[0], "-o", "name").split()

    def pods(self, length):
        """Those that run, or have run, with this proposal length."""
        wanted = f'"num_speculative_tokens":{length}'
        return [pod for pod in self.node.pods if wanted in str(pod.manifest["spec"]["containers"][0]["args"])]

    def serves(self, count, length):
        def serving():
            now = self.endpoints.now
            return len(now) == count and now <= {pod.name for pod in self.pods(length)}

        wait_for(serving, f"{count} pods of length {length} in the Service")

    def holds(self, count):
        def held():
            live = [pod for pod in self.pods(GARBLES) if not pod.has_ended and not pod.is_terminating]
            failed = [pod for pod in live if gate_verdict(pod).state == "fail" and pod.containers["vllm"].ready]
            return len(failed) == len(live) == count and failed

        return wait_for(held, f"{count} held pods")

    def fewest_since(self, moment):
        return min(map(len, self.endpoints.history[moment:]))

    @property
    def moment(self):
        return len(self.endpoints.history) - 1

    @property
    def bad_pods_that_served(self):
        return self.endpoints.ever & {pod.name for pod in self.pods(GARBLES)}


@pytest.fixture
def fleet(cli, control_plane, namespace, start_node, small_recipe, cleanup, tmp_path):
    def render(length, kubernetes):
        site = {"gate": True, "smoke_job": False, "replicas": 2} | kubernetes
        recipe = small_recipe(speculation={"method": "ngram", "proposal_length": length}, kubernetes=site)
        result = cli("render", recipe, "--out", tmp_path)
        assert result.exit_code == 0
        return tmp_path / "small", result.stderr

    node = start_node(when={str(GARBLES): {"output": "garbled"}})
    endpoints = cleanup.enter_context(EndpointHistory(control_plane, namespace, "small"))
    return Fleet(control_plane, namespace, node, endpoints, render)


@pytest.mark.parametrize(("rollout", "left"), [("replace", 1), ("surge", 2)])
def test_a_bad_revision_never_serves_and_a_good_one_recovers(fleet, rollout, left):
    fleet.apply(GOOD, rollout=rollout)
    fleet.serves(2, GOOD)
    start = fleet.moment

    fleet.apply(GARBLES, rollout=rollout)
    (held,) = fleet.holds(1)
    fleet.serves(left, GOOD)
    wait_for(lambda: "GATE: held" in fleet.kubectl("logs", held.name, "-c", "gate"), "the reason in the log")
    assert "garbled" in gate_verdict(held).cause

    fleet.kubectl("scale", "deployment/small", "--replicas=4")
    wait_for(lambda: len(fleet.endpoints.now) > left, "a scale-up to add a good pod")
    fleet.holds(2)

    fleet.apply(REPAIRED, rollout=rollout)
    fleet.serves(2, REPAIRED)
    assert (fleet.bad_pods_that_served, fleet.fewest_since(start)) == (set(), left)


def test_while_a_rollout_is_held_vllm_may_restart_and_an_old_pod_be_made_again_with_newer_code(fleet):
    fleet.apply(GOOD, "-k", rollout="surge")
    fleet.serves(2, GOOD)
    start, (crashing, deleted) = fleet.moment, fleet.pods(GOOD)
    fleet.apply(GARBLES, "-k", rollout="surge")
    (held,) = fleet.holds(1)

    for pod in (crashing, held):
        for container in pod.containers.values():
            container.crash()
    wait_for(lambda: crashing.name not in fleet.endpoints.now, "the crashed pod to leave the Service")
    fleet.serves(2, GOOD)
    fleet.holds(1)
    for pod in (crashing, held):
        assert [each.restarts for each in pod.containers.values()] == [1, 1]
        assert "Plain requests" not in pod.containers["gate"].log.read_text()

    code = f"/api/v1/namespaces/{fleet.namespace}/configmaps/small-probe-code"
    newer = fleet.plane.request("GET", code)["data"]["gate_attempt.py"].replace("Plain requests", "Newer requests")
    fleet.plane.request("PATCH", code, {"data": {"gate_attempt.py": newer}})
    fleet.kubectl("delete", "pod", deleted.name)
    wait_for(lambda: len(fleet.endpoints.now - {deleted.name}) == 2, "the old revision's new pod to serve")
    assert "Newer requests" in fleet.pods(GOOD)[-1].containers["gate"].log.read_text()
    assert (len(fleet.pods(GOOD)), fleet.bad_pods_that_served, fleet.fewest_since(start)) == (3, set(), 1)


def test_the_job_ends_with_the_gates_reason_and_an_annotation_opens_one_pod(fleet):
    job = next(name for name in fleet.apply(GARBLES, smoke_job=True) if name.startswith("job"))
    fleet.kubectl("wait", "--for=condition=Failed", "--timeout=120s", job)
    (result,) = results_in_log(fleet.kubectl("logs", job))
    assert (result.verdict, result.fault) == ("fail", "gate")
    assert "garbled" in result.problems[0].message

    opened, _ = fleet.holds(2)
    assert result.problems[0].remedy.split()[-2] in {pod.name for pod in fleet.pods(GARBLES)}
    log = opened.containers["gate"].log
    fleet.kubectl(*wait_for(lambda: log.read_text().partition("as it is: kubectl ")[2], "the remedy").split())
    wait_for(lambda: fleet.endpoints.now, "the opened pod to serve")
    assert fleet.bad_pods_that_served == {opened.name}
    assert [each.restarts for each in opened.containers.values()] == [0, 0]


def test_an_autoscaler_takes_over_without_losing_replicas_and_the_job_tests_the_pods_that_it_finds(fleet):
    fleet.apply(GOOD, rollout="surge")
    fleet.serves(2, GOOD)
    start, scaled = fleet.moment, {"rollout": "surge", "autoscale": "external", "replicas": None, "smoke_job": True}
    follow_the_step(fleet.plane, fleet.namespace, fleet.render(GOOD, scaled)[1])
    job = next(name for name in fleet.apply(GOOD, **scaled) if name.startswith("job"))
    fleet.kubectl("wait", "--for=condition=Complete", "--timeout=120s", job)
    assert [result.verdict for result in results_in_log(fleet.kubectl("logs", job))] == ["pass", "pass"]

    fleet.kubectl("scale", "deployment/small", "--replicas=3")
    fleet.apply(GOOD, **scaled)
    fleet.serves(3, GOOD)
    assert (len(fleet.pods(GOOD)), fleet.fewest_since(start)) == (3, 2)

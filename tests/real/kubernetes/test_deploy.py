"""The rendered folder, applied with kubectl and scheduled by the real scheduler."""

import json
import re
import shutil

import pytest

from specrecipe.render.kubernetes import smoke_selector
from tests.lab.control_plane import wait_for
from tests.lab.node import node_object
from tests.support.cluster import GEMMA, MI300X, MI355X, TWO_NODES, plan_of
from tests.support.paths import ROOT
from tests.support.releases import AS_RELEASED, RELEASED

GPU_TAINT = {"key": "amd.com/gpu", "value": "present", "effect": "NoSchedule"}


@pytest.fixture
def apply(control_plane, namespace):
    def run(mode, folder):
        done = control_plane.kubectl(
            "-n", namespace, "apply", "--validate=strict", "--warnings-as-errors", mode, folder
        )
        return dict(line.split() for line in done.stdout.splitlines())

    return run


@pytest.fixture
def render(cli, write_recipe, tmp_path):
    def run(name="gemma4-mtp", **changes):
        path = write_recipe({"recipe": 1, "name": name, "extends": str(GEMMA), **changes})
        result = cli("render", path, "--out", tmp_path / "k8s")
        assert result.exit_code == 0, result.stderr
        return tmp_path / "k8s" / name

    return run


@pytest.fixture
def servers(control_plane, namespace):
    def find(name="gemma4-mtp"):
        wanted = {"app.kubernetes.io/instance": name, "app.kubernetes.io/component": "server"}
        return [
            pod for pod in control_plane.items("pods", namespace) if wanted.items() <= pod["metadata"]["labels"].items()
        ]

    return find


def verdicts(pods):
    """Each pod's node, or why it has none; nothing until the scheduler has judged them all."""
    conditions = [pod["status"].get("conditions") for pod in pods]
    if all(conditions):
        return [pod["spec"].get("nodeName") or each[0]["message"] for pod, each in zip(pods, conditions, strict=True)]
    return []


def outcomes(applied, kind):
    return [outcome for name, outcome in applied.items() if name.startswith(kind)]


@pytest.mark.parametrize("mode", ["-f", "-k"])
def test_the_folder_applies_twice_and_with_speculation_off_and_on_again(control_plane, namespace, apply, render, mode):
    def deployed_arguments():
        deployment = control_plane.request("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/gemma4-mtp")
        return deployment["spec"]["template"]["spec"]["containers"][0]["args"]

    first = apply(mode, render())
    assert list(first.values()) == ["created"] * 8
    assert apply(mode, render()) == dict.fromkeys(first, "unchanged")

    off = apply(mode, render(speculation={"method": "none"}))
    assert (off["deployment.apps/gemma4-mtp"], off["service/gemma4-mtp"]) == ("configured", "unchanged")
    assert outcomes(off, "job") == ["created"]
    assert "--speculative-config" not in deployed_arguments()

    assert apply(mode, render()).keys() == first.keys()
    assert "--speculative-config" in deployed_arguments()


@pytest.mark.parametrize("mode", ["-f", "-k"])
def test_the_folder_applies_over_the_released_one_and_its_restart_can_be_put_off(
    apply, cli, write_recipe, tmp_path, mode
):
    folder = shutil.copytree(RELEASED / "k8s" / "gemma4-mtp", tmp_path / "k8s" / "gemma4-mtp")
    apply(mode, folder)
    assert cli("render", GEMMA, "--site", write_recipe(AS_RELEASED, "old"), "--out", folder.parent).exit_code == 0
    applied = apply(mode, folder)
    assert (applied["deployment.apps/gemma4-mtp"], applied["service/gemma4-mtp"]) == ("unchanged", "unchanged")
    assert outcomes(applied, "job") == ["created"]
    assert cli("render", GEMMA, "--out", folder.parent).exit_code == 0
    assert apply(mode, folder)["deployment.apps/gemma4-mtp"] == "configured"


def test_a_new_speed_floor_runs_a_new_job_and_leaves_the_servers_alone(apply, render):
    apply("-f", render())
    applied = apply("-f", render(smoke={"expect": {"min_tokens_per_second": 99}}))
    assert (outcomes(applied, "deployment"), outcomes(applied, "job")) == (["unchanged"], ["created"])


def test_an_overlay_that_changes_the_image_does_not_trip_over_the_job(apply, render, tmp_path):
    apply("-k", render())
    overlay = tmp_path / "bare-overlay"
    overlay.mkdir()
    for tag in ("one", "two"):
        images = [{"name": "vllm/vllm-openai-rocm", "newTag": tag}]
        (overlay / "kustomization.yaml").write_text(json.dumps({"resources": ["../k8s/gemma4-mtp"], "images": images}))
        assert outcomes(apply("-k", overlay), "job") == ["created"]
    assert outcomes(apply("-k", overlay), "job") == ["unchanged"]


def test_the_example_overlay_points_the_job_at_its_own_pods(control_plane, namespace, apply, render, servers, tmp_path):
    apply("-k", render())
    apply("-k", shutil.copytree(ROOT / "k8s" / "overlay", tmp_path / "k8s" / "overlay"))
    headless, gates = (
        each for each in control_plane.items("services", namespace) if each["spec"]["clusterIP"] == "None"
    )
    assert gates["spec"]["selector"] == headless["spec"]["selector"]

    def selected():
        return [pod for pod in servers() if headless["spec"]["selector"].items() <= pod["metadata"]["labels"].items()]

    images = [pod["spec"]["containers"][0]["image"] for pod in wait_for(selected, "the overlay's pod")]
    assert images == ["registry.example.com/ml/vllm-rocm:v0.35.0-build7"]


def test_the_scheduler_binds_the_mi300x_pod_and_leaves_the_mi355x_pod_pending(add_bare_node, apply, render, servers):
    add_bare_node(node_object("no-gpus"))
    add_bare_node(node_object("partitioned", MI300X, gpus=64, labels={"amd.com/gpu.cu-count": "38"}))
    add_bare_node(node_object("mi300x", MI300X, labels={"amd.com/gpu.cu-count": "304"}, taints=[GPU_TAINT]))
    apply("-f", render(kubernetes={"replicas": 4}))
    apply("-f", render("newer", hardware={"gpu": "MI355X"}))

    assert wait_for(lambda: len(servers()) == 4 and verdicts(servers()), "the MI300X pods") == ["mi300x"] * 4
    (refusal,) = wait_for(lambda: verdicts(servers("newer")), "the MI355X pod")
    assert "3 node(s) didn't match Pod's node affinity" in refusal

    add_bare_node(node_object("mi355x", MI355X))
    wait_for(lambda: verdicts(servers("newer")) == ["mi355x"], "the MI355X pod to bind")


def test_the_job_keeps_its_image_off_other_nodes_and_outlives_a_drain(
    control_plane, namespace, add_bare_node, apply, render
):
    def job_pods():
        return [
            pod for pod in control_plane.items("pods", namespace) if "specrecipe/smoke" in pod["metadata"]["labels"]
        ]

    add_bare_node(node_object("no-gpus"))
    apply("-f", render())
    assert "didn't match Pod's node affinity" in wait_for(lambda: verdicts(job_pods()), "the Job's pod")[0]
    add_bare_node(node_object("mi300x", MI300X))
    wait_for(lambda: verdicts(job_pods()) == ["mi300x"], "the Job's pod to bind")

    (first,) = (pod["metadata"]["name"] for pod in job_pods())
    path = f"/api/v1/namespaces/{namespace}/pods/{first}"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first}}
    control_plane.request("POST", f"{path}/eviction", eviction)
    control_plane.request("PATCH", f"{path}/status", {"status": {"phase": "Failed"}})
    wait_for(lambda: {pod["metadata"]["name"] for pod in job_pods()} - {first}, "another pod")


def test_clearing_the_smoke_jobs_first_makes_a_return_to_an_earlier_recipe_run_again(
    control_plane, namespace, apply, render
):
    apply("-f", render())
    apply("-f", render(speculation={"proposal_length": 4}))
    others = apply("-f", render("another"))
    control_plane.kubectl("-n", namespace, "delete", "job,configmap,service", "-l", smoke_selector(plan_of()))

    back = apply("-f", render())
    assert (outcomes(back, "job"), back["service/gemma4-mtp"]) == (["created"], "unchanged")
    left = control_plane.kubectl("-n", namespace, "get", "deployment,job,configmap,service", "-o", "name").stdout
    assert set(left.split()) == {*back, *others}


@pytest.mark.parametrize("rollout", ["replace", "surge"])
def test_only_replace_gets_a_rollout_through_a_full_node(
    control_plane, namespace, add_bare_node, apply, render, servers, rollout
):
    add_bare_node(node_object("full", MI300X, gpus=2))
    apply("-f", render(kubernetes={"rollout": rollout}))
    wait_for(lambda: verdicts(servers()) == ["full"], "the first pod")
    (old,) = (pod["metadata"]["name"] for pod in servers())
    path = f"/api/v1/namespaces/{namespace}/pods/{old}"
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    control_plane.request("PATCH", f"{path}/status", {"status": ready})

    apply("-f", render(kubernetes={"rollout": rollout}, speculation={"proposal_length": 4}))
    if rollout == "replace":
        wait_for(lambda: "deletionTimestamp" in control_plane.request("GET", path)["metadata"], "the old pod's end")
        control_plane.request("DELETE", path, {"gracePeriodSeconds": 0})
        wait_for(lambda: verdicts(servers()) == ["full"], "the new pod")
    else:
        wait_for(lambda: "Insufficient amd.com/gpu" in str(verdicts(servers())), "the new pod to be refused")
        assert "deletionTimestamp" not in control_plane.request("GET", path)["metadata"]


def test_the_budget_lets_a_drain_take_one_replica_and_not_two(
    control_plane, namespace, add_bare_node, apply, render, servers
):
    add_bare_node(node_object("mi300x", MI300X))
    apply("-f", render(kubernetes={"replicas": 2}))
    wait_for(lambda: verdicts(servers()) == ["mi300x"] * 2, "both pods")
    names = [pod["metadata"]["name"] for pod in servers()]
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for name in names:
        control_plane.request("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}/status", {"status": ready})
    budget = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/gemma4-mtp"
    wait_for(lambda: control_plane.request("GET", budget)["status"]["disruptionsAllowed"] == 1, "the budget")

    def evict(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        control_plane.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)

    evict(names[0])
    with pytest.raises(ConnectionError, match="disruption budget"):
        evict(names[1])


@pytest.mark.parametrize("base", [GEMMA, TWO_NODES], ids=lambda path: path.stem)
def test_an_overlays_prefix_reaches_every_name_that_the_objects_refer_to(control_plane, render, tmp_path, base):
    render("chat", extends=str(base), kubernetes={"route": {"gateway": "public"}, "autoscale": {"max": 4}})
    (tmp_path / "overlay").mkdir()
    (tmp_path / "overlay/kustomization.yaml").write_text(json.dumps({"resources": ["../k8s/chat"], "namePrefix": "b-"}))
    built = control_plane.kubectl("kustomize", tmp_path / "overlay").stdout
    assert re.findall(r"(?m)^.*(?:name|service): chat\S*$", built) == []
    assert "specrecipe/gate-service: b-chat-smoke-" in built

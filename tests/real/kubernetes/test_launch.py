"""`smoke --launch kubernetes` on the real control plane, with a scripted vLLM on stand-in nodes."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from specrecipe.base.errors import NoVerdictError
from specrecipe.base.events import ignore
from specrecipe.base.result import read_result
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.render.probe_bundle import probe_bundle
from specrecipe.verify.kubernetes import KubernetesLauncher, launcher
from specrecipe.verify.kubernetes.cluster import Cluster
from specrecipe.verify.kubernetes.connection import connect
from specrecipe.verify.kubernetes.watcher import Patience
from tests.lab.control_plane import wait_for
from tests.lab.node import node_object
from tests.support.cluster import (
    GEMMA,
    MI300X,
    MI355X,
    SITE,
    WIDE_PATCH,
    create_secret,
    custom_resources,
    everything_in,
    launcher_kubeconfig,
    plan_of,
)

NEVER_READY = {"health": 503}
BARE_LWS_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: leaderworkersets.leaderworkerset.x-k8s.io}
spec:
  group: leaderworkerset.x-k8s.io
  scope: Namespaced
  names: {kind: LeaderWorkerSet, plural: leaderworkersets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(launcher, "PATIENCE", Patience(poll=0.3, obstacle=1, volumes=0))


@pytest.fixture
def smoke(cli, control_plane, namespace, small_recipe):
    """Runs the command, and holds that the namespace is afterwards as it was before."""

    def run(*flags, kubeconfig=control_plane.kubeconfig, **changes):
        before = everything_in(control_plane, namespace)
        cluster = ["--launch", "kubernetes", "--kubeconfig", kubeconfig, "--namespace", namespace]
        result = cli("smoke", small_recipe(**changes), *cluster, *flags)
        assert everything_in(control_plane, namespace) == before
        return result

    return run


def assert_ends(result, code, *phrases):
    said = " ".join(result.output.split())
    assert result.exit_code == code, result.output
    for phrase in phrases:
        assert phrase in said


def test_baseline_and_speculation_run_in_turn_on_one_node_with_the_shipped_rbac(
    control_plane, namespace, start_node, smoke, tmp_path
):
    nodes = [start_node(name, gpus=1) for name in ("one", "two", "three")]
    create_secret(control_plane, namespace, "api-key", token="s3cr3t-value")
    bystander = {"name": "small", "labels": {"app.kubernetes.io/instance": "small", "specrecipe/trial": "another"}}
    control_plane.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": bystander})
    site = {"secrets": {"api_key": "api-key"}, "network_policy": {"allow": []}}
    kubeconfig = launcher_kubeconfig(control_plane, namespace)

    result = smoke("--out", tmp_path / "result.json", kubeconfig=kubeconfig, kubernetes=site)

    assert_ends(result, 0, "is running on", "warming up")
    assert "not checked" not in result.stderr
    assert "s3cr3t-value" not in result.output
    (servers,) = filter(None, (node.started("vllm") for node in nodes))
    assert ["--speculative-config" in server.argv for server in servers] == [False, True]
    assert servers[1].pod["spec"]["affinity"]["nodeAffinity"] != servers[0].pod["spec"]["affinity"]["nodeAffinity"]
    assert read_result(tmp_path / "result.json").levels[0].speedup
    assert (tmp_path / "result.json").stat().st_size > 4096


def test_the_client_sends_the_pod_as_it_was_rendered(control_plane, namespace):
    plan = plan_of(GEMMA, SITE)
    pod = ScratchObjects(plan, probe_bundle(plan), "trial").leader("node")
    as_plain_json = control_plane.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
    api, _ = connect(control_plane.kubeconfig, None)
    assert Cluster(api, namespace).create(pod, dry_run=True)["spec"] == as_plain_json["spec"]


def test_a_missed_floor_fails(start_node, smoke):
    start_node(acceptance=0.05)
    assert_ends(smoke("--no-baseline"), 1, "min_accepted_length")


def test_a_server_that_spans_nodes_gets_a_pod_for_each_rank(control_plane, cleanup, write_recipe, start_node, smoke):
    cleanup.enter_context(custom_resources(control_plane, write_recipe(BARE_LWS_CRD, "crd")))
    nodes = [start_node(name, gpus=1) for name in ("one", "two")]
    assert_ends(smoke("--no-baseline", hardware={"gpu": "MI300X", "data_parallel": 2, "nodes": 2}), 0)
    ranks = {each.argv[each.argv.index("--node-rank") + 1]: each for node in nodes for each in node.started("vllm")}
    assert {rank: "--headless" in each.argv for rank, each in ranks.items()} == {"0": False, "1": True}
    assert {each.argv[each.argv.index("--master-addr") + 1] for each in ranks.values()} == {ranks["0"].address}


def test_an_unschedulable_pod(add_bare_node, smoke):
    add_bare_node(node_object("reserved", MI300X, taints=[{"key": "team", "effect": "NoSchedule"}]))
    assert_ends(smoke(), 3, "is unschedulable", "untolerated taint")


def test_a_failed_image_pull(start_node, smoke):
    start_node().missing_images.add("mirror.example.com/vllm/vllm-openai-rocm:v0.35.0")
    result = smoke(kubernetes={"image_mirror": "mirror.example.com"})
    assert_ends(result, 3, "cannot pull the image mirror.example.com/", "ErrImagePull", "image_pull")


def test_a_crash_at_start(start_node, smoke):
    start_node(launch_error="ValueError: no kernel for this head size")
    assert_ends(smoke(), 1, "crashed with exit code 1", "crash loop", "no kernel for this head size")


def test_results_and_logs_come_back_from_pods_that_were_given_a_sidecar(start_node, smoke, monkeypatch):
    create = Cluster.create

    def inject(cluster, body, **options):
        if body["kind"] == "Pod":
            idle = ["python3", "-c", "import signal; signal.pause()"]
            body["spec"]["containers"].insert(0, {"name": "proxy", "image": "proxy", "command": idle})
        return create(cluster, body, **options)

    monkeypatch.setattr(Cluster, "create", inject)
    start_node(fault="exit", fault_after=2)
    assert_ends(smoke("--no-baseline"), 1, "warming up", "illegal memory access")


def test_a_crash_under_load(start_node, smoke):
    start_node(fault="exit", fault_after=2)
    assert_ends(smoke("--no-baseline"), 1, "crashed with exit code 1", "illegal memory access")


def test_an_out_of_memory_kill(start_node, smoke):
    node = start_node(**NEVER_READY)
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: os.kill(wait_for(lambda: node.started("vllm"), "vLLM")[0].process.pid, signal.SIGKILL))
        result = smoke(kubernetes={"resources": {"memory": "16Gi"}})
    assert_ends(result, 1, "OOMKilled at its memory limit of 16Gi", "kubernetes.resources.memory")


def test_a_server_that_never_becomes_ready(start_node, smoke):
    start_node(**NEVER_READY)
    assert_ends(smoke(kubernetes={"startup_timeout": 1}), 1, "not ready after 1 s", "startup_timeout")


def test_an_image_without_the_probes_python(start_node, smoke):
    start_node().programs["python3"] = [sys.executable, "-S"]
    assert_ends(smoke(), 3, "The probe left no result", "ModuleNotFoundError")


def test_a_volume_that_does_not_attach(control_plane, namespace, add_bare_node, smoke):
    def report_failure():
        (pod,) = wait_for(lambda: control_plane.items("pods", namespace), "the pod")
        about = {"kind": "Pod", "namespace": namespace, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
        event = {"involvedObject": about, "reason": "FailedAttachVolume", "message": "Multi-Attach error"}
        control_plane.request("POST", f"/api/v1/namespaces/{namespace}/events", event | {"metadata": {"name": "e"}})
        path = f"/api/v1/namespaces/{namespace}/pods/{about['name']}"
        wait_for(lambda: "deletionTimestamp" in control_plane.request("GET", path)["metadata"], "the pod's removal")
        control_plane.request("DELETE", path, {"gracePeriodSeconds": 0})

    add_bare_node(node_object("stuck", MI300X))
    with ThreadPoolExecutor() as pool:
        pool.submit(report_failure)
        assert_ends(smoke(), 3, "Multi-Attach error", "ReadWriteMany")


def test_pod_security(add_bare_node, smoke):
    add_bare_node(node_object("gpus", MI300X))
    result = smoke(kubernetes={"security": {"profile": "vendor"}})
    assert_ends(result, 3, 'violates PodSecurity "baseline', "hostIPC", "kubernetes.security.profile")


def test_a_forbidden_verb_is_found_before_anything_is_created(control_plane, namespace, add_bare_node, smoke):
    add_bare_node(node_object("gpus", MI300X))
    kubeconfig = launcher_kubeconfig(control_plane, namespace, may_list_nodes=False)
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles/specrecipe"
    rules = [{"apiGroups": [""], "resources": ["pods", "pods/log", "configmaps"], "verbs": ["create", "get"]}]
    control_plane.request("PATCH", role, {"rules": rules})
    result = smoke(kubeconfig=kubeconfig)
    assert_ends(result, 3, "forbidden to delete pods, delete configmaps", "k8s/rbac", "nodes were not checked")


def test_all_that_the_cluster_lacks_is_named_at_once(control_plane, namespace, add_bare_node, smoke):
    add_bare_node(node_object("newer", MI355X))
    create_secret(control_plane, namespace, "hub", password="x")
    site = {"secrets": {"hub_token": "hub", "image_pull": "registry"}, "cache": {"claim": "models"}, "monitoring": True}
    result = smoke(kubernetes=site, hardware={"gpu": "MI300X", "data_parallel": 2, "nodes": 2})
    lacking = ["2 nodes with 1 MI300X", "no Secret registry", "hub has no key token", "no PersistentVolumeClaim models"]
    assert_ends(result, 3, *lacking, "no LeaderWorkerSet CRD", "no PodMonitor or PrometheusRule CRD")


@pytest.mark.parametrize("value", ["s3cr3t-value\n", ""])
def test_an_api_key_that_no_client_could_send(control_plane, namespace, add_bare_node, smoke, value):
    add_bare_node(node_object("gpus", MI300X))
    create_secret(control_plane, namespace, "api-key", token=value)
    result = smoke(kubernetes={"secrets": {"api_key": "api-key"}})
    assert_ends(result, 3, "API key in Secret api-key is empty, or", "newline")
    assert "s3cr3t-value" not in result.output


@pytest.mark.parametrize(
    ("mode", "site", "noted"),
    [
        ("ReadWriteOnce", {"replicas": 2}, True),
        ("ReadWriteOnce", {"rollout": "surge"}, True),
        ("ReadWriteOnce", {}, False),
        ("ReadWriteMany", {"replicas": 2}, False),
    ],
)
def test_a_claim_that_serves_the_trial_but_not_every_replica(control_plane, namespace, smoke, mode, site, noted):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
    control_plane.request("POST", claims, {"metadata": {"name": "models"}, "spec": spec})
    result = smoke(kubernetes={"cache": {"claim": "models"}, **site})
    assert ("one node at a time" in " ".join(result.output.split())) == noted


def test_a_namespace_that_does_not_exist(add_bare_node, smoke):
    add_bare_node(node_object("gpus", MI300X))
    assert_ends(smoke("--namespace", "absent"), 3, 'namespaces "absent" not found', "Create the namespace")


@pytest.fixture
def waiting_run(control_plane, namespace, start_node, small_recipe, cleanup):
    """The command as a process of its own, once its server runs."""
    node = start_node(gpus=1, **NEVER_READY)
    cluster = ["--launch", "kubernetes", "--kubeconfig", control_plane.kubeconfig, "-n", namespace]
    process = cleanup.enter_context(
        subprocess.Popen(
            [sys.executable, "-m", "specrecipe", "smoke", small_recipe(), *cluster],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    )
    cleanup.callback(process.kill)
    wait_for(lambda: node.started("vllm"), "vLLM")
    return process, node


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_an_interrupted_run_removes_what_it_made(control_plane, namespace, waiting_run, stop):
    process, _ = waiting_run
    process.send_signal(stop)
    assert process.wait(60) == 130
    assert everything_in(control_plane, namespace) == []


def test_a_killed_run_gives_its_gpus_back_at_the_deadline(control_plane, namespace, waiting_run, smoke):
    process, node = waiting_run
    process.kill()
    (pod,) = control_plane.items("pods", namespace)
    assert 3600 < pod["spec"]["activeDeadlineSeconds"] < 2 * 3600
    wait_for(lambda: control_plane.items("pods", namespace)[0]["status"]["phase"] == "Running", "the pod's status")
    assert_ends(smoke(), 3, "Insufficient amd.com/gpu")

    path = f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}"
    control_plane.request("PATCH", path, {"spec": {"activeDeadlineSeconds": 1}})
    wait_for(lambda: control_plane.request("GET", path)["status"]["phase"] == "Failed", "the deadline")
    smoke(kubernetes={"startup_timeout": 1})
    assert len(node.started("vllm")) == 2


def test_leaving_the_launcher_stops_a_launch_in_another_thread(control_plane, namespace, start_node, small_recipe):
    node = start_node(**NEVER_READY)
    with ThreadPoolExecutor() as pool:
        with KubernetesLauncher(control_plane.kubeconfig, None, namespace) as cluster:
            launch = pool.submit(cluster.measure, plan_of(small_recipe()), None, ignore)
            wait_for(lambda: node.started("vllm"), "vLLM")
        assert everything_in(control_plane, namespace) == []
        with pytest.raises(NoVerdictError, match="was stopped"):
            launch.result(60)


def test_a_name_that_is_taken_is_left_to_its_owner(control_plane, namespace, add_bare_node, smoke, monkeypatch):
    add_bare_node(node_object("gpus", MI300X))
    monkeypatch.setattr("secrets.token_hex", lambda _: "same")
    taken = {"metadata": {"name": "small-trial-same"}}
    control_plane.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", taken)
    assert_ends(smoke(), 3, "already exists")


def test_a_patched_pod_is_tried_with_its_patch(control_plane, namespace, start_node, smoke):
    node = start_node()
    control_plane.kubectl("-n", namespace, "create", "configmap", "templates", "--from-literal=chat=text")
    assert_ends(smoke("--no-baseline", kubernetes={"gate": True, "port": 8080, "pod_patch": WIDE_PATCH}), 0)
    assert list(node.pods[0].containers) == ["fetch", "vllm", "sidecar"]

    failing = {"initContainers": [{"name": "fetch", "image": "fetch:1", "command": ["python3", "-c", "exit(7)"]}]}
    result = smoke("--no-baseline", kubernetes={"pod_patch": {"spec": failing}})
    assert_ends(result, 1, "Container fetch of pod", "exit code 7", "kubernetes.pod_patch")


def test_the_time_to_start_counts_from_the_last_rank(control_plane, start_node, smoke, tmp_path):
    """The worker's node takes longer to pull the image than vLLM may take to start."""
    (tmp_path / "lws.yaml").write_text(BARE_LWS_CRD)
    node, first_seen = start_node(when={"ngram": NEVER_READY}), {}
    node.held_back = lambda pod: (
        pod["metadata"]["name"].endswith("rank1")
        and time.monotonic() < first_seen.setdefault("at", time.monotonic()) + 3
    )
    hardware = {"gpu": "MI300X", "data_parallel": 2, "nodes": 2}
    with custom_resources(control_plane, tmp_path / "lws.yaml"):
        result = smoke("--no-baseline", hardware=hardware, kubernetes={"startup_timeout": 1})
    assert_ends(result, 1, "not ready after 1 s", "rank1 is pulling the image")
    assert len(node.started("vllm")) == 2

from itertools import pairwise

import pytest

from specrecipe.render.kubernetes import manifests, mirror_list, notes
from specrecipe.render.kubernetes.alerts import alert_rules
from specrecipe.render.kubernetes.metadata import derived_name
from specrecipe.render.kubernetes.pod_alerts import pod_alert_rules
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.render.kubernetes.server_pod import server_spec
from specrecipe.render.kubernetes.server_template import revision
from specrecipe.render.probe_bundle import probe_bundle
from specrecipe.verify.kubernetes.watcher import Patience
from specrecipe.yaml_text import yaml_text
from tests.support.cluster import CPU, GEMMA, SITE, TWO_NODES, plan_of
from tests.support.paths import ROOT


def by_kind(plan):
    """The smoke test's Service is under "headless", and its settings under "ConfigMap"."""
    objects = [each for file in manifests(plan).values() for each in file][::-1]
    return {"headless" if "clusterIP" in each.get("spec", {}) else each["kind"]: each for each in objects}


def container_of(plan, **options):
    return server_spec(plan, **options)["containers"][0]


def test_everything_that_a_site_file_adds(snapshot):
    objects = by_kind(plan_of(GEMMA, SITE))
    kinds = ["Deployment", "PodDisruptionBudget", "NetworkPolicy", "PodMonitor"]
    container, _gate = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    container["args"], objects["Deployment"]["spec"]["template"]["metadata"]["labels"]["specrecipe/revision"] = [], ""
    assert yaml_text(objects[kind] for kind in kinds) == snapshot


def test_the_job_is_a_hook_that_argo_cd_recreates_and_flux_does_not_and_that_takes_no_gpu():
    job = by_kind(plan_of())["Job"]
    assert job["metadata"]["annotations"] == {
        "argocd.argoproj.io/hook": "PostSync",
        "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation",
    }
    assert job["spec"]["backoffLimit"] == 0
    assert "ttlSecondsAfterFinished" not in job["spec"]
    assert "amd.com/gpu" not in str(job["spec"]["template"]["spec"]["containers"])


def test_no_selector_of_the_server_takes_in_the_job_or_a_trial():
    plan = plan_of(GEMMA, SITE)
    objects, trial = by_kind(plan), ScratchObjects(plan, probe_bundle(plan), "gemma4-mtp-trial-0")
    selectors = [objects[kind]["spec"]["selector"] for kind in ("Deployment", "PodDisruptionBudget", "PodMonitor")]
    selectors = [each["matchLabels"] for each in [*selectors, objects["NetworkPolicy"]["spec"]["podSelector"]]]
    selectors += [objects[kind]["spec"]["selector"] for kind in ("Service", "headless")]
    pods = [objects[kind]["spec"]["template"] for kind in ("Deployment", "Job")] + [
        trial.leader(None),
        trial.probe("a"),
    ]
    for selector in selectors:
        assert [selector.items() <= pod["metadata"]["labels"].items() for pod in pods] == [True, False, False, False]


def test_of_a_group_only_the_leader_is_probed_served_and_scraped():
    plan = plan_of(TWO_NODES, kubernetes={"monitoring": True, "replicas": 2, "network_policy": {"allow": []}})
    objects, leader_only = by_kind(plan), ("leaderworkerset.sigs.k8s.io/worker-index", "0")
    assert (
        leader_only in objects["Service"]["spec"]["selector"].items() & objects["headless"]["spec"]["selector"].items()
    )
    assert leader_only in objects["PodMonitor"]["spec"]["selector"]["matchLabels"].items()
    assert not [key for key in container_of(plan, worker=True) if key.endswith("Probe")]
    assert objects["LeaderWorkerSet"]["metadata"]["name"] != objects["Service"]["metadata"]["name"]
    assert objects["PodDisruptionBudget"]["spec"]["minAvailable"] == 3
    assert "ports" not in objects["NetworkPolicy"]["spec"]["ingress"][-1]


def test_speculation_off_keeps_the_servers_names_and_drops_its_alerts():
    on, off = by_kind(plan_of(GEMMA, SITE)), by_kind(plan_of(GEMMA, SITE, speculation={"method": "none"}))
    renamed = {kind for kind in on if on[kind].get("metadata") != off[kind].get("metadata")}
    assert renamed == {"ConfigMap", "headless", "Job"}
    assert [group["name"] for group in off["PrometheusRule"]["spec"]["groups"]] == ["pods"]


@pytest.mark.parametrize(
    ("changes", "replaces_pods"),
    [
        ({"speculation": {"proposal_length": 2}}, True),
        ({"vllm": {"env": {"A": "b"}}}, True),
        ({"kubernetes": {"labels": {"team": "a"}}}, True),
        ({"kubernetes": {"replicas": 3, "rollout": "surge", "monitoring": True}}, False),
        ({"kubernetes": {"server_labels": {"pool": "a"}}}, True),
        ({"kubernetes": {"pod_patch": {"metadata": {"annotations": {"a": "b"}}}}}, True),
        (
            {"kubernetes": {"pod_patch": {"spec": {"containers": [{"name": "gate", "imagePullPolicy": "Always"}]}}}},
            True,
        ),
        ({"kubernetes": {"pod_patch": {"spec": {"enableServiceLinks": False}}}}, False),
        ({"kubernetes": {"gate": False}}, True),
        ({"kubernetes": {"smoke_job": False, "autoscale": {"max": 4}, "route": {"gateway": "a"}}}, False),
        ({"smoke": {"expect": {"min_accepted_length": 3}}}, True),
        ({"smoke": {"expect": {"min_tokens_per_second": 9, "max_time_per_token_ms": 9, "min_speedup": 2}}}, False),
        ({"smoke": {"max_tokens": 999, "requests": 8, "concurrency": [1, 64], "skip": "long-prompt"}}, False),
    ],
)
def test_the_revision_changes_exactly_when_the_pods_do(changes, replaces_pods):
    before, after = plan_of(), plan_of(**changes)
    templates = [by_kind(plan)["Deployment"]["spec"]["template"] for plan in (before, after)]
    assert (revision(before) != revision(after)) == (templates[0] != templates[1]) == replaces_pods


@pytest.mark.parametrize(
    ("vllm", "flags", "grace"),
    [({}, ["120"], 155), ({"args": {"shutdown-timeout": 900}}, ["900"], 935), ({"version": "0.17.0"}, [], 35)],
)
def test_the_grace_period_covers_the_drain(vllm, flags, grace):
    spec = server_spec(plan_of(vllm=vllm))
    words = spec["containers"][0]["args"]
    assert [after for word, after in pairwise(words) if word == "--shutdown-timeout"] == flags
    assert spec["terminationGracePeriodSeconds"] == grace


def test_a_cpu_recipe_asks_for_no_gpu():
    assert "amd.com" not in str(manifests(plan_of(CPU))["deployment.yaml"])


def test_a_partition_resource_is_requested_and_not_ruled_out():
    spec = server_spec(plan_of(kubernetes={"placement": {"gpu_resource": "amd.com/dpx_nps1"}}))
    assert spec["containers"][0]["resources"]["limits"] == {"amd.com/dpx_nps1": "2"}
    assert "cu-count" not in str(spec)
    assert "affinity" not in server_spec(plan_of(kubernetes={"placement": {"match_device_id": False}}))


def test_the_job_mounts_only_the_volume_with_its_workload():
    volumes = {"a": {"claim": "a", "path": "/prompts", "read_only": False}, "b": {"claim": "b", "path": "/models"}}
    job = by_kind(plan_of(kubernetes={"volumes": volumes}, smoke={"workload": "/prompts/live.jsonl"}))["Job"]
    mounts = job["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    assert [(each["mountPath"], each["readOnly"]) for each in mounts[1:]] == [("/prompts", True)]


@pytest.mark.parametrize(
    ("own", "mirrored"),
    [
        (None, "m.example:5000/hub/vllm/vllm-openai-rocm:v0.35.0"),
        ("ghcr.io/org/vllm@sha256:ab", "m.example:5000/hub/org/vllm@sha256:ab"),
        ("localhost/vllm:1.0", "m.example:5000/hub/vllm:1.0"),
        ("vllm:1.0", "m.example:5000/hub/vllm:1.0"),
        ("m.example:5000/hub/ours:1", "m.example:5000/hub/ours:1"),
    ],
)
def test_a_mirror_takes_the_place_of_the_registry(own, mirrored):
    assert plan_of(vllm={"image": own}, kubernetes={"image_mirror": "m.example:5000/hub/"}).pod.image == mirrored


def test_the_mirror_list_has_the_image_and_each_hub_model():
    assert mirror_list(plan_of(GEMMA, SITE, target={"revision": "abc"})) == [
        "image vllm/vllm-openai-rocm:v0.35.0 registry.example.com/docker-hub/vllm/vllm-openai-rocm:v0.35.0",
        "model google/gemma-4-26B-A4B-it abc",
        "model google/gemma-4-26B-A4B-it-assistant main",
    ]
    assert len(mirror_list(plan_of(target={"model": "/models/a"}))) == 2


@pytest.mark.parametrize(
    ("model", "note"),
    [("./weights", "cannot see the folder"), ("/models-2/a", "No volume"), ("/models/a", None), ("org/a", None)],
)
def test_a_folder_that_no_pod_can_see_is_noted(model, note):
    plan = plan_of(target={"model": model}, kubernetes={"volumes": {"m": {"claim": "m", "path": "/models"}}})
    assert [note in text for text in notes(plan)] == ([True] if note else [])


@pytest.mark.parametrize(
    ("value", "noted"), [("chat.jinja", True), ("/models/chat.jinja", False), ("{{ x }}" * 99, False)]
)
def test_a_file_beside_the_recipe_is_noted(write_recipe, value, noted):
    path = write_recipe({"recipe": 1, "extends": str(GEMMA), "vllm": {"args": {"chat-template": value}}})
    path.with_name("chat.jinja").touch()
    assert ["cannot see chat.jinja" in text for text in notes(plan_of(path))] == [True] * noted


def test_a_workload_that_no_volume_holds_is_noted():
    volumes = {"volumes": {"a": {"claim": "a", "path": "/prompts"}}}
    plans = [plan_of(smoke={"workload": path}, kubernetes=volumes) for path in ("/data/a.jsonl", "/prompts/a.jsonl")]
    assert ["the gate checks no floor" in " ".join(notes(plan)) for plan in plans] == [True, False]


def test_the_kubelet_waits_out_the_startup_timeout_and_lets_a_trial_time_out_first():
    def patience(spec):
        probe = spec["containers"][0]["startupProbe"]
        return (probe["failureThreshold"] - 1) * probe["periodSeconds"]

    plan = plan_of(kubernetes={"startup_timeout": 600})
    assert patience(server_spec(plan)) == 600
    assert patience(ScratchObjects(plan, probe_bundle(plan), "trial").leader(None)["spec"]) > 600 + Patience().outage


def test_long_names_are_cut_without_colliding():
    names = {derived_name("a" * 60 + ending, "smoke") for ending in ("-b", "-c")}
    assert [len(name) for name in names] == [63, 63]


def test_every_alert_links_to_a_runbook():
    headings = (ROOT / "docs" / "alerts.md").read_text().splitlines()
    for rule in alert_rules(plan_of()) + pod_alert_rules(plan_of()):
        assert rule["annotations"]["runbook_url"].endswith(f"alerts.md#{rule['alert'].lower()}")
        assert f"## {rule['alert']}" in headings


@pytest.mark.parametrize(
    ("vllm", "path"),
    [
        ({}, "/health_generate"),
        ({"version": "0.34.0"}, "/health"),
        ({"image": "example.com/own:1"}, "/health"),
        ({"args": {"enable-sleep-mode": True}}, "/health"),
    ],
)
def test_the_probes_ask_the_engine_itself_where_it_is_sure_to_answer(vllm, path):
    container = container_of(plan_of(vllm=vllm))
    paths = [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")]
    assert paths == ["/health", path, path]


@pytest.mark.parametrize(
    ("path", "vllm", "seconds"),
    [
        (TWO_NODES, {}, ["8400", "8400"]),
        (TWO_NODES, {"args": {"distributed-timeout-seconds": 99}}, ["99", "8400"]),
        (TWO_NODES, {"version": "0.21.0"}, ["8400"]),
        (GEMMA, {}, []),
    ],
)
def test_ranks_on_several_nodes_get_the_startup_timeout_and_a_pull_to_meet(path, vllm, seconds):
    words = container_of(plan_of(path, vllm=vllm, kubernetes={"startup_timeout": 7200}), worker=True)["args"]
    assert [after for word, after in pairwise(words) if word.endswith("distributed-timeout-seconds")] == seconds


def test_a_route_and_an_autoscaler(snapshot):
    route = {"gateway": "public", "namespace": "gateways", "listener": "https", "hostnames": "chat.example.com"}
    site = {"route": route, "autoscale": {"max": 6}, "network_policy": {"allow": []}, "service": {"port": 80}}
    objects = by_kind(plan_of(kubernetes=site | {"namespace": "ml"}))
    assert "replicas" not in objects["Deployment"]["spec"]
    assert ({"PodMonitor", "PodDisruptionBudget"} <= objects.keys(), "PrometheusRule" in objects) == (True, False)
    assert yaml_text(objects[kind]["spec"] for kind in ("HTTPRoute", "NetworkPolicy", "ScaledObject")) == snapshot


@pytest.mark.parametrize(
    ("site", "files"),
    [
        ({}, {"smoke-job.yaml", "smoke-prompts.yaml", "probe-code.yaml"}),
        ({"smoke_job": False}, {"probe-code.yaml"}),
        ({"smoke_job": False, "gate": False}, set()),
    ],
)
def test_the_job_and_the_code_are_rendered_only_where_they_are_used(site, files):
    assert manifests(plan_of(kubernetes=site)).keys() - {"deployment.yaml", "service.yaml", "Kustomization"} == files

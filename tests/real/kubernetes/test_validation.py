"""Every shipped recipe in every security profile, before a real API server."""

import json

import pytest

from specrecipe.render.kubernetes import manifests
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.render.probe_bundle import probe_bundle
from specrecipe.yaml_text import yaml_text
from tests.support.admission import POD_SECURITY_LEVELS, RECIPES, STRICT, admit
from tests.support.cluster import GEMMA, SITE, TWO_NODES, WIDE_PATCH, custom_resources, plan_of


@pytest.fixture(scope="module")
def crds(control_plane, shared_data):
    platforms = [*shared_data.glob("platforms/keda/*.yaml"), *shared_data.glob("platforms/gateway-api/*.yaml")]
    with custom_resources(control_plane, shared_data / "crds", *platforms):
        yield


def objects_of(plan):
    return [each for file, objects in manifests(plan).items() if file != "Kustomization" for each in objects]


def bare_pods(objects):
    """Pod Security only warns about a Deployment, and a CRD's schema checks little of a pod."""
    for each in objects:
        group = each.get("spec", {}).get("leaderWorkerTemplate", {})
        templates = [each.get("spec", {}).get("template"), group.get("leaderTemplate"), group.get("workerTemplate")]
        for number, template in enumerate(filter(None, templates)):
            metadata = template["metadata"] | {"name": f"{each['metadata']['name']}-{number}"}
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def trial_objects(plan):
    scratch = ScratchObjects(plan, probe_bundle(plan), f"{plan.name[:40]}-trial")
    workers = [scratch.worker(1, "node", "127.0.0.1")] if plan.recipe.hardware.nodes > 1 else []
    return [*scratch.supporting()[1:], scratch.leader("node"), *workers, scratch.probe("127.0.0.1")]


@pytest.mark.parametrize("profile", POD_SECURITY_LEVELS)
def test_every_recipe_passes_strict_validation_and_its_pod_security_level(control_plane, crds, new_namespace, profile):
    site = {"namespace": None, "security": {"profile": profile}}
    objects = []
    for path in RECIPES:
        plan = plan_of(path, SITE, kubernetes=site)
        objects += [*objects_of(plan), *bare_pods(objects_of(plan)), *trial_objects(plan)]
    assert len({each["kind"] for each in objects}) == 10
    admit(control_plane, new_namespace(POD_SECURITY_LEVELS[profile]), objects)


@pytest.mark.parametrize("profile", POD_SECURITY_LEVELS)
def test_a_patch_a_route_and_an_autoscaler_pass_too(control_plane, crds, new_namespace, profile):
    site = {
        "namespace": None,
        "security": {"profile": profile},
        "pod_patch": WIDE_PATCH,
        "server_labels": {"llm-d.ai/role": "decode"},
        "selector": {"app": "chat"},
        "port": 8080,
        "service": {"port": 80, "patch": {"spec": {"sessionAffinity": "ClientIP"}}},
        "autoscale": {"max": 6},
        "route": {"gateway": "public", "namespace": "gateways", "listener": "https", "hostnames": "*.example.com"},
    }
    plans = [plan_of(GEMMA, SITE, name="x" * 50, kubernetes=site), plan_of(TWO_NODES, SITE, kubernetes=site)]
    objects = [
        each for plan in plans for each in (*objects_of(plan), *bare_pods(objects_of(plan)), *trial_objects(plan))
    ]
    assert {"HTTPRoute", "ScaledObject"} < {each["kind"] for each in objects}
    admit(control_plane, new_namespace(POD_SECURITY_LEVELS[profile]), objects)


def test_where_a_patch_makes_the_server_restricted_the_gate_and_the_job_are_too(control_plane, new_namespace):
    pod = {"runAsNonRoot": True, "runAsUser": 7, "seccompProfile": {"type": "RuntimeDefault"}}
    vllm = {"name": "vllm", "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}}
    plan = plan_of(kubernetes={"pod_patch": {"spec": {"securityContext": pod, "containers": [vllm]}}})
    admit(control_plane, new_namespace("restricted"), [*bare_pods(objects_of(plan)), *trial_objects(plan)])


def test_without_a_site_file_a_recipe_on_one_node_needs_no_crd(control_plane, namespace):
    objects = [each for path in RECIPES if path != TWO_NODES for each in objects_of(plan_of(path))]
    assert {each["apiVersion"] for each in objects} == {"v1", "apps/v1", "batch/v1"}
    admit(control_plane, namespace, [*objects, *bare_pods(objects)])


@pytest.mark.parametrize(("profile", "level"), [("vendor", "baseline"), ("baseline", "restricted")])
def test_a_profile_passes_its_own_level_and_no_stricter_one(control_plane, new_namespace, profile, level):
    server, job = bare_pods(objects_of(plan_of(kubernetes={"security": {"profile": profile}})))
    admit(control_plane, new_namespace(POD_SECURITY_LEVELS[profile]), [server, job])
    assert "violates PodSecurity" in admit(control_plane, new_namespace(level), [server], check=False).stderr


@pytest.mark.parametrize("path", [GEMMA, TWO_NODES], ids=lambda path: path.stem)
def test_the_longest_name_and_the_oddest_settings_are_valid(control_plane, crds, namespace, path):
    site = {
        "replicas": 3,
        "autoscale": {"min": 1, "max": 1},
        "route": {"gateway": "a.b"},
        "monitoring": True,
        "startup_timeout": 1,
        "labels": {"on": "0.30", "example.com/empty": ""},
        "cache": {"claim": "all.in-one"},
        "volumes": {
            "a": {"claim": "all.in-one", "path": "/a", "sub_path": "x/y"},
            "cache": {"claim": "other", "path": "/b/", "read_only": False},
            "c": {"claim": "other", "path": "/cache/huggingface/hub"},
        },
        "network_policy": {"allow": []},
        "placement": {"gpu_resource": "amd.com/spx_nps1", "tolerations": [{"key": "k"}, {"key": "k", "value": ""}]},
        "resources": {"cpu": "500m", "memory": "1.5Ti"},
        "secrets": {"hub_token": "hub", "api_key": {"name": "keys", "key": "a.b"}},
    }
    plan = plan_of(path, name="x" * 63, kubernetes=site, vllm={"env": {"HF_HOME": "/a", "HF_TOKEN": ""}})
    objects = objects_of(plan)
    pods = [pod | {"metadata": pod["metadata"] | {"name": f"pod-{n}"}} for n, pod in enumerate(bare_pods(objects))]
    admit(control_plane, namespace, [*objects, *pods])


def test_values_come_back_from_the_api_server_as_they_were_written(control_plane, namespace):
    values = [
        "on",
        "0.30",
        "1e3",
        "0o17",
        "~",
        "",
        " a ",
        "a\nb\n",
        "'\"\\",
        "\u2028\x85\U0001f600",
        "<<",
        "12:30",
        "#x",
    ]
    env = {f"V{number}": value for number, value in enumerate(values)}
    deployment = objects_of(plan_of(vllm={"env": env}))[0]
    stored = control_plane.kubectl("-n", namespace, *STRICT, "-o", "json", stdin=yaml_text([deployment])).stdout
    container, _gate = json.loads(stored)["spec"]["template"]["spec"]["containers"]
    assert env.items() <= {each["name"]: each.get("value", "") for each in container["env"]}.items()

"""`render --as kserve`. What the pod becomes over KServe's preset is tested in tests/real."""

import re
import shutil
from pathlib import Path
from typing import get_args, get_origin

import pytest
import yaml

from specrecipe.author.importing import import_recipe
from specrecipe.base.errors import SpecrecipeError
from specrecipe.recipe.sections.kubernetes import Kubernetes
from specrecipe.recipe.source import Source
from specrecipe.recipe.values import Section
from specrecipe.render import kserve
from specrecipe.render.kubernetes import manifests
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.render.probe_bundle import probe_bundle
from specrecipe.yaml_text import yaml_text
from tests.support.cluster import GEMMA, SITE, TWO_NODES, plan_of
from tests.support.paths import ROOT
from tests.support.recipes import plan_from, recipe_with

ROUTE, KEDA, WATCHED = {"route": {"gateway": "a"}}, {"autoscale": {"max": 6}}, {"monitoring": True}
VOLUME = {"volumes": {"a": {"claim": "a", "path": "/a"}}}
# For each key, a value and what else it needs to have any effect.
CARRIED = {
    "namespace": ("b", {}),
    "replicas": (2, {}),
    "startup_timeout": (60, {}),
    "gate": (True, {}),
    "labels": ({"b": "b"}, {}),
    "server_labels": ({"b": "b"}, {}),
    "disruption_budget": (False, {"replicas": 2}),
    "service.name": ("b", {}),
    "service.port": (80, {}),
    "service.patch": ({"spec": {"type": "NodePort"}}, {}),
    **{f"route.{key}": ("b", ROUTE) for key in ("gateway", "namespace", "listener", "hostnames")},
    **{f"autoscale.{key}": (3, KEDA) for key in ("min", "max", "requests_per_replica")},
    "autoscale.prometheus": ("http://b.example.com", KEDA),
    "image_mirror": ("b.example.com", {}),
    "offline": (True, {}),
    **{f"secrets.{key}.name": ("b", {}) for key in ("hub_token", "api_key")},
    **{f"secrets.{key}.key": ("b", {"secrets": {key: {"name": "a"}}}) for key in ("hub_token", "api_key")},
    "secrets.image_pull": ("b", {}),
    "cache.claim": ("b", {}),
    "volumes": (VOLUME["volumes"], {}),
    "placement.gpu_resource": ("amd.com/spx_nps1", {}),
    "placement.match_device_id": (False, {}),
    "placement.node_selector": ({"b": "b"}, {}),
    "placement.tolerations": ([{"key": "b"}], {}),
    "resources.cpu": (9, {}),
    "resources.memory": ("9Gi", {}),
    "resources.shared_memory": ("9Gi", {}),
    "security.profile": ("restricted", {}),
    "security.user": (7, {"security": {"profile": "restricted"}}),
    "security.groups": ([44], {}),
    "network_policy.allow": ([{"namespace": "b"}], {"network_policy": {"allow": []}}),
    "monitoring": (True, {}),
    "alerts.min_accepted_length": (2, WATCHED),
    "alerts.max_decay": (0.2, WATCHED),
    "alerts.min_drafts": (7, WATCHED),
    "alerts.runbook_url": ("https://b.example.com", WATCHED),
    "pod_patch": ({"metadata": {"annotations": {"b": "b"}}}, {}),
}
NAMED = {"rollout": "replace", "smoke_job": True, "selector": {"app": "b"}, "port": 8080}
QUIET = {"rollout": "surge", "smoke_job": False}


def plan_with(vllm=None, target=None, **kubernetes):
    return plan_from(recipe_with(kubernetes=QUIET | kubernetes, vllm=vllm or {}, target=target or {}))


def patch_of(**fields):
    return {"pod_patch": {"spec": {"containers": [{"name": "vllm", **fields}]}}}


def server_of(plan):
    return kserve.objects(plan)[0]["spec"]["template"]["containers"][0]


def said_of(plan):
    try:
        return "\n".join(kserve.notes(plan))
    except SpecrecipeError as error:
        return error.message


def section_in(kind):
    """Lists and mappings of sections count as one key."""
    if get_origin(kind) in (dict, tuple):
        return None
    if isinstance(kind, type) and issubclass(kind, Section):
        return kind
    return next(filter(None, map(section_in, get_args(kind))), None)


def keys_of(section):
    for name, field in section.model_fields.items():
        inner = section_in(field.annotation)
        yield from (f"{name}.{key}" for key in keys_of(inner)) if inner else [name]


def with_key(section, key, value):
    first, _, rest = key.partition(".")
    return section | {first: with_key(section.get(first, {}), rest, value) if rest else value}


def test_every_key_of_the_kubernetes_section_is_carried_or_named():
    assert sorted(keys_of(Kubernetes)) == sorted([*CARRIED, *NAMED])


@pytest.mark.parametrize("key", CARRIED)
def test_a_carried_key_changes_the_objects(key):
    def written(section):
        objects = kserve.objects(plan_with(**section))
        del objects[0]["metadata"]["labels"]  # the revision among them changes for anything
        return objects

    value, needed = CARRIED[key]
    assert written(with_key(needed, key, value)) != written(needed)


@pytest.mark.parametrize("key", NAMED)
def test_a_key_that_kserve_cannot_express_is_named(key):
    assert f"kubernetes.{key}" in said_of(plan_with(**{key: NAMED[key]}))
    assert f"kubernetes.{key}" not in said_of(plan_with())


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"replicas": 4}, "a quarter of the old pods"),
        ({"autoscale": "external"}, "an autoscaler of the Deployment NAME-kserve"),
        ({"server_labels": {"a": "b"}}, "from kubernetes.server_labels, into a selector that cannot change"),
        ({"labels": {"app.kubernetes.io/part-of": "b"}}, "do not get app.kubernetes.io/part-of from kubernetes.labels"),
        (patch_of(livenessProbe=None), "removes the livenessProbe"),
        (patch_of(lifecycle=None), "removes the preStop"),
        (patch_of(volumeMounts=[{"mountPath": "/dev/shm", "$patch": "delete"}]), "removes the volume at /dev/shm"),
        (patch_of(envFrom=[{"secretRef": {"name": "a"}}]), "overrides the envFrom"),
        ({"target": {"model": "/models/a"}}, "starts without /models/a"),
        ({"vllm": {"args": {"chat-template": "/home/a.jinja"}}}, "starts without /home/a.jinja"),
    ],
)
def test_what_will_differ_is_named(changes, said):
    mounted = {"volumes": {"a": {"claim": "a", "path": "/models"}}, "target": {"model": "/models/a"}}
    assert said in "\n".join(kserve.notes(plan_with(**changes)))
    assert said not in said_of(plan_with(replicas=3, **mounted))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"port": 8080}, "port 8000 alone"),
        (patch_of(readinessProbe={"exec": {"command": ["true"]}}), "readinessProbe that does not use httpGet"),
        (patch_of(lifecycle={"preStop": {"sleep": {"seconds": 9}}}), "preStop that does not use exec"),
        (patch_of(env=[{"name": "HOME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]), "HOME is empty"),
        ({"pod_patch": {"spec": {"containers": [{"name": "main", "image": "a"}]}}}, "a container called main"),
    ],
)
def test_what_would_not_run_is_refused_with_a_remedy(changes, said):
    with pytest.raises(SpecrecipeError, match=said) as refusal:
        kserve.objects(plan_with(**changes))
    assert refusal.value.remedy


def test_several_nodes_are_refused_and_nothing_is_printed(cli):
    result = cli("render", GEMMA, TWO_NODES, "--as", "kserve")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "hardware.nodes is 2" in result.stderr
    assert "without --as kserve" in result.stderr


def test_objects_go_to_standard_output_and_notes_to_standard_error(cli):
    result = cli("render", GEMMA, "--as", "kserve")
    service, *others = yaml.load_all(result.stdout, yaml.CSafeLoader)
    assert [one["kind"] for one in (service, *others)] == ["LLMInferenceService", "Service", "ConfigMap"]
    (code,) = (one for one in service["spec"]["template"]["volumes"] if one["name"] == "gate-code")
    assert code["projected"]["sources"] == [{"configMap": {"name": others[1]["metadata"]["name"]}}]
    assert "note: gemma4-mtp: KServe 0.20 cannot express kubernetes.rollout: replace." in result.stderr
    assert "TLS" in result.stderr


def test_vllm_starts_without_a_shell_and_fetches_both_models_with_the_token():
    plan = plan_with(secrets={"hub_token": "hub"}, target={"revision": "0123abc"})
    spec, server = kserve.objects(plan)[0]["spec"], server_of(plan)
    assert (server["name"], server["command"], server["image"]) == ("main", ["vllm", "serve"], plan.image)
    assert plan.argv[plan.argv.index("--speculative-config") + 1] in server["args"]
    assert spec["model"] == {"uri": "hf://example/target:0123abc", "name": "example/target"}
    assert spec["storageInitializer"] == {"enabled": False}
    assert "HF_TOKEN" in [one["name"] for one in server["env"]]


def test_gpus_are_asked_for_and_not_left_to_kserves_parallelism():
    spec = kserve.objects(plan_of())[0]["spec"]
    assert spec["template"]["containers"][0]["resources"]["limits"] == {"amd.com/gpu": "2"}
    assert not spec.keys() & {"parallelism", "worker"}


def test_a_privileged_server_may_escalate_or_kubernetes_would_refuse_it():
    assert server_of(plan_with(**patch_of(securityContext={"privileged": True})))["securityContext"][
        "allowPrivilegeEscalation"
    ]
    assert "allowPrivilegeEscalation" not in server_of(plan_with())["securityContext"]


def test_the_published_name_follows_the_recipes_own():
    args = server_of(plan_with(vllm={"args": {"served-model-name": ["a", "b"]}}))["args"]
    assert args[1:5] == ["--served-model-name", "a", "b", "publishers/{{ .ObjectMeta.Namespace }}/models/a"]


@pytest.mark.parametrize(
    ("changes", "name", "value"),
    [
        ({"vllm": {"env": {"HF_HUB_CACHE": "/a"}}}, "HF_HUB_CACHE", "/a"),
        ({"vllm": {"env": {"HUGGINGFACE_HUB_CACHE": "/a"}}}, "HF_HUB_CACHE", "$(HUGGINGFACE_HUB_CACHE)"),
        (patch_of(env=[{"name": "HF_HOME", "$patch": "delete"}]), "HF_HUB_CACHE", "$(HOME)/.cache/huggingface/hub"),
        ({"volumes": {"a": {"claim": "a", "path": "/root/.cache"}}}, "HOME", "/root"),
    ],
)
def test_caches_stay_where_the_recipe_puts_them(changes, name, value):
    assert [one["value"] for one in server_of(plan_with(**changes))["env"] if one["name"] == name] == [value]


def test_what_a_patch_says_of_the_container_vllm_is_said_of_main():
    cores = {"name": "CORES", "valueFrom": {"resourceFieldRef": {"containerName": "vllm", "resource": "requests.cpu"}}}
    patch = patch_of(env=[cores])["pod_patch"]
    patch["metadata"] = {"annotations": {"kubectl.kubernetes.io/default-container": "vllm"}}
    spec = kserve.objects(plan_with(pod_patch=patch))[0]["spec"]
    assert list(spec["annotations"].values()) == ["main"]
    assert "'containerName': 'main'" in str(spec["template"])


def test_an_autoscaler_scales_kserves_deployment_and_the_object_states_no_replicas():
    service, *others = kserve.objects(plan_with(**KEDA))
    (scaler,) = (one for one in others if one["kind"] == "ScaledObject")
    assert scaler["spec"]["scaleTargetRef"] == {"apiVersion": "apps/v1", "kind": "Deployment", "name": "recipe-kserve"}
    assert not service["spec"].keys() & {"replicas", "scaling"}
    assert "would shorten it" in said_of(plan_of(name="x" * 57, kubernetes=KEDA))


def test_every_object_selects_kserves_pods_which_get_only_the_recipes_labels():
    service, *others = kserve.objects(plan_of(GEMMA, SITE, kubernetes={"selector": {"app": "old"}}))
    assert service["spec"]["labels"] == {"team": "ml-platform", "release": "prometheus"}
    selectors = [one.get("spec", {}).get(key) for one in others for key in ("selector", "podSelector")]
    own = {"app.kubernetes.io/name": "gemma4-mtp", "app.kubernetes.io/part-of": "llminferenceservice"}
    assert [one.get("matchLabels", one) for one in selectors if one] == [own | {"kserve.io/component": "workload"}] * 4


def imported(plan):
    return import_recipe(Source(Path("a.yaml"), yaml_text(kserve.objects(plan)[:1])), "MI300X", "0.35.0").plan


def test_braces_labels_and_an_autoscaler_are_imported_as_the_recipe_had_them():
    vllm = {"args": {"chat-template": "{{ messages }}{{- .a }}"}, "env": {"A": "{{{"}}
    plan = plan_with(vllm, server_labels={"a": "b"}, autoscale="external")
    again = imported(plan)
    assert (again.argv, again.env) == (plan.argv, plan.env)
    assert (again.kubernetes.server_labels, again.kubernetes.autoscale) == ({"a": "b"}, "external")
    assert "kserve.io" not in str(again.kubernetes.pod_patch)


def test_lint_passes_escaped_braces_and_finds_those_that_an_edit_left_bare(cli, write_recipe):
    text = yaml_text(kserve.objects(plan_with({"args": {"chat-template": "{{ a }} and b"}})))
    assert "Go template" not in cli("lint", write_recipe(text)).stdout
    assert "Go template" in cli("lint", write_recipe(text.replace("and b", "{{ b }}"))).stdout


@pytest.mark.parametrize("base", [GEMMA, TWO_NODES], ids=lambda path: path.stem)
def test_the_manuals_recipe_for_llm_d_labels_serving_pods_alone(base, tmp_path):
    def labels_in(value):
        if isinstance(value, dict):
            if "containers" in value.get("spec", ()):
                yield value["metadata"]["labels"], value["spec"]["containers"][0]
            value = list(value.values())
        for item in value if isinstance(value, list) else ():
            yield from labels_in(item)

    page = (ROOT / "docs/how-to/use-a-platform.md").read_text()
    shown = re.search(r"## llm-d.*?```yaml\n(.*?)```", page, re.DOTALL)[1]
    path = shutil.copytree(base.parent, tmp_path / "recipes") / "chat.yaml"
    path.write_text(shown.replace(f"catalogue:{GEMMA.stem}", base.name))
    plan = plan_of(path)
    trial = ScratchObjects(plan, probe_bundle(plan), "trial")
    (workload,), *others = manifests(plan).values()
    (serving, server), *rest = labels_in([workload, others, trial.leader(None), trial.probe("127.0.0.1")])
    assert (serving["llm-d.ai/guide"], server["ports"][0]["containerPort"]) == ("optimized-baseline", 8000)
    assert ["llm-d.ai/guide" in labels for labels, _ in rest] == [False] * (2 + plan.hardware.nodes)

import subprocess
import sys

import pytest

from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.render.kubernetes import manifests
from specrecipe.render.kubernetes.container import container_named
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.render.kubernetes.server_template import server_template
from specrecipe.render.probe_bundle import probe_bundle
from specrecipe.tune.trial_key import trial_key
from tests.lab.pod_process import resolve
from tests.support.cluster import TWO_NODES, plan_of
from tests.support.recipes import MINIMAL

MISTAKES = [
    "priorityClassName: high",
    "spec: null",
    "spec: {containers: null}",
    "spec: {containers: {name: vllm}}",
    "spec: {containers: [{env: []}]}",
    "spec: {containers: [{name: vllm, image: other}]}",
    "spec: {containers: [{name: vllm, args: [--enforce-eager]}]}",
    "spec: {containers: [{name: vllm, $patch: delete}]}",
    "spec: {containers: [{name: gate, readinessProbe: null}]}",
    "spec: {containers: [{name: vllm, env: [{name: A, value: a}, {name: A, value: b}]}]}",
    "spec: {containers: [{name: vllm, env: [{name: A, value: {b: c}}]}]}",
    "spec: {volumes: [{name: a, $retainKeys: [name]}]}",
    "spec: {hostIPC: sure}",
    "spec: {restartPolicy: Never}",
    "spec: {containers: [{name: gate, env: [{name: GATE_SETTINGS, value: '{}'}]}]}",
    "spec: {containers: [{name: vllm, resources: {limits: {memory: 64GB}}}]}",
    "spec: {initContainers: [{name: vllm, image: a}]}",
    "spec: {volumes: [{name: gate-state, persistentVolumeClaim: {claimName: shared}}]}",
    "spec: {tolerations: [{$patch: replace}, {key: a}]}",
    "metadata: {annotations: {a b: c}}",
    "spec: {terminationGracePeriodSeconds: 10m}",
    "spec:\n      affinity:",
    "metadata: {labels: {app.kubernetes.io/name: mine}}",
    "metadata: {labels: {owner: a/b}}",
    "metadata: {annotations: {specrecipe/gate: open}}",
]


def patched(patch, path=None, **site):
    return plan_of(*filter(None, [path]), kubernetes={"pod_patch": patch, **site})


def for_vllm(**fields):
    return {"spec": {"containers": [{"name": "vllm", **fields}]}}


def job_pod(plan):
    return manifests(plan)["smoke-job.yaml"][-1]["spec"]["template"]


def trial_of(plan):
    return ScratchObjects(plan, probe_bundle(plan), "trial")


def test_every_mistake_is_worded_for_the_user(cli, write_recipe, snapshot):
    said = {}
    for patch in MISTAKES:
        result = cli("lint", write_recipe(f"{MINIMAL}\nkubernetes:\n  pod_patch:\n    {patch}\n"), "--format", "github")
        assert result.exit_code == 1
        said[patch] = result.stdout.strip().rpartition("::")[2]
    assert said == snapshot


def test_values_take_the_type_that_kubernetes_expects(write_recipe):
    patch = """
kubernetes:
  pod_patch:
    metadata: {annotations: {port: 8000, scrape: true}}
    spec:
      hostIPC: yes
      terminationGracePeriodSeconds: "600"
      volumes: [{name: a, secret: {secretName: "007", defaultMode: 0440}}]
      containers: [{name: vllm, env: [{name: A, value: 0.30}], livenessProbe: {httpGet: {port: 8000}}}]
"""
    template = server_template(build_plan(load_recipe(write_recipe(MINIMAL + patch))))
    spec, (vllm,) = template["spec"], template["spec"]["containers"]
    assert template["metadata"]["annotations"] == {"port": "8000", "scrape": "true"}
    assert (spec["hostIPC"], spec["terminationGracePeriodSeconds"]) == (True, 600)
    assert spec["volumes"][-1]["secret"] == {"secretName": "007", "defaultMode": 288}
    assert (vllm["env"][-1], vllm["livenessProbe"]["httpGet"]["port"]) == ({"name": "A", "value": "0.30"}, 8000)


def test_the_patches_of_a_recipe_and_its_site_both_count_and_findings_point_into_each(cli, write_recipe):
    own = for_vllm(env=[{"name": "A", "value": "1"}, {"name": "HF_HOME", "$patch": "delete"}, {"name": "VLLM_TYPO"}])
    recipe = write_recipe(f"{MINIMAL}\nkubernetes: {{pod_patch: {own}}}\n")
    theirs = for_vllm(env=[{"name": "VLLM_OTHER", "value": "2"}, {"name": "A", "value": "3"}])
    site = write_recipe({"kubernetes": {"pod_patch": {"spec": theirs["spec"] | {"affinity": None}}}}, "site")
    spec = server_template(build_plan(load_recipe(recipe, site)))["spec"]
    env = {each["name"]: each.get("value") for each in spec["containers"][0]["env"]}
    assert (env["A"], env["VLLM_OTHER"], "HF_HOME" in env, "affinity" in spec) == ("3", "2", False, False)
    findings = [line for line in cli("lint", recipe, "--site", site).stdout.splitlines() if "unknown-variable" in line]
    assert sorted(("site.yaml" in line, "VLLM_OTHER" in line) for line in findings) == [(False, False), (True, True)]


def test_another_source_takes_the_place_of_ours():
    patch = for_vllm(env=[{"name": "HF_HOME", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}])
    patch["spec"]["containers"][0]["livenessProbe"] = {"exec": {"command": ["true"]}}
    patch["spec"]["volumes"] = [{"name": "cache", "hostPath": {"path": "/nvme"}}]
    spec = server_template(patched(patch))["spec"]
    vllm = spec["containers"][0]
    assert (list(vllm["env"][0]), list(spec["volumes"][1])) == (["name", "valueFrom"], ["name", "hostPath"])
    assert sorted(vllm["livenessProbe"]) == ["exec", "failureThreshold", "periodSeconds", "timeoutSeconds"]


@pytest.mark.parametrize(
    "source",
    [
        {"envFrom": [{"secretRef": {"name": "keys"}}]},
        {"env": [{"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a"}}}]},
    ],
)
def test_the_gate_and_the_job_get_the_key_from_where_vllm_does(source):
    plan = patched(for_vllm(**source))
    ((field, (given,)),) = source.items()
    assert given in container_named(server_template(plan)["spec"], "gate")[field]
    assert given in job_pod(plan)["spec"]["containers"][0][field]


def test_a_key_that_refers_to_another_variable_brings_it_along():
    env = [
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}},
        {"name": "VLLM_API_KEY", "value": "$(KEY)"},
    ]
    gate = container_named(server_template(patched(for_vllm(env=env)))["spec"], "gate")
    assert resolve(gate, lambda _: "from-the-secret")[1]["VLLM_API_KEY"] == "from-the-secret"


def test_null_removes_a_label_from_the_pod_and_so_changes_its_revision():
    before, after = (
        server_template(patched(patch, labels={"team": "a"}))["metadata"]["labels"]
        for patch in ({}, {"metadata": {"labels": {"team": None}}})
    )
    assert {key for key in before if before[key] != after.get(key)} == {"team", "specrecipe/revision"}


def test_a_worker_gets_the_patch_and_neither_gate_nor_probe_nor_the_routers_labels():
    patch = for_vllm(livenessProbe={"failureThreshold": 9})
    patch["spec"] |= {"priorityClassName": "high"}
    patch["spec"]["containers"].append({"name": "gate", "resources": {"limits": {"cpu": 1}}})
    plan = patched(patch, TWO_NODES, server_labels={"pool": "a"})
    leader, worker = server_template(plan), server_template(plan, worker=True)
    (vllm,) = worker["spec"]["containers"]
    assert (worker["spec"]["priorityClassName"], "livenessProbe" in vllm) == ("high", False)
    assert container_named(leader["spec"], "gate")["resources"]["limits"] == {"memory": "1Gi", "cpu": "1"}
    pods = leader, worker, job_pod(plan), trial_of(plan).leader(None)
    assert ["pool" in pod["metadata"]["labels"] for pod in pods] == [True, False, False, False]


def test_a_trial_has_the_patch_and_no_gate_and_stays_on_its_node():
    terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [name]}]} for name in "ab"]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    plan = patched({"metadata": {"annotations": {"a": "b"}}, "spec": {"affinity": affinity, "serviceAccountName": "s"}})
    pod = trial_of(plan).leader("node-7")
    assert (pod["metadata"]["annotations"], pod["spec"]["serviceAccountName"]) == ({"a": "b"}, "s")
    assert [each["name"] for each in pod["spec"]["containers"]] == ["vllm"]
    assert str(pod["spec"]["affinity"]).count("node-7") == 2
    assert "node-7" not in str(server_template(plan))


def test_saved_trials_follow_the_patch_and_not_what_a_trial_never_sees():
    unseen = {"gate": False, "smoke_job": False, "autoscale": "external", "route": {"gateway": "a"}}
    plans = plan_of(), plan_of(kubernetes=unseen), patched({"spec": {"hostIPC": True}})
    first, second, third = (trial_key(plan, "a cluster") for plan in plans)
    assert first == second != third


@pytest.mark.parametrize("selector", [{"app.kubernetes.io/name": "vllm"}, {"team": "ml"}])
def test_a_wide_selector_takes_in_neither_the_job_nor_a_trial_and_the_policy_still_admits_them(selector):
    plan = plan_of(kubernetes={"selector": selector, "labels": {"team": "ml"}, "network_policy": {"allow": []}})
    trial = trial_of(plan)
    pods = server_template(plan), job_pod(plan), trial.leader(None), trial.probe("a")
    assert [selector.items() <= pod["metadata"]["labels"].items() for pod in pods] == [True, False, False, False]
    for policy, server, client in (
        (*manifests(plan)["network-policy.yaml"], *pods[:2]),
        (trial.supporting()[-1], *pods[2:]),
    ):
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= server["metadata"]["labels"].items()
        (peer,) = policy["spec"]["ingress"][0]["from"]
        assert peer["podSelector"]["matchLabels"].items() <= client["metadata"]["labels"].items()


def test_under_restricted_aiter_gets_a_writable_copy_of_the_images_kernels(tmp_path):
    for name in ("jit/module_moe.so", "jit/flydsl_cache/gemm/a.pkl", "jit/build/lock", "__init__.py"):
        (tmp_path / "image/aiter" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "image/aiter" / name).write_text("raise SystemExit('importing AITER needs a GPU')")
    restricted = {"security": {"profile": "restricted"}}
    spec = server_template(plan_of(kubernetes=restricted))["spec"]
    (copier,), env = spec["initContainers"], {each["name"]: each["value"] for each in spec["containers"][0]["env"]}
    *command, folder = copier["command"][1:]
    for image in ("no-aiter", "image", "image"):
        subprocess.run(
            [sys.executable, *command, f"{tmp_path}{folder}"], env={"PYTHONPATH": str(tmp_path / image)}, check=True
        )
    copied = {f"/{path.relative_to(tmp_path)}" for path in (tmp_path / "home").rglob("*") if path.is_file()}
    assert copied == {f"{env['AITER_JIT_DIR']}/module_moe.so", f"{env['FLYDSL_RUNTIME_CACHE_DIR']}/gemm/a.pkl"}
    own_folder = plan_of(kubernetes=restricted, vllm={"env": {"AITER_JIT_DIR": "/cache/aiter"}})
    assert ["initContainers" in server_template(plan)["spec"] for plan in (own_folder, plan_of())] == [False, False]

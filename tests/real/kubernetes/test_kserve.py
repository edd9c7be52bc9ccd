"""`render --as kserve` before KServe's real definition, and its pod once it lies over the preset."""

import json

import pytest

from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.render import kserve
from specrecipe.render.kubernetes import manifests
from tests.lab.control_plane import wait_for
from tests.lab.endpoints import EndpointHistory
from tests.lab.kserve import apply_as_kserve, pod_of
from tests.support.admission import POD_SECURITY_LEVELS, RECIPES, admit
from tests.support.cluster import GEMMA, SITE, TWO_NODES, WIDE_PATCH, custom_resources, gate_verdict, plan_of

ON_ONE_NODE = [path for path in RECIPES if path != TWO_NODES]


@pytest.fixture(scope="module")
def definition(control_plane, shared_data):
    with custom_resources(control_plane, *shared_data.glob("platforms/kserve/*_llminferenceservices.yaml")):
        yield


def server_of(plane, namespace, plan):
    """The pod and its server, which the API server has admitted."""
    pod = pod_of(plane, kserve.objects(plan)[0], namespace)
    admit(plane, namespace, [pod])
    return pod["spec"], pod["spec"]["containers"][0]


def test_every_recipe_is_accepted_and_keeps_its_command_and_gate_over_the_preset(control_plane, definition, namespace):
    objects = []
    for plan in map(plan_of, ON_ONE_NODE):
        service, *others = kserve.objects(plan)
        pod = pod_of(control_plane, service, namespace)
        objects += [service, *others, pod]
        server, gate = pod["spec"]["containers"]
        usual, usual_gate = manifests(plan)["deployment.yaml"][0]["spec"]["template"]["spec"]["containers"]
        server["args"].remove(f"publishers/{namespace}/models/{plan.served_name}")
        kept = ("image", "command", "args", "resources", "lifecycle", "startupProbe", "readinessProbe", "livenessProbe")
        assert ([server[key] for key in kept], gate) == ([usual[key] for key in kept], usual_gate)
    admit(control_plane, namespace, objects)


@pytest.mark.parametrize("profile", POD_SECURITY_LEVELS)
def test_a_site_and_a_patch_are_accepted_at_their_security_level(control_plane, definition, new_namespace, profile):
    namespace = new_namespace(POD_SECURITY_LEVELS[profile])
    site = {"namespace": None, "monitoring": False, "security": {"profile": profile}, "pod_patch": WIDE_PATCH}
    objects = kserve.objects(plan_of(GEMMA, SITE, name="x" * 63, kubernetes=site))
    pod = pod_of(control_plane, objects[0], namespace)
    admit(control_plane, namespace, [*objects, pod])
    context = pod["spec"]["containers"][0]["securityContext"]
    assert (context["runAsNonRoot"], context["readOnlyRootFilesystem"]) == (profile == "restricted", False)
    assert ("ALL" in context["capabilities"]["drop"]) == (profile == "restricted")
    assert (context["seccompProfile"]["type"] == "Unconfined") == (profile == "vendor")


def test_the_definition_would_refuse_a_field_that_it_lacks(control_plane, definition, namespace):
    service = kserve.objects(plan_of())[0]
    service["spec"]["rolloutStrategy"] = {"maxSurge": 0}
    assert "unknown field" in admit(control_plane, namespace, [service], check=False).stderr


def test_shared_memory_the_hub_cache_and_the_grace_period_are_the_recipes(control_plane, namespace):
    pod, server = server_of(control_plane, namespace, plan_of(kubernetes={"resources": {"shared_memory": "20Gi"}}))
    in_memory = [one for one in pod["volumes"] if one.get("emptyDir", {}).get("medium")]
    assert in_memory == [{"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": "20Gi"}}]
    assert {"name": "dshm", "mountPath": "/dev/shm"} in server["volumeMounts"]
    env = {one["name"]: one["value"] for one in server["env"]}
    assert env["HF_HUB_CACHE"] == "$(HF_HOME)/hub"
    assert list(env).index("HF_HOME") < list(env).index("HF_HUB_CACHE")  # or the kubelet would not expand it
    assert pod["terminationGracePeriodSeconds"] > int(server["args"][server["args"].index("--shutdown-timeout") + 1])


def test_a_patch_may_use_the_presets_names_and_paths_and_ask_for_privileges(control_plane, new_namespace):
    sources = {"model-cache": {"persistentVolumeClaim": {"claimName": "a"}}, "dshm": {"hostPath": {"path": "/dev/shm"}}}
    paths = {"model-cache": "/models", "dshm": "/dev/shm"}
    vllm = {
        "name": "vllm",
        "securityContext": {"capabilities": {"add": ["CAP_SYS_ADMIN"]}},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in paths.items()],
    }
    patch = {"spec": {"containers": [vllm], "volumes": [{"name": name, **one} for name, one in sources.items()]}}
    pod, server = server_of(control_plane, new_namespace("privileged"), plan_of(kubernetes={"pod_patch": patch}))
    volumes = {one.pop("name"): one for one in pod["volumes"]}
    mounted = {one["mountPath"]: volumes[one["name"]] for one in server["volumeMounts"]}
    assert {name: mounted[path] for name, path in paths.items()} == sources


def test_braces_come_through_gos_templates_as_they_were_written(control_plane, namespace):
    texts = ["{{ messages[0]['content'] }}", '{{{"a"}}}', "{{- .Name }}", "{{`{{`}}", "a {", "{{"]
    env = {f"V{number}": text for number, text in enumerate(texts)}
    request = {"stop": ["{{ end }}"]}
    plan = plan_of(vllm={"env": env, "args": {"chat-template": texts[0]}}, smoke={"request": request})
    pod, server = server_of(control_plane, namespace, plan)
    assert texts[0] in server["args"]
    assert env.items() <= {one["name"]: one["value"] for one in server["env"]}.items()
    (settings,) = (one["value"] for one in pod["containers"][1]["env"] if one["name"] == "GATE_SETTINGS")
    assert json.loads(settings)["request"]["stop"] == request["stop"]


def test_the_gate_holds_a_bad_revision_while_the_old_pod_serves(control_plane, namespace, start_node, small_recipe):
    def apply(length):
        path = small_recipe(speculation={"method": "ngram", "proposal_length": length}, kubernetes={"gate": True})
        apply_as_kserve(control_plane, namespace, kserve.objects(build_plan(load_recipe(path))))

    node = start_node(when={"4": {"output": "garbled"}})
    with EndpointHistory(control_plane, namespace, "small") as endpoints:
        apply(3)
        (good,) = wait_for(lambda: endpoints.now, "a pod in the Service")
        apply(4)
        (bad,) = wait_for(lambda: [pod for pod in node.pods if pod.name != good], "the new pod")
        wait_for(lambda: gate_verdict(bad).is_final and bad.containers["main"].ready, "its verdict")
        assert (gate_verdict(bad).state, endpoints.now, endpoints.ever) == ("fail", {good}, {good})

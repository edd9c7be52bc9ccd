"""What the Kubernetes tests share."""

import base64
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from specrecipe.base.gate_protocol import VERDICT_PATH, GateVerdict
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.recipe.sections.kubernetes_names import GATE_PORT
from tests.lab.control_plane import wait_for
from tests.lab.direct_http import open_directly
from tests.support.paths import ROOT

MI300X, MI355X = "74a1", "75a3"
GEMMA = ROOT / "recipes" / "gemma4-mtp.yaml"
TWO_NODES = ROOT / "recipes" / "deepseek-r1-mtp-2node.yaml"
CPU = ROOT / "recipes" / "smollm2-cpu.yaml"
SITE = ROOT / "k8s" / "site.yaml"
WIDE_PATCH = {
    "metadata": {"annotations": {"example.com/owner": "ml"}, "labels": {"tier": "gold"}},
    "spec": {
        "automountServiceAccountToken": True,
        "initContainers": [{"name": "fetch", "image": "example.com/fetch:1", "command": ["python3", "-c", "pass"]}],
        "containers": [
            {
                "name": "vllm",
                "env": [{"name": "ZONE", "value": "a"}, {"name": "HF_HOME", "value": "/templates/hub"}],
                "volumeMounts": [{"name": "templates", "mountPath": "/templates"}],
                "livenessProbe": {"failureThreshold": 60},
            },
            {
                "name": "sidecar",
                "image": "example.com/logs:1",
                "command": ["python3", "-c", "import signal; signal.pause()"],
            },
        ],
        "volumes": [{"name": "templates", "configMap": {"name": "templates"}}],
    },
}


def plan_of(path=GEMMA, site=None, **changes):
    loaded = load_recipe(path, site)
    return build_plan(loaded.changed(changes) if changes else loaded, loaded.folder)


def image_of(vllm, python=sys.executable):
    """What a stand-in node runs for the serving image's commands."""
    return {"vllm": [Path(vllm)], "python3": [python]}


def gate_verdict(pod):
    """Of a pod on a stand-in node. A gate that does not answer yet is still testing."""
    try:
        with open_directly(pod.url(GATE_PORT) + VERDICT_PATH, timeout=10) as response:
            return GateVerdict.from_json(response.read())
    except OSError:
        return GateVerdict()


def follow_the_step(plane, namespace, said):
    """Run the pipeline that render printed, with the lab's kubectl and kubeconfig."""
    own = shlex.join([*map(str, plane.kubectl_command), "-n", namespace])
    step = said.partition("run:\n")[2].splitlines()[0].replace("kubectl ", f"{own} ")
    subprocess.run(["bash", "-o", "pipefail", "-c", step], check=True, capture_output=True)


def create_secret(plane, namespace, name, **values):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    plane.request("POST", f"/api/v1/namespaces/{namespace}/secrets", {"metadata": {"name": name}, "data": data})


def create_claim(plane, namespace, name):
    """Bound from the start, as the scheduler demands. `Node.claims` says which folder stands for it."""
    volume, size = f"{namespace}-{name}", {"storage": "1Gi"}
    spec = {"accessModes": ["ReadWriteMany"], "capacity": size, "hostPath": {"path": "/unused"}}
    plane.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": volume}, "spec": spec})
    metadata = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": size}, "volumeName": volume}
    claim = {"metadata": metadata, "spec": spec}
    plane.request("POST", f"/api/v1/namespaces/{namespace}/persistentvolumeclaims", claim)


def launcher_kubeconfig(plane, namespace, *, may_list_nodes=True):
    """Credentials with the shipped RBAC and nothing more, set up as its header says."""
    plane.kubectl("apply", "-n", namespace, "-f", ROOT / "k8s" / "rbac" / "launcher.yaml")
    if may_list_nodes:
        binding = ["--clusterrole", "specrecipe-nodes", "--serviceaccount", f"{namespace}:specrecipe"]
        plane.kubectl("create", "clusterrolebinding", f"specrecipe-{namespace}", *binding)
    token = plane.request("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/specrecipe/token", {"spec": {}})
    return plane.write_kubeconfig("specrecipe", token["status"]["token"], namespace)


def everything_in(plane, namespace):
    """The objects of the kinds that a trial creates."""
    policies = plane.request("GET", f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")["items"]
    found = plane.items("pods", namespace) + plane.items("configmaps", namespace) + policies
    return sorted((each["metadata"]["name"], each["metadata"]["resourceVersion"]) for each in found)


@contextmanager
def custom_resources(plane, *definitions):
    """Removed again, since other tests need a cluster without them."""
    files = [f"--filename={each}" for each in definitions]
    created = plane.kubectl("create", *files, "-o", "name").stdout.split()
    established = ["wait", "--for=condition=Established", *files]
    wait_for(lambda: plane.kubectl(*established, check=False).returncode == 0, "the CRDs")
    try:
        yield
    finally:
        plane.kubectl("delete", *files)
        groups = {name.partition("/")[2].partition(".")[2] for name in created}
        wait_for(lambda: not any(plane.request("GET", f"/apis/{group}") for group in groups), "the CRDs to go")


@contextmanager
def fresh_namespace(plane, level="baseline"):
    """Emptied of pods afterwards, which would otherwise take the next test's nodes."""
    name = plane.create_namespace(level)
    try:
        yield name
    finally:
        empty_namespace(plane, name)


def empty_namespace(plane, name):
    def emptied():
        for group, resource in (("apps", "deployments"), ("apps", "replicasets"), ("batch", "jobs")):
            plane.request("DELETE", f"/apis/{group}/v1/namespaces/{name}/{resource}")
        return not plane.request("DELETE", f"/api/v1/namespaces/{name}/pods", {"gracePeriodSeconds": 0})["items"]

    wait_for(emptied, "the namespace to empty")

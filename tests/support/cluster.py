"""What the Kubernetes tests share."""

import sys
from contextlib import contextmanager
from pathlib import Path

from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from tests.lab.control_plane import wait_for
from tests.support.paths import ROOT

MI300X, MI355X = "74a1", "75a3"
GEMMA = ROOT / "recipes" / "gemma4-mtp.yaml"
TWO_NODES = ROOT / "recipes" / "deepseek-r1-mtp-2node.yaml"
CPU = ROOT / "recipes" / "smollm2-cpu.yaml"
SITE = ROOT / "k8s" / "site.yaml"


def plan_of(path=GEMMA, site=None, **changes):
    loaded = load_recipe(path, site)
    return build_plan(loaded.changed(changes) if changes else loaded, loaded.folder)


def image_of(vllm, python=sys.executable):
    """What a stand-in node runs for the serving image's commands."""
    return {"vllm": [Path(vllm)], "python3": [python]}


def everything_in(plane, namespace):
    """The objects of the kinds that a trial creates."""
    policies = plane.request("GET", f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")["items"]
    found = plane.items("pods", namespace) + plane.items("configmaps", namespace) + policies
    return sorted((each["metadata"]["name"], each["metadata"]["resourceVersion"]) for each in found)


@contextmanager
def fresh_namespace(plane, level="baseline"):
    """Emptied of pods afterwards, which would otherwise take the next test's nodes."""
    name = plane.create_namespace(level)

    def emptied():
        for group, resource in (("apps", "deployments"), ("apps", "replicasets"), ("batch", "jobs")):
            plane.request("DELETE", f"/apis/{group}/v1/namespaces/{name}/{resource}")
        return not plane.request("DELETE", f"/api/v1/namespaces/{name}/pods", {"gracePeriodSeconds": 0})["items"]

    try:
        yield name
    finally:
        wait_for(emptied, "the namespace to empty")

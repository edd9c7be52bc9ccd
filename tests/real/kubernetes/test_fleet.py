"""What diff foretells, against what the real Deployment and EndpointSlice controllers then do."""

import json
import re
import shlex
from contextlib import ExitStack
from itertools import count

import pytest

from tests.lab.control_plane import wait_for
from tests.lab.endpoints import EndpointHistory
from tests.lab.node import node_object
from tests.support.cluster import MI300X
from tests.support.recipes import recipe_with
from tests.support.repository import Repository

ADDRESSES = (f"10.1.{number // 250}.{number % 250 + 1}" for number in count())


class Site:
    """A namespace that follows one site's output. Its pods run nothing, and turn ready when the test says so."""

    def __init__(self, cli, plane, namespace, flags, out):
        self.cli, self.plane, self.namespace, self.flags, self.out = cli, plane, namespace, flags, out

    def foretold(self, *flags):
        ran = self.cli("diff", "recipes", "--base", "HEAD", *self.flags, *flags, "--format", "json")
        assert ran.exit_code == 0, ran.stderr
        return {each["name"]: each for each in json.loads(ran.stdout)["recipes"]}

    def render(self):
        ran = self.cli("render", "recipes", *self.flags, "--out", self.out, "--prune")
        assert ran.exit_code == 0, ran.stderr
        return re.findall(r"^  kubectl (.* delete .*)", ran.stderr, re.MULTILINE)

    def deploy(self):
        """The names of the services whose pods were replaced, and of those that had no pod for a moment."""
        before = self._servers()
        with ExitStack() as stack:
            watches = {name: stack.enter_context(EndpointHistory(self.plane, self.namespace, name)) for name in before}
            deletions = self.render()
            self.plane.kubectl("apply", "-k", self.out)
            for deletion in deletions:
                self.plane.kubectl(*shlex.split(deletion))
            wait_for(lambda: self._has_settled(watches), "the rollouts to end")
        after = self._servers()
        restarted = {name for name in before.keys() & after.keys() if not before[name] & after[name]}
        return restarted, {name for name, watch in watches.items() if set() in watch.history}

    def _pods(self):
        pods = self.plane.items("pods", self.namespace)
        return [pod for pod in pods if pod["spec"]["containers"][0]["name"] == "vllm"]

    def _servers(self):
        names = {}
        for pod in self._pods():
            names.setdefault(pod["metadata"]["name"].rsplit("-", 2)[0], set()).add(pod["metadata"]["name"])
        return names

    def _has_settled(self, watches):
        pods, path = self._pods(), f"/api/v1/namespaces/{self.namespace}/pods"
        stopping = {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]}
        for name in stopping:
            self.plane.request("DELETE", f"{path}/{name}", {"gracePeriodSeconds": 0})
        # A real server takes minutes to start, so the endpoints lose a stopped pod before they gain its successor.
        serving = set().union(*(watch.now for watch in watches.values()))
        if stopping or serving - {pod["metadata"]["name"] for pod in pods}:
            return False
        for pod in (pod for pod in pods if pod["spec"].get("nodeName") and "podIP" not in pod["status"]):
            status = {"phase": "Running", "podIP": next(ADDRESSES), "conditions": [{"type": "Ready", "status": "True"}]}
            self.plane.request("PATCH", f"{path}/{pod['metadata']['name']}/status", {"status": status})
        deployments = self.plane.request("GET", f"/apis/apps/v1/namespaces/{self.namespace}/deployments")["items"]
        wanted = {each["metadata"]["name"]: each["spec"]["replicas"] for each in deployments}
        is_served = all(len(watch.now) == wanted.get(name, 0) for name, watch in watches.items())
        return all(map(has_rolled_out, deployments)) and len(pods) == sum(wanted.values()) and is_served


def has_rolled_out(deployment):
    status, wanted = deployment["status"], deployment["spec"]["replicas"]
    counts = {status.get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")}
    return status.get("observedGeneration") == deployment["metadata"]["generation"] and counts == {wanted}


def names_with(key, foretold):
    return {name for name, recipe in foretold.items() if recipe[key]}


@pytest.fixture
def new_site(cli, control_plane, new_namespace, add_bare_node, write_recipe):
    for index in range(4):
        add_bare_node(node_object(f"fleet-{index}", MI300X))

    def new(name, *sites):
        namespace = new_namespace()
        lab = write_recipe({"kubernetes": {"namespace": namespace, "monitoring": False}}, f"lab-{name}")
        flags = [word for site in (*sites, lab) for word in ("--site", site)]
        return Site(cli, control_plane, namespace, flags, f"deploy/{name}")

    return new


def test_a_month_of_the_example_fleet(new_site, tmp_path, monkeypatch):
    repository = Repository.from_example(tmp_path / "fleet")
    monkeypatch.chdir(repository.root)
    edit = repository.replace
    sites = {name: new_site(name, f"sites/{name}.yaml") for name in ("staging", "prod")}
    edit("recipes/bases/common.yaml", "0.35.0", "0.34.0")
    for site in sites.values():
        site.deploy()
    repository.commit()

    def merge(**expected):
        """For each site: how each recipe changes, with ! where its servers restart."""
        for name, site in sites.items():
            foretold = site.foretold()
            assert foretold == site.foretold("--out", site.out)
            assert site.deploy() == (names_with("restarts", foretold), names_with("downtime", foretold))
            assert {key: one["change"] + "!" * one["restarts"] for key, one in foretold.items()} == expected[name]
        repository.commit()

    (repository.root / "recipes/extract.yaml").write_text(
        "recipe: 1\nextends: bases/common.yaml\ntarget: {model: Qwen/Qwen3-8B}\n"
        "speculation: {method: ngram, proposal_length: 4}\n"
    )
    merge(staging={"extract": "added"}, prod={"extract": "added"})

    all_three = dict.fromkeys(("chat", "code", "extract"), "changed!")
    edit("sites/staging.yaml", "kubernetes:", "vllm: {version: 0.35.0}\nkubernetes:")
    merge(staging=all_three, prod={})
    edit("sites/staging.yaml", "vllm: {version: 0.35.0}\n", "")
    edit("recipes/bases/common.yaml", "0.34.0", "0.35.0")
    merge(staging={}, prod=all_three)

    edit("recipes/code.yaml", "dflash", "eagle3")
    edit("recipes/code.yaml", "z-lab/Qwen3-8B-DFlash-b16", "RedHatAI/Qwen3-8B-Thinking-speculator.eagle3")
    merge(staging={"code": "changed!"}, prod={"code": "changed!"})

    edit(
        "sites/prod.yaml",
        "replicas: 3, rollout: surge}",
        "replicas: 4}\n    smoke: {expect: {min_tokens_per_second: 90}}",
    )
    edit("recipes/chat.yaml", "32K", "32768")
    merge(staging={}, prod={"chat": "changed"})

    edit("recipes/chat.yaml", "method: mtp", "method: none")
    merge(staging={"chat": "changed!"}, prod={"chat": "changed!"})

    repository.git("rm", "-q", "recipes/code.yaml")
    merge(staging={"code": "removed"}, prod={"code": "removed"})
    assert sorted(path.name for path in (repository.root / "deploy/prod").iterdir()) == [
        "Kustomization",
        "chat",
        "extract",
    ]


def test_downtime_and_refused_changes_at_the_edges(new_site, control_plane, write_recipe, tmp_path, monkeypatch):
    def write(side):
        for name, sides in cases.items():
            write_recipe(recipe_with(kubernetes=sides[side] | {"smoke_job": False}), f"fleet/recipes/{name}")

    restart, team = {"startup_timeout": 900}, {"replicas": 2, "selector": {"app": "ours"}}
    cases = {
        "grows": ({}, restart | {"replicas": 2}),
        "shrinks": ({"replicas": 2}, restart),
        "surges": ({}, restart | {"rollout": "surge"}),
        "port": ({"replicas": 2, "service": {"port": 80}}, {"replicas": 2, "service": {"port": 80}, "port": 8080}),
        "labels": ({"replicas": 2}, {"replicas": 2, "labels": {"team": "ml"}}),
        "annotated": ({}, {"service": {"patch": {"metadata": {"annotations": {"owner": "ml"}}}}}),
    }
    write(0)
    repository, site = Repository(tmp_path / "fleet"), new_site("edges")
    monkeypatch.chdir(repository.root)
    site.deploy()
    repository.commit()
    write(1)
    foretold = site.foretold()
    assert site.deploy() == (names_with("restarts", foretold), names_with("downtime", foretold))
    assert (names_with("restarts", foretold), names_with("downtime", foretold)) == (
        cases.keys() - {"annotated"},
        {"shrinks"},
    )

    repository.commit()
    cases = {"grows": (team,), "annotated": ({"service": {"patch": {"spec": {"clusterIP": "None"}}}},)}
    write(0)
    warned = {name for name, one in site.foretold().items() if one["warnings"][0]["kind"] == "cannot-change-in-place"}
    site.render()
    refusal = control_plane.kubectl("apply", "-k", site.out, check=False).stderr
    assert warned == set(re.findall(r'(?:Deployment(?:\.apps)?|Service) "(\w+)" is invalid', refusal)) == cases.keys()

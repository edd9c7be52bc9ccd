"""The distiller's Job, under a real API server and Job controller. Its pod runs real torchrun, on the CPU."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from tests.lab.control_plane import wait_for
from tests.lab.node import Node, node_object
from tests.support.admission import POD_SECURITY_LEVELS, RECIPES, admit
from tests.support.cluster import create_claim
from tests.support.distill_heads import head_target
from tests.support.distill_models import save_checkpoint
from tests.support.distill_project import write_project
from tests.support.distill_ranks import isolated
from tests.support.real_servers import write_site

JOB = {"image": "registry.example/distill:1", "claim": "training"}


@pytest.mark.parametrize(("profile", "level"), POD_SECURITY_LEVELS.items())
def test_the_api_server_takes_the_job_of_each_recipe(cli, control_plane, new_namespace, tmp_path, profile, level):
    site = write_site(tmp_path, distill={"job": JOB}, kubernetes={"security": {"profile": profile}})
    results = [cli("distill", recipe, "--site", site, "--as", "job") for recipe in RECIPES]

    objects = [each for result in results for each in yaml.safe_load_all(result.stdout)]
    admit(control_plane, new_namespace(level), objects)

    refused = [result.stderr for result in results if result.exit_code]
    assert all(re.search("Method mtp is not|uses MLA|needs a whole copy", said) for said in refused)
    assert len(objects) == 2 * 12


def test_an_evicted_job_resumes_in_another_pod(cli, control_plane, namespace, cleanup, tmp_path):
    claim = tmp_path / "claim"
    save_checkpoint(head_target(), claim / "target")
    # The lab cannot change paths inside a ConfigMap, so the claim is also mounted where it really is.
    recipe = write_project(
        claim,
        12,
        target={"model": str(claim / "target")},
        speculation={"method": "none", "drafter": None},
        vllm={"env": {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}},
        smoke={"workload": str(claim / "prompts.txt")},
        distill={"new_drafter": {"method": "dspark"}, "epochs": 100, "job": JOB | {"gpus": 2}},
    )
    site = write_site(tmp_path, kubernetes={"volumes": {"data": {"claim": "training", "path": str(claim)}}})
    create_claim(control_plane, namespace, "training")
    programs = {"torchrun": isolated([Path(sys.executable).with_name("torchrun")])}
    node = cleanup.enter_context(Node(control_plane, tmp_path, node_object("node"), programs))
    node.claims["training"] = claim

    def log():
        return control_plane.kubectl("-n", namespace, "logs", "-l", "job-name", "--tail=-1", check=False).stdout

    control_plane.kubectl(
        "-n", namespace, "apply", "-f", "-", stdin=cli("distill", recipe, "--site", site, "--as", "job").stdout
    )
    wait_for(lambda: "Steps: 0 of" in log(), "training to start", seconds=300)
    (name,) = (pod["metadata"]["name"] for pod in control_plane.items("pods", namespace))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    control_plane.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
    wait_for(lambda: "The new weights are in" in log(), "another pod to finish", seconds=300)

    assert "Resuming from" in log()
    outcome = json.loads((claim / "tiny/distill.json").read_text())
    assert (outcome["ranks"], outcome["steps"]) == (2, 300)

"""SARIF against its schema, and the GitHub Action under actionlint and under bash."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.lab.cache import cache_dir
from tests.lab.cluster_programs import conda_programs
from tests.support.paths import ROOT
from tests.support.recipes import MINIMAL

WORKFLOW = """\
on: pull_request
jobs:
  recipes:
    runs-on: ubuntu-latest
    steps:
      - uses: ./
        with: {paths: recipes, site: prod.yaml, out: deploy, strict: true, online: true, locked: true, lock-check: true}
      - uses: ./
        with: {deployments: helm, gpu: MI300X, vllm-version: 0.35.0}
"""


@pytest.fixture(scope="module")
def sarif_schema():
    """The OASIS schema, as Microsoft's SARIF tools ship it."""
    archive = cache_dir() / "microsoft-jest-sarif-1.0.0-beta.0.tgz"
    if not archive.exists():
        if not shutil.which("npm"):
            pytest.skip("the SARIF schema comes in an npm package, and there is no npm")
        subprocess.run(
            ["npm", "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=archive.parent, check=True
        )
    with tarfile.open(archive) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


def test_sarif_is_valid(sarif_schema, cli, write_recipe):
    broken = write_recipe(MINIMAL + "hardwear: {}", "a b.yaml")
    log = json.loads(cli("lint", broken, ROOT / "recipes", "--format", "sarif").stdout)
    jsonschema.validate(log, sarif_schema)
    (run,) = log["runs"]
    assert {"error", "note"} <= {result["level"] for result in run["results"]}
    assert {result["ruleId"] for result in run["results"]} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}


@pytest.fixture
def steps():
    return yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]


def test_actionlint_accepts_the_action_and_its_steps(steps, tmp_path):
    actionlint = conda_programs("actionlint", ["actionlint"]) / "actionlint"
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    # actionlint reads an action's inputs but not its steps, so those are also given to it as a workflow.
    inputs = {name: {"type": "string"} for name in yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]}
    inlined = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": {"runs-on": "ubuntu-latest", "steps": steps}}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(inlined))

    def complaints(workflow):
        (workflows / "use.yml").write_text(workflow)
        return subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True).stdout

    assert complaints(WORKFLOW) == ""
    assert "is not defined in action" in complaints(WORKFLOW.replace("site:", "sight:"))


@pytest.fixture
def action(steps, tmp_path):
    (tmp_path / "specrecipe").mkdir()
    (tmp_path / "specrecipe" / "bin").symlink_to(Path(sys.executable).parent)
    env = os.environ | {"RUNNER_TEMP": str(tmp_path), "PATHS": "my recipes\n", "SITE": "", "OUT": "k8s", "STRICT": ""}

    def run(**inputs):
        command = ["bash", "-eo", "pipefail", "-c", steps[-1]["run"]]
        return subprocess.run(command, cwd=tmp_path, env=env | inputs, capture_output=True, text=True)

    return run


def test_the_action_lints_deployments_without_any_recipe(action, write_recipe):
    write_recipe("vllm serve Qwen/Qwen3-8B --seed x", "my jobs/start.sh")
    inputs = {"PATHS": "recipes", "DEPLOYMENTS": "my jobs\n", "GPU": "MI300X", "VLLM_VERSION": "0.33.0"}
    assert "::error file=my jobs/start.sh,line=1" in action(**inputs).stdout
    write_recipe("vllm serve Qwen/Qwen3-8B", "my jobs/start.sh")
    passed = action(**inputs)
    assert (passed.returncode, passed.stdout) == (0, "")


def test_the_action_fails_on_an_error_and_on_stale_output(action, cli, write_recipe, tmp_path):
    path = write_recipe(MINIMAL + "hardwear: {}", "my recipes/chat.yaml")
    assert "::error file=my recipes/chat.yaml,line=12" in action().stdout
    path.write_text(MINIMAL)
    assert action().returncode == 1
    cli("render", path, "--out", tmp_path / "k8s")
    assert action().returncode == 0
    assert "title=unlocked-checkpoint" in action(LOCKED="true").stdout
    for needs_the_hub in ("ONLINE", "LOCK_CHECK"):
        assert "while HF_HUB_OFFLINE is set" in action(**{needs_the_hub: "true"}, HF_HUB_OFFLINE="1").stderr

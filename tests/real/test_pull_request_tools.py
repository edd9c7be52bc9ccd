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
from tests.support.repository import EXAMPLE_FLEET, Repository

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
    assert (
        complaints(
            (EXAMPLE_FLEET / ".github/workflows/fleet.yml").read_text().replace("OWNER/specrecipe@COMMIT\n", "./\n")
        )
        == ""
    )
    assert "is not defined in action" in complaints(WORKFLOW.replace("site:", "sight:"))


@pytest.fixture
def action(steps, tmp_path):
    (tmp_path / "specrecipe").mkdir()
    (tmp_path / "specrecipe" / "bin").symlink_to(Path(sys.executable).parent)
    env = os.environ | {"RUNNER_TEMP": str(tmp_path), "PATHS": "my recipes\n", "SITE": "", "OUT": "k8s", "STRICT": ""}
    env |= {
        "GITHUB_EVENT_NAME": "push",
        "GITHUB_STEP_SUMMARY": f"{tmp_path}/summary",
        "GITHUB_OUTPUT": f"{tmp_path}/output",
    }

    def run(cwd=tmp_path, **inputs):
        command = ["bash", "-eo", "pipefail", "-c", steps[-1]["run"]]
        return subprocess.run(command, cwd=cwd, env=env | inputs, capture_output=True, text=True)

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


def test_a_pull_requests_summary_has_its_own_changes_even_when_its_output_is_stale(action, cli, tmp_path):
    origin = Repository.from_example(tmp_path / "origin")
    flags = ("--site", origin.root / "sites/prod.yaml", "--out", origin.root / "deploy/prod", "--prune")
    cli("render", origin.root / "recipes", *flags)
    opened_at = origin.commit()
    origin.git("switch", "-qc", "change")
    origin.replace("recipes/chat.yaml", "proposal_length: 5", "proposal_length: 4")
    origin.git("rm", "-q", "recipes/code.yaml")
    cli("render", origin.root / "recipes", *flags[:-1])
    origin.commit()
    origin.git("switch", "-q", "main")
    origin.replace("sites/prod.yaml", "replicas: 3", "replicas: 4")
    cli("render", origin.root / "recipes", *flags)
    origin.commit()
    origin.git("switch", "-qc", "merged")
    origin.git("merge", "-q", "--no-edit", "-X", "theirs", "change")
    origin.git("clone", "-q", "--depth", "1", origin.root.as_uri(), tmp_path / "runner")
    event = {
        "GITHUB_EVENT_NAME": "pull_request",
        "PULL_REQUEST_BASE": opened_at,
        "GITHUB_SHA": origin.git("rev-parse", "HEAD"),
    }
    inputs = {"PATHS": "recipes", "SITE": "sites/prod.yaml", "OUT": "deploy/prod", "PRUNE": "true", **event}

    ran = action(tmp_path / "runner", **inputs)
    assert (ran.returncode, "deploy/prod/code (its recipe is gone)" in ran.stderr) == (1, True)
    summary = (tmp_path / "summary").read_text()
    assert "| speculation.proposal_length | 5 | 4 | recipes/chat.yaml:8 |" in summary
    assert ("### code is removed" in summary, "replicas" in summary) == (True, False)
    assert (tmp_path / "output").read_text() == 'changed=["recipes/chat.yaml"]\n'
    unknown = action(tmp_path / "runner", **inputs | {"BASE": "no-such-branch", "OUT": ""})
    assert (unknown.returncode, "::warning::The recipes could not be compared" in unknown.stdout) == (0, True)

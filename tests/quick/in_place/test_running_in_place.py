import json

import pytest

from specrecipe import lint_paths
from specrecipe.author.importing import import_recipe
from specrecipe.recipe.reader import read_source
from tests.support.checkpoints import BODY, DENSE
from tests.support.deployment_forms import FORMS, Server, deployment
from tests.support.over_limit import write_case
from tests.support.paths import ROOT, SHARED_CASES
from tests.support.recipes import MINIMAL

BROKEN = deployment(Server(flags={"max-num-seqz": "8"}))["deploy.yaml"]
CASES = SHARED_CASES / "deployments"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_standard_input_in_each_format(cli):
    line = BROKEN.splitlines().index('        - "--max-num-seqz"') + 1
    shown = {name: cli("lint", "-", "--format", name, stdin=BROKEN) for name in ("text", "github", "json", "sarif")}
    assert {result.exit_code for result in shown.values()} == {1}
    assert f"standard input:{line}:" in shown["text"].stdout
    assert f"::error file=standard input,line={line}," in shown["github"].stdout
    assert json.loads(shown["json"].stdout)["findings"][-1]["line"] == line
    result = json.loads(shown["sarif"].stdout)["runs"][0]["results"][-1]
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == line
    assert "Checked 1 server in 1 deployment file: 1 error" in shown["text"].stderr


def test_text_shows_an_error_before_the_warning_of_an_earlier_line(cli):
    findings = json.loads(cli("lint", "-", "--format", "json", stdin=BROKEN).stdout)["findings"]
    assert (findings[0]["severity"], findings[-1]["severity"]) == ("warning", "error")
    assert "error[" in cli("lint", "-", stdin=BROKEN).stdout.splitlines()[0]


@pytest.mark.parametrize("text", ["", "apiVersion: v1\nkind: Service\n", "echo hello"])
def test_input_without_a_server_is_no_pass(text, cli):
    assert cli("lint", "-", stdin=text).exit_code == 2


def test_a_folder_gives_its_deployments_only_with_all(cli, write_recipe):
    write_recipe(BROKEN, "deploy.yaml")
    write_recipe("vllm serve Qwen/Qwen3-8B -tp 3", "jobs/start.sh")
    write_recipe("image: vllm/vllm-openai-rocm\nmodel: a/b\nreplicas: 2", "values.yaml")
    write_recipe("pip install vllm", "install.sh")
    assert "Pass --all" in cli("lint", ".").stderr
    assert cli("render", write_recipe(MINIMAL), "--out", "k8s").exit_code == 0
    plain = cli("lint", ".")
    assert (plain.exit_code, "Pass --all" in plain.stderr) == (0, True)
    assert "Checked 1 recipe and 2 servers in 2 deployment files: 2 errors" in cli("lint", "--all", ".").stderr


def test_render_says_what_to_do_with_a_manifest(cli, write_recipe):
    result = cli("render", write_recipe(BROKEN, "deploy.yaml"))
    assert (result.exit_code, "specrecipe import" in result.stderr) == (1, True)


def test_online_and_a_lock_give_a_deployment_its_facts(cli, hub, write_recipe):
    hub.publish("acme/chat", DENSE, BODY)
    write_recipe("vllm serve acme/chat --max-model-len 9000000", "start.sh")
    assert cli("lint", "start.sh").exit_code == 0
    assert "unlocked-checkpoint" in cli("lint", "start.sh", "--locked").stdout
    assert "context-too-long" in cli("lint", "start.sh", "--online").stdout
    assert cli("lock", "start.sh").exit_code == 0
    assert "context-too-long" in cli("lint", "start.sh").stdout


def test_what_render_writes_has_no_finding_of_a_foreign_pod():
    files = sorted((ROOT / "k8s").glob("*/deployment.yaml"))
    assert files
    assert [one for one in lint_paths(*files) if one.severity != "note"] == []


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
@pytest.mark.parametrize(
    "saved", [lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")]
)
def test_a_file_from_windows_gives_the_same_findings(form, saved, tmp_path):
    def found():
        return [(one.rule, one.line, one.column) for one in lint_paths(path, gpu="MI300X")]

    files = form(Server(flags={"max-num-seqz": "8", "seed": "1"}))
    path = write_case(files, tmp_path)
    clean = found()
    for name, text in files.items():
        (tmp_path / name).write_bytes(saved(text))
    assert found() == clean != []


@pytest.mark.skipif(not CASES.exists(), reason="the shared cases are not here")
def test_each_shared_case_is_checked_and_imports(cli):
    files = sorted(CASES.iterdir())
    result = cli("lint", *files)
    assert (result.exit_code, f"Checked {len(files)} servers" in result.stderr) == (0, True)
    for path in files:
        assert import_recipe(read_source(path), "MI300X").plan.target.name

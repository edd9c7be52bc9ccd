import os

import pytest

from tests.support.paths import ROOT
from tests.support.recipes import MINIMAL


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, write_recipe):
    monkeypatch.chdir(tmp_path)
    write_recipe(MINIMAL, "chat")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_render_writes_the_folder_and_says_what_comes_next(cli, tmp_path):
    result = cli("render", "chat.yaml")
    assert result.exit_code == 0
    assert "vllm serve example/target" in result.stdout
    assert "kubectl apply -f k8s/chat\n" in result.stdout
    assert {"Kustomization", "deployment.yaml", "serve.sh", "test_smoke.py"} < set(contents(tmp_path / "k8s/chat"))
    assert os.access("k8s/chat/serve.sh", os.X_OK)


def test_the_committed_output_is_current(cli):
    result = cli("render", ROOT / "recipes/gemma4-mtp.yaml", "--out", ROOT / "k8s", "--check")
    assert result.exit_code == 0, "run `make render`"


def test_check_names_what_is_stale_and_writes_nothing(cli, write_recipe, tmp_path):
    assert cli("render", "chat.yaml", "--check").exit_code == 1
    assert not (tmp_path / "k8s").exists()
    cli("render", "chat.yaml")
    assert cli("render", "chat.yaml", "--check").exit_code == 0
    write_recipe(MINIMAL.replace("length: 3", "length: 4"), "chat")
    result = cli("render", "chat.yaml", "--check")
    assert result.exit_code == 1
    assert "k8s/chat/deployment.yaml" in result.stderr
    assert "service.yaml" not in result.stderr


def test_stale_files_go_and_other_peoples_stay(cli, write_recipe, tmp_path):
    folder = tmp_path / "k8s/chat"
    cli("render", write_recipe(MINIMAL + "kubernetes: {monitoring: true}", "chat"))
    (folder / "ingress.yaml").write_text("kind: Ingress")
    (folder / "my-monitoring.yaml").write_bytes((folder / "monitoring.yaml").read_bytes())
    cli("render", write_recipe(MINIMAL, "chat"))
    assert {"ingress.yaml", "my-monitoring.yaml", "monitoring.yaml"} - set(contents(folder)) == {"monitoring.yaml"}


def test_someone_elses_file_stops_the_whole_render(cli, write_recipe, tmp_path):
    write_recipe(MINIMAL, "another")
    write_recipe("kind: Service", "k8s/chat/service.yaml")
    result = cli("render", "another.yaml", "chat.yaml")
    assert result.exit_code == 1
    assert "did not write k8s/chat/service.yaml" in result.stderr
    assert [path.name for path in (tmp_path / "k8s").rglob("*")] == ["chat", "service.yaml"]


@pytest.mark.parametrize("link", ["k8s/chat", "k8s/chat/serve.sh"])
def test_render_does_not_write_through_a_link(link, cli, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / link).parent.mkdir(parents=True)
    (tmp_path / link).symlink_to(tmp_path / "outside" / link.removeprefix("k8s/chat").lstrip("/"))
    assert cli("render", "chat.yaml").exit_code == 1
    assert contents(tmp_path / "outside") == {}


def test_one_recipe_with_errors_writes_nothing(cli, write_recipe, tmp_path):
    write_recipe(MINIMAL.replace("proposal_length", "proposal_lenght"), "broken")
    result = cli("render", ".")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Did you mean proposal_length?" in result.stderr
    assert not (tmp_path / "k8s").exists()


@pytest.mark.parametrize("form", ["command", "docker", "manifests", "argv", "mirror"])
def test_a_printed_form_writes_nothing(form, cli, tmp_path):
    assert "example/drafter" in cli("render", "chat.yaml", "--as", form).stdout
    assert not (tmp_path / "k8s").exists()


def test_off_keeps_the_servers_names(cli, write_recipe, tmp_path):
    cli("render", "chat.yaml")
    on = contents(tmp_path / "k8s/chat")
    result = cli("render", write_recipe(MINIMAL.replace("eagle3", "none"), "chat"))
    off = contents(tmp_path / "k8s/chat")
    assert "Speculation is off" in result.stderr
    assert off["service.yaml"] == on["service.yaml"]
    assert b"--speculative-config" in on["deployment.yaml"]
    assert b"--spec" not in off["deployment.yaml"] + off["serve.sh"]


def test_our_source_is_marked_and_stays_out_of_a_recipes_change_and_the_job_is_short(cli, write_recipe, tmp_path):
    def render(**changes):
        path = write_recipe({"recipe": 1, "name": "chat", "extends": "catalogue:gemma4-mtp", **changes})
        assert cli("render", path, "--out", tmp_path / "out").exit_code == 0
        return {file.name: file.read_text() for file in (tmp_path / "out" / "chat").iterdir()}

    write_recipe("\n".join(f"Count to {number}." for number in range(900)), "own.txt")
    smoke = {"workload": "own.txt", "requests": 200}
    before, after = render(), render(speculation={"method": "none"}, smoke=smoke, kubernetes={"gate": False})
    assert before["probe-code.yaml"] == after["probe-code.yaml"]
    assert "probe-code.yaml linguist-generated" in before[".gitattributes"]
    assert max(files["smoke-job.yaml"].count("\n") for files in (before, after)) < 400
    (tmp_path / "out" / "chat" / ".gitattributes").write_text("*.yaml text\n")
    assert render()[".gitattributes"] == "*.yaml text\n"

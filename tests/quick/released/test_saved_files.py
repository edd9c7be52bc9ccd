"""What users saved with a release opens whole, and still serves its purpose."""

import json
import shutil
from pathlib import Path

import pytest

from specrecipe.base.result import read_result
from specrecipe.distill.outcome import Outcome
from specrecipe.facts.checkpoints.lock import read_lock, write_lock
from specrecipe.report.loading import load_saved
from tests.support.releases import RELEASED, routes_in
from tests.support.scripted_vllm import serve
from tests.support.tuning import ArithmeticLauncher


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "project", tmp_path / "project"))


@pytest.fixture
def smoke(cli):
    def run(*words):
        with serve(proposal_length=2) as server:
            ran = cli("smoke", *words, "--url", server.url, "--out", "now.json")
        return ran, {check.name: check for check in read_result(Path("now.json")).checks}

    return run


@pytest.fixture
def servers(monkeypatch):
    launcher = ArithmeticLauncher()
    monkeypatch.setattr("specrecipe.cli.tune.open_launcher", lambda *_: launcher)
    return launcher


def holds_all_of(now, saved):
    if isinstance(saved, dict):
        return all(key in now and holds_all_of(now[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(now) == len(saved) and all(map(holds_all_of, now, saved))
    return now == saved


@pytest.mark.parametrize("name", ["chat-on.json", "chat-off.json", "tuning/chat/run.json"])
def test_a_result_or_a_tuning_run_opens_whole(name, cli):
    (opened,) = load_saved([Path(name)]).values()
    assert holds_all_of(opened.model_dump(mode="json"), json.loads(Path(name).read_text()))
    assert "org/target" in cli("report", name).stdout


def test_a_distill_outcome_opens_whole():
    text = Path("distill.json").read_text()
    assert holds_all_of(Outcome.model_validate_json(text).model_dump(mode="json"), json.loads(text))


def test_a_lock_opens_whole_and_still_pins(cli):
    saved = json.loads(Path("specrecipe.lock").read_text())
    write_lock(Path("again.lock"), read_lock(Path("specrecipe.lock")))
    assert holds_all_of(json.loads(Path("again.lock").read_text()), saved)
    command = cli("render", "pair.yaml", "--as", "command").stdout
    assert [entry["revision"] in command for entry in saved["checkpoints"].values()] == [True, True]


@pytest.mark.parametrize("name", ["chat", "plain"])
def test_a_baseline_that_matched_still_matches(name, smoke):
    ran, checks = smoke(f"{name}.yaml", "--baseline", f"{name}-off.json")
    assert (ran.exit_code, checks["unchanged-output"].status) == (0, "pass")
    assert "Speedup" in ran.stdout


def test_a_new_result_has_every_released_field(smoke):
    smoke("plain.yaml", "--baseline", "plain-off.json")
    saved, now = (routes_in(json.loads(Path(name).read_text())) for name in ("chat-on.json", "now.json"))
    free_form = (".deployment.arguments.", ".deployment.env.", ".answers[].rivals[].")
    assert {route for route in saved - now if not route.startswith(free_form)} == set()


def test_a_baseline_and_a_new_result_are_reported_as_measured_alike(smoke, cli):
    smoke("chat.yaml", "--no-baseline")
    report = cli("report", "chat-off.json", "now.json").stdout
    assert "Speedup" in report
    assert "other conditions" not in report


def test_saved_trials_are_reused(cli, servers):
    ran = cli("tune", "chat.yaml")
    assert (ran.exit_code, servers.launched) == (0, [])
    assert "3 saved trials" in ran.stderr
    saved = json.loads((RELEASED / "project/tuning/chat/run.json").read_text())
    assert routes_in(saved) <= routes_in(json.loads(Path("tuning/chat/run.json").read_text()))


def test_saved_trials_from_a_cluster_are_reused(cli, servers, monkeypatch):
    monkeypatch.setattr("specrecipe.cli.tune._place", lambda *_: "https://127.0.0.1:6443")
    assert (cli("tune", "plain.yaml", "--launch", "kubernetes").exit_code, servers.launched) == (0, [])


def test_saved_trials_are_not_reused_for_another_server(cli, servers):
    Path("chat.yaml").write_text(Path("chat.yaml").read_text().replace("8G", "9G"))
    assert cli("tune", "chat.yaml").exit_code == 0
    assert servers.launched[0] == (None, 0)


def test_saved_trials_go_with_fresh(cli, servers):
    saved = {path.read_bytes() for path in Path("tuning/chat/trials").iterdir()}
    cli("tune", "chat.yaml", "--fresh")
    assert saved.isdisjoint(path.read_bytes() for path in Path("tuning/chat/trials").iterdir())

"""What users saved with a release opens whole, and still serves its purpose."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import create_model

from specrecipe import build_plan, load_recipe
from specrecipe.base.baselines import differences
from specrecipe.base.result import read_result
from specrecipe.base.workload_notes import READER
from specrecipe.distill.outcome import Outcome
from specrecipe.facts.checkpoints.lock import read_lock, write_lock
from specrecipe.plan.inputs import workload_of
from specrecipe.plan.smoke import smoke_settings
from specrecipe.probe import job
from specrecipe.render.probe_bundle import probe_bundle
from specrecipe.report.loading import load_saved
from specrecipe.tune.contenders import contenders_of
from specrecipe.tune.store import Store
from tests.support.releases import RELEASED, routes_in
from tests.support.scripted_vllm import serve
from tests.support.tuning import ArithmeticLauncher


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "project", tmp_path / "project"))


def server_that_was_measured():
    """It gives the answers that the saved baselines hold."""
    replays = {}
    for name in ("chat", "plain"):
        prompts = {each.id: each for each in workload_of(build_plan(load_recipe(f"{name}.yaml"))).prompts}
        for answer in read_result(Path(f"{name}-off.json")).answers:
            steps = zip(map(int, answer.tokens), answer.logprobs, strict=True)
            replays[json.dumps(prompts[answer.prompt].messages)] = [(token, {token: value}) for token, value in steps]
    return serve(proposal_length=2, replays=replays)


@pytest.fixture
def smoke(cli):
    def run(*words):
        with server_that_was_measured() as server:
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


def test_a_baseline_matches_another_spelling_of_its_flags_and_no_other_value(smoke, cli):
    Path("plain.yaml").write_text(Path("plain.yaml").read_text().replace("eager: true", "eager: yes"))
    assert smoke("plain.yaml", "--baseline", "plain-off.json")[0].exit_code == 0
    in_full = Path("chat.yaml").read_text().replace("memory:", "memory-bytes:").replace("eager: yes", "eager: true")
    Path("chat.yaml").write_text(in_full)
    assert smoke("chat.yaml", "--baseline", "chat-off.json")[0].exit_code == 0
    Path("chat.yaml").write_text(in_full.replace("eager: true", "eager: false"))
    assert "its arguments.enforce-eager was true" in smoke("chat.yaml", "--baseline", "chat-off.json")[0].stderr


def test_a_baseline_that_only_the_pod_can_read_still_matches(tmp_path):
    mounted = tmp_path / "volume" / "off.json"
    loaded = load_recipe("chat.yaml").changed({"smoke": {"baseline": str(mounted)}})
    for name, text in probe_bundle(build_plan(loaded)).data.items():
        (tmp_path / name).write_text(text)
    mounted.parent.mkdir()
    shutil.copy("chat-off.json", mounted)
    with server_that_was_measured() as server:
        assert job.main(["--url", server.url, "--termination-log", "summary"], tmp_path) == 0
    assert "speedup" in Path("summary").read_text()


def test_a_baseline_whose_prompts_are_now_read_differently_is_skipped_with_a_warning(smoke):
    Path("site.yaml").write_text("smoke: {baseline: logged-off.json, expect: {min_speedup: 1000}}")
    ran, checks = smoke("logged.yaml", "--site", "site.yaml")
    assert (ran.exit_code, "warning[baseline-mismatch]" in ran.stderr, "Speedup" in ran.stdout) == (0, True, False)
    assert [checks[name].status for name in ("baseline", "min_speedup", "unchanged-output")] == ["warn", "skip", "skip"]


@pytest.mark.parametrize(("reader", "workload"), [(READER, "logged.jsonl"), (1, "another.jsonl")])
def test_a_corrected_reading_excuses_no_other_baseline(cli, reader, workload):
    saved = read_result(Path("logged-off.json"))
    load = saved.load.model_copy(update={"workload": workload})
    Path("off.json").write_text(saved.model_copy(update={"workload_reader": reader, "load": load}).to_json())
    ran = cli("smoke", "logged.yaml", "--baseline", "off.json", "--url", "http://127.0.0.1:1")
    assert (ran.exit_code, "had other prompts" in ran.stderr) == (1, True)


def test_a_baseline_of_other_prompts_is_still_refused(cli):
    Path("prompts.jsonl").write_text('{"prompt": "Another."}')
    ran = cli("smoke", "chat.yaml", "--baseline", "chat-off.json", "--url", "http://127.0.0.1:1")
    assert (ran.exit_code, "had other prompts" in ran.stderr) == (1, True)


def test_keys_that_are_added_later_leave_baselines_and_trials_valid(monkeypatch):
    def with_a_new_key(record, **value):
        return create_model("Later", __base__=type(record), audit=(bool, True))(**dict(record), **value)

    plan = contenders_of(build_plan(load_recipe("plain.yaml")))[0].plan((1,))
    settings = smoke_settings(plan)
    later = with_a_new_key(settings).model_copy(update={"load": with_a_new_key(settings.load)})
    monkeypatch.setattr("specrecipe.tune.trial_key.smoke_settings", lambda _: later)
    store = Store(Path("tuning/plain"), "https://127.0.0.1:6443")
    sites = [with_a_new_key(plan.kubernetes), with_a_new_key(plan.kubernetes, audit=False)]
    assert [len(store.load(replace(plan, kubernetes=site))) for site in sites] == [1, 0]
    load = with_a_new_key(settings.load, audit=False)
    assert list(differences(read_result(Path("plain-off.json")), with_a_new_key(settings.deployment), load)) == []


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

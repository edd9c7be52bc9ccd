import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from specrecipe.base.errors import InputError
from specrecipe.base.result import parse_result, read_result
from specrecipe.base.summary import TERMINATION_BYTES, full_text, short_text
from specrecipe.probe.client import server_root
from specrecipe.recipe import load_recipe
from specrecipe.yaml_text import yaml_text
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe

SAVED = Path(__file__).with_name("result-v1.json")
LOAD = {"requests": 2, "skip": ["known-answers", "long-prompt"]}
URL = ("--url", "http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            {"target": {"model": "org/other", "max_model_len": 4096}},
            "its model was org/target, the recipe's is org/other",
        ),
        ({"target": {"model": "org/target", "max_model_len": 4096, "revision": "abc"}}, "revision was unset"),
        ({"target": {"model": "org/target", "max_model_len": 2048}}, "arguments.max-model-len was 4096"),
        ({"vllm": {"version": "0.35.0", "image": "example.org/vllm-rocm:v0.35.0"}}, "its image was"),
        ({"vllm": {"version": "0.35.0", "args": {"max-num-seqs": 8}}}, "arguments.max-num-seqs was unset"),
        ({"vllm": {"version": "0.35.0", "env": {"VLLM_ROCM_USE_AITER": 1}}}, "env.VLLM_ROCM_USE_AITER"),
        ({"hardware": {"gpu": "MI355X"}}, "its gpu was MI300X"),
        ({"hardware": {"gpu": "MI300X", "tensor_parallel": 2}}, "layout.tensor_parallel was 1"),
        ({"smoke": LOAD | {"workload": "code"}}, "workload (math) had other prompts"),
        ({"smoke": LOAD | {"concurrency": 1}}, "its concurrency was [2]"),
        ({"smoke": LOAD | {"max_tokens": 8}}, "its max_tokens was 24"),
        ({"smoke": LOAD | {"request": {"temperature": 1}}}, "request.temperature"),
    ],
)
def test_a_baseline_of_another_deployment_is_refused(smoke_at, baseline, change, named):
    run = smoke_at(URL[1], *baseline(smoke=LOAD), **{"smoke": LOAD} | change)
    assert (run.exit_code, run.result) == (1, None)
    assert named in run.stderr


def test_a_baseline_serves_any_drafter_and_any_floors(smoke, baseline):
    load = LOAD | {"expect": {"min_accepted_length": 1}}
    run = smoke(*baseline(smoke=LOAD), speculation={"drafter": "org/better"}, smoke=load, name="renamed")
    assert run.exit_code == 0
    assert run.result.levels[0].speedup.value > 0


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        ({}, (), "with speculation on"),
        ({}, ("--baseline-only",), "The server speculates"),
        ({"proposal_length": 0, "fault": "cut"}, ("--baseline-only",), "did not finish"),
    ],
)
def test_what_is_no_baseline(smoke, tmp_path, server, options, words):
    (tmp_path / "off.json").write_text(smoke(*options, server=server, smoke=LOAD).result.to_json())
    assert words in smoke("--baseline", tmp_path / "off.json", smoke=LOAD).stderr


def test_a_stale_named_baseline_stops_a_test_but_not_its_own_renewal(smoke, baseline):
    baseline(smoke=LOAD)
    changed = LOAD | {"baseline": "off.json", "max_tokens": 12}
    assert "baseline-mismatch" in smoke(smoke=changed).stderr
    baseline(smoke=changed)
    assert smoke(smoke=changed).check("unchanged-output").status == "pass"


def test_a_failed_baseline_does_not_replace_a_good_one(baseline):
    _, path = baseline(smoke=LOAD)
    good = path.read_text()
    baseline(server={"proposal_length": 3}, smoke=LOAD)
    assert path.read_text() == good


def test_junit_has_a_case_for_each_check(smoke, tmp_path):
    load = LOAD | {"expect": {"min_speedup": 1}}
    run = smoke("--junit", tmp_path / "junit.xml", server={"version": "<0.1>\x1b"}, smoke=load)
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [case.get("name") for case in suite.iter("testcase")] == [check.title for check in run.result.checks]
    assert (suite.get("failures"), suite.get("errors")) == ("1", "1")
    assert "<0.1>" in suite.find("testcase[@name='version']/failure").get("message")


def test_floors_are_written_under_the_measurement_and_comments_stay(cli, write_recipe):
    text = yaml_text([scripted_recipe({"concurrency": [1, 2], "skip": LOAD["skip"]})])
    recipe = write_recipe(f"# Ours.\n{text}  expect:\n    min_acceptance_rate: 0.01  # too meek\n")
    with serve() as server:
        ran = cli("smoke", recipe, "--url", server.url, "--write-floors", "--out", recipe.with_suffix(".json"))
    assert "# Ours." in recipe.read_text()
    assert "# too meek" in recipe.read_text()
    limits = load_recipe(recipe).recipe.smoke.limits()
    assert set(limits) == {"min_accepted_length", "min_acceptance_rate", "min_tokens_per_second"}
    for level in read_result(recipe.with_suffix(".json")).levels:
        for key, floors in limits.items():
            low = getattr(level, key.removeprefix("min_")).low
            assert 0.75 * low < floors[level.concurrency] < low
            assert f"Wrote {key}" in ran.stderr


def test_no_floors_are_written_from_an_unsound_run(smoke, tmp_path):
    run = smoke("--write-floors", server={"output": "looping"}, smoke=LOAD)
    assert "No floors were written" in run.stderr
    assert "expect" not in (tmp_path / "recipe.yaml").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "either --url or --launch"),
        ((*URL, "--launch", "local"), "either --url or --launch"),
        ((*URL, "--no-baseline", "--baseline-only"), "exclude each other"),
        ((*URL, "--save-baseline", "off.json"), "no baseline to save"),
        ((*URL, "--namespace", "x"), "need --launch kubernetes"),
        ((*URL, "--out", "recipe.yaml"), "would be overwritten"),
        ((*URL, "--out", "recipe.yaml/result.json"), "Cannot write"),
        ((*URL, "--baseline", "absent.json"), "does not exist"),
        (("--url", "ftp://127.0.0.1"), "not an HTTP address"),
        (("--url", "http://me:hunter2@127.0.0.1:1"), "holds credentials"),
    ],
)
def test_wrong_usage(cli, write_recipe, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    ran = cli("smoke", write_recipe(scripted_recipe()), *options)
    assert ran.exit_code == 2
    assert words in ran.stderr
    assert "hunter2" not in ran.stderr


def test_no_vllm_on_path(cli, write_recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    ran = cli("smoke", write_recipe(scripted_recipe()), "--launch", "local")
    assert (ran.exit_code, "no `vllm` on PATH" in ran.stderr) == (3, True)


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://127.0.0.1:8000/", "http://127.0.0.1:8000/v1/"])
def test_urls_as_people_paste_them(url):
    assert server_root(url) == "http://127.0.0.1:8000"


def test_a_saved_result_of_format_1_opens(snapshot):
    result = read_result(SAVED)
    assert full_text(result) == snapshot
    assert parse_result(result.to_json(), "again") == result


def test_the_termination_message_fits_and_leads_with_the_failure():
    passed = read_result(SAVED)
    failure = passed.checks[0].model_copy(update={"status": "fail"})
    text = short_text([passed] * 99 + [passed.model_copy(update={"verdict": "fail", "checks": [failure]})])
    assert text.startswith("FAILED")
    assert len(text.encode()) <= TERMINATION_BYTES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("recipe: 1", "not a saved smoke result"),
        ("[" * 100_000, "not a saved smoke result"),
        (json.dumps({"format": 2}), "has format 2"),
        (json.dumps({"format": 1, "verdict": "maybe"}), "verdict"),
    ],
    ids=["yaml", "deep", "newer", "invalid"],
)
def test_what_is_no_result(text, words):
    with pytest.raises(InputError, match=words):
        parse_result(text, "file")


def test_a_speed_floor_missed_with_speculation_off_says_so(smoke):
    load = LOAD | {"expect": {"min_tokens_per_second": 1e12}}
    run = smoke(server={"proposal_length": 0}, speculation={"method": "none"}, smoke=load)
    (problem,) = run.result.problems
    assert (problem.name, problem.status) == ("min_tokens_per_second", "fail")
    assert problem.remedy.startswith("Speculation is off. If this limit was set with it on")


@pytest.mark.parametrize("per_request", [True, False])
def test_other_traffic_sets_no_floor(smoke, tmp_path, per_request):
    smoke("--write-floors", server={"other_traffic": 50, "per_request_statistics": per_request}, smoke=LOAD)
    limits = load_recipe(tmp_path / "recipe.yaml").recipe.smoke.limits()
    assert list(limits) == ["min_accepted_length"] * per_request


def test_a_skipped_audit_is_in_the_headline_and_a_strict_run_writes_no_floors(smoke):
    load = LOAD | {"skip": ["audit", *LOAD["skip"]]}
    assert "PASSED: demo (not judged: audit)" in smoke(smoke=load).stdout
    run = smoke("--strict", "--write-floors", smoke=load)
    assert (run.exit_code, "No floors were written" in run.stderr) == (3, True)

"""The Job's files and command. tests/slow runs them as a program of their own."""

import json
import random
import socket

import pytest

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.events import Note, Progress, Stage, event_from_line, line_of
from specrecipe.base.result import read_result, results_in_log
from specrecipe.base.workload import load_workload, parse_workload
from specrecipe.plan import build_plan
from specrecipe.probe import job
from specrecipe.recipe import load_recipe
from specrecipe.render.probe_bundle import probe_bundle, probe_sources
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe

LOAD = {"skip": ["known-answers", "long-prompt"]}


@pytest.fixture
def bundle(write_recipe):
    return lambda measured=None, **smoke: probe_bundle(
        build_plan(load_recipe(write_recipe(scripted_recipe(LOAD | smoke)))), measured
    )


@pytest.fixture
def run_job(tmp_path, capsys):
    def run(made, url, *options):
        folder, summary = tmp_path / "pod", tmp_path / "termination-log"
        folder.mkdir(exist_ok=True)
        for name, text in made.data.items():
            (folder / name).write_text(text)
        code = job.main(["--url", url, "--print-result", "--termination-log", str(summary), *options], folder)
        return code, results_in_log(capsys.readouterr().out), summary.read_text()

    return run


def annotation_size(files):
    return len(json.dumps(files, ensure_ascii=False).replace("<", "\\u003c").replace(">", "\\u003e").encode())


def test_a_speedup_floor_without_a_baseline_is_left_out_and_said(bundle, run_job):
    made = bundle(expect={"min_speedup": 1e9, "min_accepted_length": 1.1})
    assert "cannot check min_speedup" in made.notes[0]
    with serve() as server:
        code, (result,), summary = run_job(made, server.url)
    assert code == 0
    assert [check.status for check in result.checks if check.name.startswith("min_")] == ["pass", "skip"]
    assert summary.startswith("PASSED: demo (not judged: min_speedup)\nmin_speedup: Not checked")
    assert "\nconcurrency 2: output tokens/s" in summary


def test_a_named_baseline_travels_into_the_job(bundle, baseline, run_job):
    baseline(smoke=LOAD)
    made = bundle(baseline="off.json", expect={"min_speedup": 1e6})
    assert made.notes == []
    assert "127.0.0.1" not in made.data["baseline.json"]
    with serve(output="corrupt") as server:
        code, _, summary = run_job(made, server.url)
    assert code == 1
    assert summary.startswith("FAILED: demo (min_speedup, audit, unchanged-output)")


def test_large_prompts_and_baselines_are_sampled_to_fit(bundle, baseline, run_job, tmp_path):
    chance = random.Random(0)
    rows = [json.dumps({"prompt": f"{n} " + "".join(chance.choices('<é"x', k=2000))}) for n in range(100)]
    (tmp_path / "own.jsonl").write_text("\n".join(rows))
    saved = read_result(baseline(smoke=LOAD | {"workload": "own.jsonl"})[1])
    wordy = [answer.model_copy(update={"text": answer.text * 250}) for answer in saved.answers]
    saved = saved.model_copy(update={"answers": wordy})
    made = bundle(saved, workload="own.jsonl")
    assert 150 * 1024 < annotation_size(made.data) < 245 * 1024
    assert made == bundle(saved, workload="own.jsonl")
    assert "of its 6 prompts" in made.notes[0]
    assert "embeds a fixed sample of" in made.notes[1]
    embedded = parse_workload(made.data["prompts.jsonl"].encode(), "prompts.jsonl").prompts
    assert [p.id for p in embedded] == [p.id for p in load_workload(tmp_path / "own.jsonl").prompts[: len(embedded)]]
    with serve() as server:
        code, (result,), _ = run_job(made, server.url)
    assert code == 0
    assert any(check.name == "unchanged-output" and check.status == "pass" for check in result.checks)


def test_a_baseline_whose_output_does_not_fit_still_gives_a_verdict(bundle, baseline, run_job):
    saved = read_result(baseline(smoke=LOAD)[1])
    wordy = [answer.model_copy(update={"text": answer.text * 1500}) for answer in saved.answers]
    made = bundle(saved.model_copy(update={"answers": wordy}))
    assert "on 0 of its 6 prompts" in made.notes[0]
    with serve() as server:
        assert run_job(made, server.url)[0] == 0


def test_the_code_fits_in_a_config_map_of_its_own():
    assert annotation_size(probe_sources()) < 252 * 1024  # of kubectl's 256, which must hold the labels too


def own_prompts(path, words):
    path.write_text("\n".join(f"Prompt {n}:" + " word" * count for n, count in enumerate(words)))


def test_the_job_sends_the_prompts_that_the_command_does(bundle, run_job, smoke, tmp_path):
    own_prompts(tmp_path / "own.txt", [5, 1500] * 100)
    load = {"workload": "own.txt", "expect": {"min_accepted_length": 1.1}}
    with serve() as server:
        _, (in_job,), _ = run_job(bundle(**load), server.url)
    by_command = smoke(smoke=LOAD | load).result
    sent = [sorted(sample.prompt_tokens for sample in each.levels[0].samples) for each in (in_job, by_command)]
    assert sent[0] == sent[1]
    assert (sent[0][-1] > 1500, in_job.unjudged) == (True, [])


def test_floors_are_dropped_where_only_the_short_prompts_fit(bundle, run_job, tmp_path):
    own_prompts(tmp_path / "own.txt", [5, 3000] * 100)
    made = bundle(workload="own.txt", requests=64, expect={"min_tokens_per_second": 1e9})
    assert "cannot check min_tokens_per_second: a round of the prompts of own.txt does not fit" in made.notes[-1]
    with serve() as server:
        code, _, summary = run_job(made, server.url)
    assert (code, summary.splitlines()[0]) == (0, "PASSED: demo (not judged: min_tokens_per_second)")


def test_a_prompt_that_cannot_fit_points_to_a_volume(bundle, tmp_path):
    (tmp_path / "own.txt").write_text("word " * 60_000)
    with pytest.raises(SpecrecipeError, match=r"No prompt of own\.txt fits") as raised:
        bundle(workload="own.txt")
    assert "volume" in raised.value.remedy


def test_files_on_a_volume_are_read_in_the_pod(bundle, baseline, run_job, tmp_path):
    prompts = tmp_path / "own.txt"
    made = bundle(workload=str(prompts), baseline=str(tmp_path / "off.json"))
    assert (made.notes, made.pod_paths) == ([], [str(prompts), str(tmp_path / "off.json")])
    with serve() as server:
        assert "own.txt cannot be read" in run_job(made, server.url)[2]
        prompts.write_text("One.\nTwo.")
        baseline(smoke=LOAD | {"workload": str(prompts)})
        assert run_job(made, server.url)[0] == 0
        prompts.write_text("One.\nThree.")
        assert "had other prompts" in run_job(made, server.url)[2]


def resolve_to(monkeypatch, *answers):
    """The name `replicas` gives each list of servers in turn, and then the last for good."""
    answers, real = list(answers), socket.getaddrinfo

    def getaddrinfo(host, *args, **options):
        if host != "replicas":
            return real(host, *args, **options)
        servers = answers.pop(0) if len(answers) > 1 else answers[0]
        if not servers:
            raise socket.gaierror
        return [(socket.AF_INET, 1, 6, "", ("127.0.0.1", int(each.url.rpartition(":")[2]))) for each in servers]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr("specrecipe.probe.replicas.time.sleep", lambda _: None)


def test_each_replica_is_tested_and_one_bad_one_fails_the_job(bundle, run_job, monkeypatch):
    with serve() as good, serve(acceptance=0) as bad, serve(fault=503) as absent:
        resolve_to(monkeypatch, [], [good], [good, bad, absent])
        code, results, summary = run_job(bundle(), "http://replicas:8000", "--replicas", "3")
    assert code == 1
    verdicts = {result.server.url: result.verdict for result in results}
    assert verdicts == {good.url: "pass", bad.url: "fail", absent.url: "undecided"}
    assert summary.startswith(f"FAILED: demo (speculation) at {bad.url}")


def test_a_replica_that_never_comes_gives_no_verdict(bundle, run_job, monkeypatch):
    with serve() as only:
        resolve_to(monkeypatch, [only])
        code, _, summary = run_job(bundle(), "http://replicas:8000", "--replicas", "2", "--wait", "0")
    assert code == 3
    assert "1 of 2 replicas were ready" in summary
    assert only.bodies == []


@pytest.mark.parametrize("event", [Stage("Warming up"), Progress(3, 64), Note("Read this.")])
def test_events_survive_the_log(event):
    assert event_from_line(line_of(event) + "\n") == event


def test_the_job_gives_no_speedup_on_prompts_unlike_the_baselines(bundle, baseline, run_job, tmp_path):
    own_prompts(tmp_path / "own.txt", [5, 3000] * 100)
    load = {"workload": "own.txt", "requests": 48, "max_tokens": 8}
    baseline(smoke=LOAD | load)
    made = bundle(baseline="off.json", **load)
    assert "figures will differ from those of `specrecipe smoke`" in made.notes[-1]
    with serve() as server:
        code, (result,), _ = run_job(made, server.url)
    assert (code, result.levels[0].speedup) == (0, None)


def test_fewer_rounds_than_the_commands_are_said(bundle, tmp_path):
    own_prompts(tmp_path / "own.txt", [3000] * 100)
    assert "has prompts for 2 of" in bundle(workload="own.txt", expect={"min_accepted_length": 1.1}).notes[-1]


def test_the_servers_key_is_neither_embedded_nor_saved(bundle, baseline, tmp_path, monkeypatch):
    (tmp_path / "own.txt").write_text("Why?\nIs correct-horse-battery safe?")
    monkeypatch.setenv("VLLM_API_KEY", "correct-horse-battery")
    assert "horse" not in bundle(workload="own.txt").data["prompts.jsonl"]
    echoed = read_result(baseline(smoke=LOAD)[1]).answers[0].text.strip()[:30].strip()
    monkeypatch.setenv("VLLM_API_KEY", echoed)
    assert echoed not in baseline(smoke=LOAD)[1].read_text()

import json
import os
import subprocess

import pytest

from specrecipe.base.result import read_result, results_in_log
from specrecipe.base.workload import load_workload
from tests.support.job_files import aimed_at, lay_out_job
from tests.support.real_servers import CPU_RECIPE, write_site
from tests.support.vllm_bench import bench_command

EXTRAS = ["known-answers", "long-prompt", "structured-output"]
BRIEF = {"requests": 2, "max_tokens": 5, "max_rounds": 1, "skip": [*EXTRAS, "audit", "unchanged-output"]}


@pytest.fixture
def smoke(cli, tmp_path, monkeypatch):
    def run(server, *options, recipe=CPU_RECIPE, **site):
        monkeypatch.setenv("VLLM_API_KEY", server.api_key)
        site_options = ("--site", write_site(tmp_path, **site)) if site else ()
        ran = cli("smoke", recipe, "--url", server.url, "--out", tmp_path / "result.json", *site_options, *options)
        assert (tmp_path / "result.json").exists(), ran.stderr
        result = read_result(tmp_path / "result.json")
        assert ran.exit_code == result.exit_code
        print(ran.stdout)
        return result

    return run


@pytest.fixture(scope="module")
def job_run(cpu_server, lab, tmp_path_factory):
    """The Job's own command and files, in vLLM's environment."""
    words, workdir = lay_out_job(cpu_server.folder, tmp_path_factory.mktemp("pod"))
    env = {"PATH": f"{lab.python.parent}{os.pathsep}/usr/bin", "VLLM_API_KEY": cpu_server.api_key}
    absent = subprocess.run(["python3", "-c", "import specrecipe"], cwd=workdir, env=env, capture_output=True)
    assert b"No module named 'specrecipe'" in absent.stderr
    return subprocess.run(aimed_at(words, cpu_server.url), cwd=workdir, env=env, capture_output=True, text=True)


def statuses(result):
    return {check.name: check.status for check in result.checks}


def test_the_job_passes_on_the_cpu_recipe(job_run, cpu_server):
    assert job_run.returncode == 0, job_run.stdout + job_run.stderr
    (result,) = results_in_log(job_run.stdout)
    gates = ("model", "version", "context", "proposal-length", "speculation", "text", "long-prompt")
    gates += ("audit", "structured-output", "long-beside-short")
    assert result.audit.audited_tokens == result.audit.tokens > 48
    assert {statuses(result)[name] for name in (*gates, "min_accepted_length", "min_tokens_per_second")} == {"pass"}
    (level,) = result.levels
    assert level.acceptance_source == "requests"
    assert not level.other_traffic
    assert 1 + sum(level.acceptance_by_position) == pytest.approx(level.accepted_length.value)
    assert cpu_server.api_key not in job_run.stdout + job_run.stderr


def test_accepted_length_equals_that_of_vllm_bench_serve(job_run, cpu_server, lab, tmp_path):
    (result,) = results_in_log(job_run.stdout)
    (level,) = result.levels
    prompts = {prompt.id: prompt.messages[0]["content"] for prompt in load_workload("math").prompts}
    sent = [prompts[sample.prompt] for sample in level.samples]
    command = bench_command(lab, tmp_path, cpu_server.url, result.deployment.model, sent, result.load.max_tokens, 4)
    env = os.environ | {"OPENAI_API_KEY": cpu_server.api_key}
    bench = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert bench.returncode == 0, bench.stderr[-3000:]
    theirs = json.loads((tmp_path / "bench.json").read_text())
    print(f"accepted length: ours {level.accepted_length.value}, theirs {theirs['spec_decode_acceptance_length']}")
    assert level.accepted_length.value == pytest.approx(theirs["spec_decode_acceptance_length"], abs=1e-9)
    assert 100 * level.acceptance_rate.value == pytest.approx(theirs["spec_decode_acceptance_rate"])
    assert level.acceptance_by_position == pytest.approx(theirs["spec_decode_per_position_acceptance_rates"])
    assert sum(sample.output_tokens for sample in level.samples) == theirs["total_output_tokens"]


def test_a_floor_far_above_the_measurement_fails_and_float32_output_is_unchanged(
    smoke, cpu_server, baseline_server, tmp_path
):
    site = BRIEF | {"max_tokens": 9, "skip": [*EXTRAS, "audit"], "expect": {"min_tokens_per_second": 1e9}}
    baseline = smoke(baseline_server, "--baseline-only", "--save-baseline", tmp_path / "off.json", smoke=site)
    assert baseline.verdict == "pass"
    result = smoke(cpu_server, "--baseline", tmp_path / "off.json", smoke=site)
    assert result.exit_code == 1
    assert [check.name for check in result.checks if check.status == "fail"] == ["min_tokens_per_second"]
    assert statuses(result)["unchanged-output"] == "pass"
    assert sorted(each.tokens for each in result.answers) == sorted(each.tokens for each in baseline.answers)
    assert [len(answer.tokens) for answer in result.answers] == [9, 9]
    assert result.levels[0].speedup.value > 0


def test_a_server_without_speculation_fails(smoke, baseline_server):
    result = smoke(baseline_server, smoke=BRIEF)
    assert result.exit_code == 1
    assert result.problems[0].message.startswith("Speculation is off")


def test_synthetic_acceptance_is_recovered_from_the_counters(smoke, synthetic_server, tmp_path):
    server, recipe, rates = synthetic_server
    skip = [*BRIEF["skip"], "text"]
    # vLLM draws from the seed and the position, so requests that shared a seed would share their luck.
    rows = [{"prompt": f"Count up from {seed}.", "seed": seed} for seed in range(12)]
    (tmp_path / "seeded.json").write_text(json.dumps(rows))
    load = {"workload": "seeded.json", "requests": 12, "max_tokens": 40, "concurrency": 6, "skip": skip}
    (level,) = smoke(server, recipe=recipe, smoke=load | {"request": {"ignore_eos": True}}).levels
    assert level.acceptance_source == "counters"
    assert level.accepted_length.low < 1 + sum(rates) < level.accepted_length.high
    assert level.accepted_length.value == pytest.approx(1 + sum(rates), abs=0.3)
    assert level.acceptance_by_position == pytest.approx(rates, abs=0.15)


def test_a_repeated_prompt_is_found_in_the_cache(smoke, synthetic_server):
    server, recipe, _ = synthetic_server
    skip = ["known-answers", "structured-output", "long-beside-short", "audit", "text"]
    result = smoke(server, recipe=recipe, smoke=BRIEF | {"concurrency": 1, "skip": skip})
    assert statuses(result)["prefix-cache"] == "pass"
    assert 0.2 < result.cached_share < 1

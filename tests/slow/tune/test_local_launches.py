import os
import subprocess
import sys

import pytest

from tests.support.recipes import recipe_with
from tests.support.scripted_vllm import Script, install_fake_vllm, launches


def test_a_killed_run_resumes_and_its_written_recipe_passes_the_smoke_test(cli, write_recipe, tmp_path, monkeypatch):
    """Steps are slow, so that a busy machine does not change which setting wins."""
    script = Script(step_seconds=0.03, seconds_per_batched_draft=0.01, acceptance=0.9)
    fake = install_fake_vllm(tmp_path / "bin", script, when={"example/garbles": {"output": "corrupt"}})
    monkeypatch.setenv("PATH", f"{fake}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    smoke = {"requests": 4, "max_tokens": 12, "concurrency": [1, 16], "skip": ["long-prompt", "known-answers"]}
    search = {"proposal_lengths": 3, "candidates": [{"method": "eagle3", "drafter": "example/garbles"}]}
    recipe = write_recipe(recipe_with(smoke=smoke, tune=search))

    with subprocess.Popen([sys.executable, "-m", "specrecipe", "tune", recipe], stderr=subprocess.PIPE) as first:
        next(line for line in first.stderr if b"Launch 3" in line)
        first.kill()
    resumed = cli("tune", recipe, "--write")

    assert resumed.exit_code == 0, resumed.stderr
    assert "2 saved trials" in resumed.stderr
    baselines = sum("--speculative-config" not in launch["argv"] for launch in launches(fake))
    assert baselines - resumed.stderr.count("speed has not drifted") == 1
    assert "Use eagle3 drafter, schedule 3/0." in resumed.stdout
    assert "eagle3 garbles, length 3 failed. audit" in resumed.stdout
    assert "min_tokens_per_second" in recipe.read_text()
    no_speed_floor = write_recipe({"smoke": {"expect": {"min_tokens_per_second": None}}}, "site")
    checked = cli("smoke", recipe, "--site", no_speed_floor, "--launch", "local", "--no-baseline")
    assert checked.exit_code == 0, checked.stdout


@pytest.mark.parametrize("follows", [True, False], ids=["followed", "ignored"])
def test_a_switch_is_confirmed_from_the_counters(cli, write_recipe, tmp_path, monkeypatch, follows):
    script = Script(step_seconds=0.01, acceptance=0.9)
    fake = install_fake_vllm(tmp_path / "bin", script, when={"eagle3": {} if follows else {"switches": False}})
    monkeypatch.setenv("PATH", f"{fake}{os.pathsep}{os.environ['PATH']}")
    smoke = {"requests": 4, "max_tokens": 24, "concurrency": [2], "skip": ["long-prompt", "known-answers"]}
    recipe = write_recipe(recipe_with(smoke=smoke, tune={"proposal_lengths": [1, 5]}))

    ran = cli("tune", recipe, "--out", tmp_path / "run")

    assert (ran.exit_code, "Use eagle3 drafter, length 5." in ran.stdout) == (0, True), ran.output
    assert ("asked for length 1, but it verified 5.0" in ran.stdout) != follows
    assert ["--scheduler-cls" in launch["argv"] for launch in launches(fake)][:3] == [False, True, False]

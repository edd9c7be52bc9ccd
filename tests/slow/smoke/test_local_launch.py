import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from specrecipe.base.result import read_result
from tests.support.real_servers import rendered
from tests.support.scripted_vllm import Script, install_fake_vllm, launches, serve
from tests.support.smoke_recipes import scripted_recipe


@pytest.fixture
def fake_vllm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("VLLM_API_KEY", "s3cret-of-the-test")
    return lambda script=None, when=None: install_fake_vllm(tmp_path / "bin", script, when)


@pytest.fixture
def launch(cli, write_recipe, tmp_path):
    def run(*options):
        out = tmp_path / "result.json"
        ran = cli("smoke", write_recipe(scripted_recipe()), "--launch", "local", "--out", out, *options)
        return ran, read_result(out)

    return run


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_both_servers_run_in_turn_and_a_saved_baseline_spares_one(fake_vllm, launch, tmp_path):
    folder = fake_vllm()
    ran, result = launch("--save-baseline", tmp_path / "off.json")
    assert ran.exit_code == 0
    assert result.levels[0].speedup.value > 0
    assert launch("--baseline", tmp_path / "off.json")[0].exit_code == 0
    assert ["--speculative-config" in each["argv"] for each in launches(folder)] == [False, True, True]
    assert all(each["argv"][-4:-2] == ["--host", "127.0.0.1"] for each in launches(folder))
    assert not any(is_running(each["pid"]) for each in launches(folder))


def test_a_launch_that_dies_shows_its_log_and_keeps_the_baseline(fake_vllm, launch, tmp_path):
    log = "ValueError: no MLA kernel for s3cret-of-the-test\nRuntimeError: Engine failed. See root cause above."
    fake_vllm(when={"eagle3": {"launch_error": log}})
    ran, result = launch("--save-baseline", tmp_path / "off.json")
    assert (ran.exit_code, result.fault) == (1, "launch")
    assert "exited with status 1 before it was ready: ValueError: no MLA kernel for ***" in ran.stdout
    assert "INFO Loading org/target" in ran.stderr
    assert "s3cret" not in ran.stdout + ran.stderr + result.to_json()
    assert read_result(tmp_path / "off.json").complete


def test_a_baseline_that_dies_spares_the_second_launch(fake_vllm, launch):
    folder = fake_vllm(Script(launch_error="OSError: no such model"))
    ran, _ = launch()
    assert (ran.exit_code, len(launches(folder))) == (1, 1)
    assert "speculation is not the cause" in ran.stderr


def test_a_server_that_dies_under_load(fake_vllm, launch):
    fake_vllm(Script(fault="exit", fault_after=6))
    ran, result = launch("--no-baseline")
    assert ran.exit_code == 1
    assert "illegal memory access" in result.log_tail
    assert result.levels[0].requests >= 3


def test_a_server_that_never_gets_ready_is_stopped_with_its_workers(fake_vllm, launch, tmp_path, monkeypatch):
    monkeypatch.setattr("specrecipe.verify.process.GRACE_SECONDS", 0.2)
    pids = tmp_path / "pids"
    (fake_vllm() / "vllm").write_text(
        f"#!/bin/sh\ntrap '' TERM\necho compiling\nsleep 300 &\necho $$ $! > {pids}\nwait\n"
    )
    ran, result = launch("--no-baseline", "--wait", "2")
    assert (ran.exit_code, result.log_tail) == (3, "compiling")
    until(lambda: not any(map(is_running, pids.read_text().split())))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_server(fake_vllm, write_recipe, tmp_path, stop):
    folder = fake_vllm(Script(fault="hang", fault_after=1 + 6 + 2))
    recipe, out = write_recipe(scripted_recipe({"concurrency": [1, 2]})), tmp_path / "result.json"
    command = [sys.executable, "-m", "specrecipe", "smoke", recipe, "--launch", "local", "--no-baseline", "--out", out]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        assert "--- Concurrency 2\n" in run.stderr
        run.send_signal(stop)
        printed, complaints = run.communicate(timeout=60)
    until(lambda: not is_running(launches(folder)[0]["pid"]))
    if stop != signal.SIGKILL:
        assert (run.returncode, complaints) == (130, "Interrupted.\n")
        assert "INTERRUPTED" in printed
        assert read_result(out).verdict == "interrupted"
        assert read_result(out).level(1).requests == 6


def test_the_rendered_test_runs_under_pytest(cli, write_recipe, tmp_path):
    folder = rendered(cli, write_recipe(scripted_recipe()), tmp_path / "k8s")

    def run_pytest(**variables):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path("test_smoke.py")]
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    with serve() as server:
        assert "1 passed" in run_pytest(SPECRECIPE_URL=server.url).stdout
        server.script.acceptance = 0
        failed = run_pytest(SPECRECIPE_URL=server.url)
    assert failed.returncode == 1
    assert "none accepted" in failed.stdout
    assert "Set SPECRECIPE_URL" in run_pytest().stdout

"""No write loses anything, and none that fails is blamed on specrecipe."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from specrecipe import build_plan, lint_paths, load_recipe
from specrecipe.base import workload
from tests.support.recipes import MINIMAL, recipe_with
from tests.support.releases import RELEASED
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe

NOWHERE = ("--url", "http://127.0.0.1:1", "--wait", 0)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_a_shell(line):
    env = {name: value for name, value in os.environ.items() if name != "SPECRECIPE_DEBUG"}
    script = f'specrecipe() {{ "$0" -m specrecipe "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script, sys.executable], env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "name", ["base.yaml", "site.yaml", "own.txt", "off.json", "specrecipe.lock", "t.jinja", "link"]
)
@pytest.mark.parametrize("flag", ["--out", "--junit", "--save-baseline"])
def test_no_output_replaces_an_input(flag, name, cli, write_recipe):
    write_recipe(scripted_recipe({"workload": "own.txt", "baseline": "off.json"}), "base")
    write_recipe({"extends": "base.yaml", "vllm": {"args": {"chat-template": "t.jinja"}}})
    for file, text in {"site.yaml": "{}", "specrecipe.lock": '{"lock": 1, "checkpoints": {}}'}.items():
        write_recipe(text, file)
    for file in ("own.txt", "off.json", "t.jinja"):
        write_recipe("Mine.", file)
    Path("link").symlink_to("own.txt")
    before = Path(name).read_bytes()
    ran = cli("smoke", "recipe.yaml", "--site", "site.yaml", *NOWHERE, "--baseline-only", flag, name)
    measures_it_again = (flag, name) == ("--save-baseline", "off.json")
    assert (ran.exit_code, Path(name).read_bytes()) == (3 if measures_it_again else 2, before)


def test_tune_does_not_write_its_report_over_the_workload(cli, write_recipe):
    write_recipe('{"prompt": "Mine."}', "run.json")
    ran = cli("tune", write_recipe(recipe_with(smoke={"workload": "run.json"})), "--out", ".")
    assert (ran.exit_code, "one of this run's inputs" in ran.stderr) == (2, True)


@pytest.mark.parametrize("line", ["--out /dev/stdout >>log", "--out /dev/fd/3 3>>log", "--out log >>log"])
def test_a_redirected_stream_is_added_to(line):
    Path("log").write_text("Earlier.\n")
    assert in_a_shell(f"specrecipe report {RELEASED}/project/chat-on.json {line}").returncode == 0
    assert Path("log").read_text().startswith("Earlier.\nSpeculative decoding")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("specrecipe rules >/dev/full", "No space left on device"),
        ("specrecipe --help >/dev/full", "No space left on device"),
        ("specrecipe schema >&-", "Bad file descriptor"),
        ("exec 3> >(true); wait $!; specrecipe rules >&3", ""),
    ],
)
def test_output_that_cannot_be_written_is_no_fault_of_ours(line, says):
    ran = in_a_shell(line)
    assert (ran.returncode, ran.stderr.partition("\n")[0]) == (3, says and f"error: Cannot write the output: {says}.")
    assert "Traceback" not in ran.stderr


def test_check_sees_a_lost_execute_bit_and_render_restores_it(cli, write_recipe):
    cli("render", write_recipe(MINIMAL, "chat"))
    Path("k8s/chat/serve.sh").chmod(0o644)
    assert "stale:\n  k8s/chat/serve.sh\n" in cli("render", "chat.yaml", "--check").stderr
    cli("render", "chat.yaml")
    assert cli("render", "chat.yaml", "--check").exit_code == 0


def test_render_reads_a_workload_once(cli, write_recipe, monkeypatch):
    reads, parse = [], workload.parse_workload
    monkeypatch.setattr(workload, "parse_workload", lambda data, name: reads.append(name) or parse(data, name))
    write_recipe("Mine.", "own.txt")
    recipes = [write_recipe(recipe_with(smoke={"workload": "own.txt"}), name) for name in ("one", "two")]
    assert (cli("render", *recipes).exit_code, reads) == (0, ["own.txt"])


def test_sites_merge_in_order_and_a_base_that_they_share_counts_once(cli, write_recipe):
    write_recipe({"vllm": {"env": dict.fromkeys("ABC", "common")}}, "common")
    first = write_recipe({"extends": "common.yaml", "vllm": {"env": {"A": "first", "B": "first"}}}, "first")
    second = write_recipe({"extends": "common.yaml", "vllm": {"env": {"B": "second", "VLLM_TYPO": 1}}}, "second")
    recipe = write_recipe(MINIMAL)
    env = json.loads(cli("render", recipe, "--site", first, "--site", second, "--as", "argv").stdout)["env"]
    assert env == {"A": "first", "B": "second", "C": "common", "VLLM_TYPO": "1"}
    assert build_plan(load_recipe(recipe, [first, second])).env == env
    assert "second.yaml" in {finding.file for finding in lint_paths(".", site=[first, second])}


def write_floors(cli, text, **script):
    Path("recipe.yaml").write_text(text)
    with serve(**script) as server:
        return cli("smoke", "recipe.yaml", "--url", server.url, "--write-floors"), Path("recipe.yaml").read_text()


ODD = """\
recipe: 1
target: {model: org/target,   revision: 8e45123, max_model_len: 4096}
speculation: {method: eagle3, drafter: org/drafter, proposal_length: 3}
hardware: {gpu: MI300X}
vllm: {version: 0.35.0}
smoke:
    {requests: 6, max_tokens: 24, concurrency: [2], skip: [known-answers, long-prompt], expect: {LIMITS}}
"""


def test_writing_floors_leaves_the_rest_as_it_is(cli):
    ran, text = write_floors(cli, ODD.replace("LIMITS", ""))
    before, after = ODD.split("LIMITS")
    assert (ran.exit_code, text.startswith(before + "min_accepted_length: "), text.endswith(after)) == (0, True, True)


def test_a_run_that_misses_a_floor_lowers_none(cli):
    text = ODD.replace("LIMITS", "min_accepted_length: 3.99, min_tokens_per_second: 0.001")
    ran, _ = write_floors(cli, text, acceptance=0.5)
    expect = load_recipe("recipe.yaml").recipe.smoke.expect
    assert (ran.exit_code, expect.min_accepted_length, expect.min_tokens_per_second > 1) == (1, 3.99, True)
    assert "were not lowered: min_accepted_length." in ran.stderr


def test_floors_that_lint_would_refuse_are_not_written(cli, monkeypatch):
    monkeypatch.setattr("specrecipe.verify.floors._rounded_down", lambda _: 99)
    ran, text = write_floors(cli, ODD.replace("LIMITS", ""))
    assert (ran.exit_code, text) == (1, ODD.replace("LIMITS", ""))
    assert "accepted length cannot reach 99" in ran.stderr

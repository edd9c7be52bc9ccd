import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from specrecipe import build_plan, load_recipe
from specrecipe.render import shell
from specrecipe.yaml_text import yaml_text
from tests.support.recipes import MINIMAL, awkward_text, recipe_with


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("enforce-eager: true", ["--enforce-eager"]),
        ("enforce_eager: yes", ["--enforce-eager"]),
        ("enable-prefix-caching: false", ["--no-enable-prefix-caching"]),
        ("enable-prefix-caching: off", ["--no-enable-prefix-caching"]),
        ("no-enable-prefix-caching: false", ["--enable-prefix-caching"]),
        ("disable-log-stats: false", []),  # vLLM has no --no-disable-log-stats
        ("response-role: on", ["--response-role", "on"]),
        ("response-role: 'true'", ["--response-role", "true"]),
        ("gpu-memory-utilization: 0.90", ["--gpu-memory-utilization", "0.90"]),
        ("seed: -1", ["--seed=-1"]),
        ("cudagraph-capture-sizes: [1, 2]", ["--cudagraph-capture-sizes", "1", "2"]),
        ("middleware: [a.b, c.d]", ["--middleware", "a.b", "--middleware", "c.d"]),
        ("hf-overrides: {a: 1, b: '1', c: [true, on]}", ["--hf-overrides", '{"a":1,"b":"1","c":[true,"on"]}']),
        ("attention_config.use_x: false", ["--attention-config", '{"use_x":false}']),
    ],
)
def test_an_argument_becomes_its_words(args, words, write_recipe):
    plain = build_plan(load_recipe(write_recipe(MINIMAL))).argv
    assert build_plan(load_recipe(write_recipe(f"{MINIMAL}  args: {{{args}}}"))).argv == plain + words


def test_method_length_and_served_name_are_always_explicit(cli, write_recipe):
    path = write_recipe(MINIMAL + "  env: {A: true, B: false, C: on, D: 0.30}")
    assert json.loads(cli("render", path, "--as", "argv").stdout) == {
        "argv": [
            *("vllm", "serve", "example/target", "--served-model-name", "example/target", "--speculative-config"),
            '{"method":"eagle3","model":"example/drafter","num_speculative_tokens":3}',
            *("--per-request-spec-decode-metrics", "summary"),
        ],
        "env": {"A": "1", "B": "0", "C": "on", "D": "0.30"},
    }


def test_the_baseline_has_no_flag_that_needs_speculation(write_recipe):
    path = write_recipe(MINIMAL + "  args: {per-request-spec-decode-metrics: detailed, served-model-name: [a, b]}")
    baseline = build_plan(load_recipe(path)).baseline()
    assert baseline.argv == ["vllm", "serve", "example/target", "--served-model-name", "a", "b"]
    assert baseline.served_name == "a"


def test_a_built_in_drafter_gets_the_targets_revision(write_recipe):
    recipe = recipe_with(target={"revision": "abc"}, speculation={"method": "mtp", "drafter": None})
    assert build_plan(load_recipe(write_recipe(recipe))).speculative_config["revision"] == "abc"


@pytest.mark.parametrize(
    ("image", "pulled"),
    [
        (None, "vllm/vllm-openai-rocm:v0.35.0"),
        ("nightly", "vllm/vllm-openai-rocm:nightly"),
        ("sha256:ab12", "vllm/vllm-openai-rocm@sha256:ab12"),
        ("registry.example.com/vllm:7", "registry.example.com/vllm:7"),
    ],
)
def test_the_image_is_the_official_one_or_the_users(image, pulled, write_recipe):
    assert build_plan(load_recipe(write_recipe(recipe_with(vllm={"image": image})))).image == pulled


@pytest.fixture(scope="module")
def run_with_recorder(tmp_path_factory):
    """Runs shell text where `vllm` and `docker` only report their arguments and environment."""
    folder = tmp_path_factory.mktemp("bin")
    for program in ("vllm", "docker"):
        report = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
        (folder / program).write_text(f"#!{sys.executable} -IS\n{report}")
        (folder / program).chmod(0o755)

    def run(text, *arguments, **env):
        env |= {"PATH": f"{folder}:/usr/bin:/bin", "HOME": "/home/user", "X": "expanded", "LC_ALL": "C.UTF-8"}
        return json.loads(subprocess.check_output(["sh", "-c", text, "sh", *arguments], env=env))

    return run


@settings(max_examples=30)
@given(argument=awkward_text, variable=awkward_text)
def test_any_text_reaches_vllm_unchanged(argument, variable, run_with_recorder, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "awkward.yaml"
    path.write_text(yaml_text([recipe_with(vllm={"args": {"response-role": argument}, "env": {"V": variable}})]))
    plan = build_plan(load_recipe(path))
    expected = [f"--response-role={argument}"] if argument.startswith("-") else ["--response-role", argument]
    assert plan.argv[-len(expected) :] == expected

    words, env = run_with_recorder(shell.serve_script(plan, path.parent))
    assert (words, env["V"]) == ([*plan.argv[1:], "--host", "127.0.0.1", "--port", "8000"], variable)
    words, env = run_with_recorder(shell.command(plan))
    assert (words, env["V"]) == (plan.argv[1:], variable)
    words, _ = run_with_recorder(shell.docker_command(plan))
    assert words[-len(plan.argv) :] == [plan.image, *plan.argv[1:]]
    assert f"V={variable}" in words


def test_serve_sh_binds_port_and_rank_at_launch(run_with_recorder, write_recipe, tmp_path):
    plan = build_plan(load_recipe(write_recipe(recipe_with(hardware={"tensor_parallel": 16, "nodes": 2}))))
    script = shell.serve_script(plan, tmp_path)
    leader, _ = run_with_recorder(script, "--seed", "1", PORT="9", NODE_RANK="0", MASTER_ADDR="a")
    worker, _ = run_with_recorder(script, NODE_RANK="1", MASTER_ADDR="a")
    assert " ".join(leader).endswith("--node-rank 0 --master-addr a --host 127.0.0.1 --port 9 --seed 1")
    assert " ".join(worker).endswith("--node-rank 1 --master-addr a --host 127.0.0.1 --port 8000 --headless")


def test_serve_sh_finds_a_relative_folder_from_anywhere(cli, run_with_recorder, write_recipe, tmp_path):
    path = write_recipe(recipe_with(target={"model": "../weights"}), "recipes/local.yaml")
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "config.json").write_text("{}")
    assert cli("render", path, "--out", tmp_path / "out").exit_code == 0
    script = tmp_path / "out" / "local" / "serve.sh"
    words, env = run_with_recorder(f"cd / && {script}")
    assert (env["PWD"], words[1]) == (str(tmp_path / "recipes"), "../weights")
    assert str(tmp_path) not in script.read_text()


@given(st.lists(awkward_text | st.sampled_from(["y", "N", "0o7", "1_000", "12:30", "<<", "=", ".inf", "2001-01-01"])))
def test_yaml_readers_of_both_versions_see_the_same_text(texts):
    written = yaml_text([texts])
    assert yaml.safe_load(written) == YAML(typ="safe", pure=True).load(written) == texts

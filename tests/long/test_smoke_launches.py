import json

import pytest

from specrecipe import load_recipe
from specrecipe.base.result import read_result
from tests.support.real_servers import CPU_RECIPE, rendered, serving, tiny_recipe, write_site

DRAFTING = load_recipe(CPU_RECIPE).recipe.speculation
SMALLER = {"model": DRAFTING.drafter, "revision": DRAFTING.revision}
METHODS = {
    "native-mtp": ("mimo", {"method": "mtp"}),
    "gemma4-mtp": ("gemma4", {"method": "mtp", "drafter": "gemma4-assistant"}),
    "eagle3": ("qwen3", {"method": "eagle3", "drafter": "eagle3"}),
    "dflash": ("qwen3", {"method": "dflash", "drafter": "dflash"}),
    "dspark": ("qwen3", {"method": "dspark", "drafter": "dspark"}),
}


def check_named(result, name):
    return next(check for check in result.checks if check.name == name)


@pytest.fixture
def vllm_on_path(lab, monkeypatch):
    monkeypatch.setenv("PATH", lab.search_path)


@pytest.mark.parametrize("name", METHODS)
def test_serve_sh_starts_each_method_and_the_smoke_test_sees_drafts_and_audits(name, cli, lab, write_recipe, tmp_path):
    target, speculation = METHODS[name]
    skip = ["text", "known-answers", "long-prompt", "structured-output"]
    smoke = {"requests": 2, "max_tokens": 8, "concurrency": 2, "skip": skip}
    recipe = write_recipe(tiny_recipe(lab, target, speculation | {"proposal_length": 3}, smoke=smoke), name)
    with serving(lab, rendered(cli, recipe, tmp_path / "k8s")) as server:
        ran = cli("smoke", recipe, "--url", server.url, "--out", tmp_path / "result.json")
    result = read_result(tmp_path / "result.json")
    assert result.complete, ran.stdout
    assert check_named(result, "proposal-length").status == "pass"
    assert check_named(result, "audit").status == "pass"
    assert result.audit.audited_tokens == sum(sample.output_tokens for sample in result.levels[0].samples)
    for sample in result.levels[0].samples:
        assert sample.drafts.steps > 0
        assert sample.drafts.proposed == 3 * sample.drafts.steps


def test_bfloat16_is_unchanged_and_another_model_is_not(cli, lab, vllm_on_path, tmp_path):
    """Three launches: the baseline and the recipe in bfloat16, then the smaller model under the target's name."""
    load = {
        "max_tokens": 20,
        "concurrency": 4,
        "max_rounds": 1,
        "skip": ["long-prompt", "structured-output"],
        "expect": None,
    }
    site = write_site(tmp_path, smoke=load, vllm={"args": {"dtype": "bfloat16"}})
    off, out = tmp_path / "off.json", tmp_path / "result.json"
    ran = cli("smoke", CPU_RECIPE, "--site", site, "--launch", "local", "--save-baseline", off, "--out", out)
    print(ran.stdout)
    assert ran.exit_code == 0, ran.stderr
    assert check_named(read_result(out), "unchanged-output").status == "pass"
    assert read_result(out).levels[0].speedup.value > 0

    smaller = {"target": SMALLER, "speculation": {"method": "none"}}
    arguments = {"dtype": "bfloat16", "served-model-name": "HuggingFaceTB/SmolLM2-360M-Instruct"}
    impostor = write_site(tmp_path, "impostor", **smaller, vllm={"args": arguments})
    with serving(lab, rendered(cli, CPU_RECIPE, tmp_path / "k8s", impostor)) as server:
        ran = cli(
            "smoke",
            CPU_RECIPE,
            "--site",
            site,
            "--url",
            server.url,
            "--baseline",
            off,
            "--out",
            tmp_path / "other.json",
        )
    print(ran.stdout)
    other = read_result(tmp_path / "other.json")
    assert check_named(other, "unchanged-output").status == "fail"
    assert check_named(other, "model").status == "fail"


@pytest.mark.parametrize(("synthetic", "status"), [(False, "pass"), (True, "fail")])
def test_the_audit_tells_healthy_bfloat16_from_synthetic_acceptance(synthetic, status, cli, lab, tmp_path):
    """Lint refuses synthetic acceptance in a recipe, so it is given to serve.sh."""
    skip = ["known-answers", "long-prompt", "structured-output"]
    load = {"max_tokens": 28, "concurrency": 4, "max_rounds": 1, "skip": skip, "expect": None}
    site = write_site(tmp_path, smoke=load, vllm={"args": {"dtype": "bfloat16"}})
    config = SMALLER | {
        "method": "draft_model",
        "num_speculative_tokens": 3,
        "rejection_sample_method": "synthetic",
        "synthetic_acceptance_rates": [0.9, 0.8, 0.7],
    }
    flags = ["--speculative-config", json.dumps(config)] if synthetic else []
    with serving(lab, rendered(cli, CPU_RECIPE, tmp_path / "k8s", site), *flags) as server:
        ran = cli("smoke", CPU_RECIPE, "--site", site, "--url", server.url, "--out", tmp_path / "result.json")
    print(ran.stdout)
    result = read_result(tmp_path / "result.json")
    assert (result.verdict, check_named(result, "audit").status) == (status, status)
    assert check_named(result, "text").status == "pass"


def test_a_launch_that_dies_names_the_cause(cli, vllm_on_path, write_recipe):
    too_small = "{args: {kv-cache-memory-bytes: 3000000}}"
    site = write_recipe(f"vllm: {too_small}  # specrecipe: ignore[memory-fit] to see vLLM fail\n", "site")
    ran = cli("smoke", CPU_RECIPE, "--site", site, "--launch", "local", "--no-baseline")
    print(ran.stdout)
    assert ran.exit_code == 1
    assert "before it was ready: ValueError" in ran.stdout
    assert "No available memory for the cache" in ran.stdout
    assert "The end of the server's log" in ran.stderr


def test_the_recipe_that_init_writes_for_a_cpu_passes(cli, vllm_on_path, tmp_path):
    recipe = tmp_path / "first.yaml"
    assert cli("init", SMALLER["model"], "--gpu", "cpu", "--out", recipe).exit_code == 0
    ran = cli("smoke", recipe, "--site", write_site(tmp_path, target=SMALLER), "--launch", "local", "--no-baseline")
    print(ran.stdout)
    assert ran.exit_code == 0, ran.stderr


def test_a_tool_call_is_parsed_and_a_template_without_tools_is_noticed(cli, vllm_on_path, tmp_path):
    """SmolLM2's chat template never shows it the tools, so it calls one only when it must."""
    skip = ["known-answers", "long-prompt", "structured-output", "audit"]
    parser = {"enable-auto-tool-choice": True, "tool-call-parser": "hermes", "dtype": "bfloat16"}
    site = write_site(tmp_path, smoke={"requests": 2, "skip": skip, "expect": None}, vllm={"args": parser})
    ran = cli("smoke", CPU_RECIPE, "--site", site, "--launch", "local", "--no-baseline", "--out", tmp_path / "out.json")
    assert check_named(read_result(tmp_path / "out.json"), "tool-call").status == "warn", ran.stdout
    assert "2 tool calls were parsed, but the model made them only with tool_choice required" in ran.stdout

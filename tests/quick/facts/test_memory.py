import json

import pytest

from specrecipe.facts.checkpoints.digest import digest
from specrecipe.facts.checkpoints.shipped import shipped
from specrecipe.facts.checkpoints.tensors import Tensor
from specrecipe.files import bundled
from specrecipe.plan.memory import Layout, estimate, smallest_layout
from tests.support.checkpoints import DENSE, HYBRID, LATENT, SLIDING, recipe_for, serving_with, write_checkpoint
from tests.support.paths import ROOT

KIMI = "moonshotai/Kimi-K2.5"
LLAMA = "meta-llama/Llama-3.1-70B-Instruct"
TOKENS = 65536


def serving(target, *, drafter=None, tensors=None, context=None, **sections):
    facts = shipped(target) if isinstance(target, str) else digest("a/b", "folder", target, tensors)
    recipe = recipe_for({"model": "a/b", "max_model_len": context}, **sections) | {"name": "a"}
    return serving_with(recipe, facts, drafter and digest("a/c", "folder", drafter))


def sizes(target, **settings):
    return {part.name: part.size for part in estimate(serving(target, **settings)).parts}


def drafted(method, length=3):
    return {"method": method, "drafter": "a/c", "proposal_length": length}


@pytest.mark.parametrize(
    ("config", "settings", "expected"),
    [
        (DENSE, {}, 8 * 4 * 128 * 2 * TOKENS),
        (DENSE, {"hardware": {"tensor_parallel": 2, "pipeline_parallel": 2}}, 4 * 2 * 128 * 2 * TOKENS),
        (DENSE, {"hardware": {"tensor_parallel": 8}}, 8 * 1 * 128 * 2 * TOKENS),
        (DENSE, {"args": {"kv-cache-dtype": "fp8_e4m3"}, "context": 1000}, 8 * 4 * 128 * 1000),
        (DENSE, {"args": {"dtype": "float32"}}, 8 * 4 * 128 * 4 * TOKENS),
        (DENSE | {"num_kv_shared_layers": 2}, {}, 6 * 4 * 128 * 2 * TOKENS),
        (LATENT, {"hardware": {"tensor_parallel": 8}}, 8 * 576 * 2 * TOKENS),
        (LATENT, {"args": {"decode-context-parallel-size": 4}}, 8 * 576 * 2 * TOKENS // 4),
        (SLIDING, {"args": {"max-num-batched-tokens": "2K"}}, 4 * 128 * 2 * (2 * TOKENS + 6 * (1023 + 4096))),
        (
            SLIDING,
            {"args": {"max-num-batched-tokens": "2K", "async-scheduling": "off"}},
            4 * 128 * 2 * (2 * TOKENS + 6 * (1023 + 2048)),
        ),
        (SLIDING, {"context": 512}, 8 * 4 * 128 * 2 * 512),
        (HYBRID, {}, 2 * 4 * 128 * 2 * TOKENS),
        (DENSE, {"context": "auto"}, None),
        (DENSE | {"compress_ratios": [4]}, {}, None),
    ],
)
def test_kv_cache(config, settings, expected):
    assert sizes(config, **settings)["KV cache"] == expected


@pytest.mark.parametrize(
    ("args", "states", "drafts"),
    [({}, 2 + 5, 5), ({"no-enable-prefix-caching": True}, 1 + 5, 5), ({"use-replayssm": True}, 2, 0)],
)
def test_each_draft_costs_a_linear_attention_state(args, states, drafts):
    parts = sizes(HYBRID, speculation={"method": "mtp", "proposal_length": 5}, args=args)
    state = (2 * 1024 + 2048) * (3 + drafts) * 2 + 16 * 128 * 128 * 4
    assert parts["linear-attention states"] + parts.get("states for speculation", 0) == 6 * states * state


def test_weights_leave_out_what_is_not_loaded():
    named = {"model.layers.0.mlp.weight": 8000, "model.visual.weight": 500, "mtp.fc.weight": 60}
    tensors = {name: Tensor((), size) for name, size in named.items()}
    assert sizes(HYBRID, tensors=tensors)["target weights"] == 8000
    assert sizes(HYBRID | {"dtype": "float32"}, tensors=tensors)["target weights"] == 4000
    assert sizes(HYBRID, tensors=tensors, args={"quantization": "fp8"})["target weights"] == 4000
    assert sizes(HYBRID, tensors=tensors, speculation={"method": "mtp", "proposal_length": 1})["drafter weights"] == 60


def test_only_experts_spread_over_data_parallel_ranks():
    for config, shards in ((DENSE, 1), (LATENT, 4)):
        assert (
            sizes(config, hardware={"data_parallel": 4})["target weights"] == sizes(config)["target weights"] // shards
        )


def test_a_drafter_has_a_cache_unless_it_is_gemmas_assistant():
    eagle = DENSE | {"architectures": ["LlamaForCausalLMEagle3"], "num_hidden_layers": 1}
    assistant = {"model_type": "gemma4_assistant", "text_config": DENSE}
    assert sizes(DENSE, drafter=eagle, speculation=drafted("eagle3"))["drafter KV cache"] == 4 * 128 * 2 * TOKENS
    assert "drafter KV cache" not in sizes(DENSE, drafter=assistant, speculation=drafted("mtp"))


def test_a_short_draft_model_shortens_the_request():
    short = DENSE | {"max_position_embeddings": 2048}
    assert serving(DENSE, drafter=short, speculation=drafted("draft_model")).context == 2048


def test_counted_weights_are_just_under_the_real_ones():
    for model in ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"):
        assert 0.999 < shipped(model).counted_bytes / shipped(model).weight_bytes <= 1


@pytest.mark.parametrize(
    ("target", "settings", "layout"),
    [
        ("Qwen/Qwen3-8B", {"hardware": {"tensor_parallel": 8}}, Layout(1)),
        (LLAMA, {"version": "0.33.0"}, Layout(2)),
        (LLAMA, {"version": "0.33.0", "context": 8192}, Layout(1)),
        (KIMI, {}, Layout(4)),
        (KIMI, {"args": {"decode-context-parallel-size": 8}}, Layout(8)),
        (KIMI, {"hardware": {"gpu": "MI355X"}, "context": 32768}, Layout(2)),
        (KIMI, {"args": {"gpu-memory-utilization": 0.3}}, Layout(8, 2)),
        (KIMI, {"args": {"gpu-memory-utilization": 0.01}}, None),
        (DENSE | {"num_attention_heads": 6, "num_key_value_heads": 6, "intermediate_size": 2**23}, {}, Layout(2, 2)),
    ],
)
def test_smallest_layout(target, settings, layout):
    assert smallest_layout(serving(target, **settings)) == layout


@pytest.mark.parametrize(
    ("target", "settings", "severities"),
    [
        (KIMI, {"hardware": {"tensor_parallel": 4}}, []),
        (KIMI, {"hardware": {"tensor_parallel": 2}}, ["error"]),
        (KIMI, {"args": {"cpu-offload-gb": 400}}, ["warning"]),
        (KIMI, {"args": {"hf-overrides": {"sliding_window": 2}}}, ["warning"]),
        (LLAMA, {}, []),
        (LLAMA, {"args": {"gpu-memory-utilization": 0.95}}, ["warning"]),
        (LLAMA, {"args": {"gpu-memory-utilization": 0.8}}, ["error"]),
        (LLAMA, {"version": "0.33.0"}, ["warning"]),
        (LLAMA, {"args": {"kv-cache-memory-bytes": "100G"}}, ["error"]),
        (LLAMA, {"args": {"kv-cache-memory-bytes": "1G"}, "hardware": {"gpu": "cpu"}}, ["error"]),
        (LLAMA, {"args": {"gpu-memory-utilization": "most", "max-num-batched-tokens": [1, 2]}}, []),
        ({"model": "/models/tuned", "shapes_from": "Qwen/Qwen3.5-122B-A10B"}, {}, ["warning"]),
        ({"model": "/models/tuned", "shapes_from": KIMI}, {}, ["error"]),
        ("./novel", {}, ["note"]),
    ],
)
def test_it_is_an_error_only_when_certain(cli, write_recipe, tmp_path, target, settings, severities):
    write_checkpoint(tmp_path / "novel", DENSE | {"hybrid_override_pattern": "M*"})
    findings = json.loads(cli("lint", write_recipe(recipe_for(target, **settings)), "--format", "json").stdout)
    assert [one["severity"] for one in findings["findings"] if one["rule"] == "memory-fit"] == severities


def test_the_breakdown(cli, snapshot):
    result = cli("memory", *(bundled("recipes") / f"{name}.yaml" for name in ("qwen3.6-27b-dflash", "qwen3-8b-eagle3")))
    assert result.exit_code == 0
    assert result.stdout == snapshot


@pytest.mark.parametrize(("model", "exit_code", "line"), [(KIMI, 1, "It does not fit."), ("a/b", 3, "not checked")])
def test_the_command_passes_nothing_that_is_too_large_or_unknown(cli, write_recipe, model, exit_code, line):
    result = cli("memory", write_recipe(recipe_for(model)))
    assert result.exit_code == exit_code
    assert line in result.stdout


def test_the_manuals_example_is_what_the_command_prints(cli):
    assert (
        cli("memory", bundled("recipes") / "qwen3.6-27b-dflash.yaml").stdout
        in (ROOT / "docs/how-to/write-a-recipe.md").read_text()
    )

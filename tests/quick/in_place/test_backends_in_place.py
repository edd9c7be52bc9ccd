"""Backends on checkpoints of which lint knows only a part, or only the name."""

import json

import pytest

from specrecipe.author.init import Request, start_recipe

QWEN = "Qwen/Qwen3-8B", "Tengyunw/qwen3_8b_eagle3"
KIMI = "moonshotai/Kimi-K2.5 -tp 8 --trust-remote-code", "lightseekorg/kimi-k2.5-eagle3"


def serve(pair, flags="", **options):
    config = {"method": "eagle3", "model": pair[1], "num_speculative_tokens": 3} | options
    return f"vllm serve {pair[0]} {flags} --speculative-config '{json.dumps(config)}'"


def test_a_plain_drafter_is_never_sent_to_an_mla_backend(linted):
    found = linted(serve(QWEN, "--attention-backend ROCM_AITER_FA --block-size 8"), "serve.sh")
    remedies = {one.remedy for one in found if one.rule == "unfit-backend"}
    assert remedies == {"Remove --block-size, so that the backend chooses it."}


@pytest.mark.parametrize("option", [{"attention_backend": "ROCM_AITER_MLA"}, {"kv_cache_dtype": "fp8_ds_mla"}], ids=str)
def test_a_partial_config_of_a_llama_layer_has_no_mla(rules, option):
    assert rules(serve(QWEN, **option), "serve.sh") == ["error unfit-backend"]


def test_a_remedy_of_two_steps_works(linted):
    def remedies(*args, **options):
        return [one.remedy for one in linted(serve(KIMI, *args, **options), "serve.sh") if one.rule == "unfit-backend"]

    assert remedies("--attention-backend ROCM_AITER_MLA --block-size 1") == [
        'Remove --block-size. Set "attention_backend" in --speculative-config to TRITON_ATTN.'
    ]
    assert remedies("--attention-backend ROCM_AITER_MLA", attention_backend="TRITON_ATTN") == []


def test_graph_limits_out_of_sight_are_no_warning(rules):
    assert rules(serve(QWEN, "--max-num-seqs 256"), "serve.sh") == ["warning batch-without-graph"]
    assert rules(serve(QWEN, '--max-num-seqs 256 --compilation-config "$GRAPHS"'), "serve.sh") == []


@pytest.mark.parametrize(("gpu", "needs_aiter"), [("MI325X", True), ("MI355X", False)])
def test_a_model_that_is_sparse_by_its_name_gets_aiter(rules, tmp_path, gpu, needs_aiter):
    model = "deepseek-ai/DeepSeek-V3.2"
    assert rules(f"vllm serve {model} -tp 8", "serve.sh", gpu=gpu) == ["warning sparse-without-aiter"] * needs_aiter
    starter = start_recipe(Request(model=model, gpu=gpu, version="0.35.0", path=tmp_path / "recipe.yaml"))
    assert ("VLLM_ROCM_USE_AITER: 1" in starter.text) is needs_aiter

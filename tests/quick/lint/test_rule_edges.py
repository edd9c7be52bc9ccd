"""What the examples do not show: silence where all is well, lowered severities, and any input at all."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.facts.releases import release_for
from specrecipe.lint.rule import all_rules
from specrecipe.recipe import RecipeError
from tests.support.mutations import ARGS, SOUND, merged, sound_recipe

RELEASE = release_for("0.35.0")
NGRAM = sound_recipe("dense", "ngram", None)


@pytest.mark.parametrize("pair", SOUND, ids=str)
def test_a_sound_recipe_draws_no_complaint(pair, complaints):
    assert complaints(sound_recipe(*pair)) == {}


@pytest.mark.parametrize(
    ("vllm", "expected"),
    [
        ({}, {"unknown-flag": "error"}),
        ({"image": "sha256:" + "0" * 64}, {"unknown-flag": "error"}),
        ({"image": "mirror.example.com:5000/vllm/vllm-openai-rocm:v0.35.0"}, {"unknown-flag": "error"}),
        ({"image": "example.com/ours/vllm:1"}, {"unknown-flag": "warning", "custom-image": "warning"}),
        ({"image": "nightly-0123abc"}, {"unknown-flag": "warning", "custom-image": "warning"}),
        ({"image": "nightly"}, {"unknown-flag": "warning", "moving-image": "error"}),
        ({"version": "0.36.0"}, {"unknown-flag": "warning", "release-without-facts": "warning"}),
    ],
)
def test_doubt_about_the_release_lowers_its_errors(vllm, expected, complaints):
    assert complaints(vllm=vllm | {"args": {"brand-new": True}}) == expected


def test_a_wrong_drafter_is_an_error_on_any_release(complaints):
    recipe = sound_recipe("dense", "eagle3", "eagle3-wide")
    assert complaints(recipe, vllm={"version": "0.36.0"})["drafter-width"] == "error"


@pytest.mark.parametrize(
    "change",
    [
        {"target": {"max_model_len": "32K"}, "vllm": {"args": {"hf-overrides": {"max_position_embeddings": 32768}}}},
        {"vllm": {"args": {"tool-call-parser": "ours", "tool-parser-plugin": "/plugins/ours.py"}}},
        {"vllm": {"args": {"disable-lora": True, "max-num-batched-tokens": 2048}}},
        {"vllm": {"args": {"kv-transfer-config": '{"kv_connector_extra_config": {"cpu_bytes_to_use": 80m}}'}}},
        {"vllm": {"args": {"attention-config.backend": "triton_attn", "hf-token": True}}},
        {"vllm": {"env": {"VLLM_ROCM_USE_AITER_MOE": 0, "NCCL_MIN_NCHANNELS": 112}}},
        {"speculation": {"options": {"prompt-lookup-max": "4"}}},
        {"hardware": {"gpu": "cpu"}, "vllm": {"args": {"max-num-seqs": 4096}}},
    ],
    ids=str,
)
def test_no_false_alarm(change, complaints):
    assert complaints(**change) == {}


@pytest.mark.parametrize(
    "target",
    [
        {"model": "RedHatAI/gemma-4-31B-it-FP8-dynamic"},
        {"model": "ours/support-bot", "shapes_from": "google/gemma-4-31B-it"},
        {"model": "/mnt/models/current"},
    ],
)
def test_a_copy_or_a_declared_fine_tune_of_the_verifier_passes(target, complaints):
    speculation = {"method": "eagle3", "drafter": "RedHatAI/gemma-4-31B-it-speculator.eagle3"}
    assert complaints(target=target, speculation=speculation) == {}


def test_replaced_shapes_are_not_checked_rather_than_guessed(findings):
    args = {"hf-overrides": {"num_attention_heads": 10, "num_key_value_heads": 5}}
    said = {finding.rule for finding in findings(hardware={"tensor_parallel": 5}, vllm={"args": args})}
    assert "not-checked" in said
    assert "head-split" not in said


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
@pytest.mark.parametrize("indent", [None, 1])
def test_no_finding_shows_a_secret(form, indent, cli, write_recipe):
    secret = "open-sesame"
    change = {
        "speculation": {"options": {"draft_load_config": {"password": secret}, "api_key": secret}},
        "vllm": {
            "args": {"api-key": [secret, secret], "hf_token": secret, "typo": 1, "seed": f"https://a:{secret}@b"},
            "env": {"VLLM_API_KEY": secret, "VLLM_TYPO_TOKEN": secret, "OTEL_HEADERS": f"x=Bearer {secret}"},
        },
    }
    result = cli("lint", "--format", form, write_recipe(json.dumps(merged(NGRAM, change), indent=indent)))
    assert result.stdout.count("holds a secret in plain text") == 8
    assert secret not in result.stdout + result.stderr


scalars = st.sampled_from([0, 1, -1, 2, 1.5, 1e99, 10**30, True, False, "", "auto", "nan", "8K", "{", "[1]", "{}", "é"])
keys = st.sampled_from(["backend", "cudagraph_mode", "kv_role", "text_config", "algorithm", "x"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=3)
flags = st.sampled_from([*ARGS, "attention-config", "attention-config.backend", "kv-transfer-config", "seed.x+", "e"])


@settings(max_examples=200)
@given(
    pair=st.sampled_from(SOUND),
    version=st.sampled_from(["0.35.0", "0.27.1", "0.11.0"]),
    args=st.dictionaries(flags, values, max_size=4),
    options=st.dictionaries(st.sampled_from(list(RELEASE.speculative_keys)), values, max_size=4),
)
def test_any_value_gives_findings_and_never_a_crash(findings, pair, version, args, options):
    try:
        said = findings(sound_recipe(*pair), vllm={"version": version, "args": args}, speculation={"options": options})
    except RecipeError:
        return
    assert all(finding.rule in all_rules() and finding.message.endswith(".") for finding in said)

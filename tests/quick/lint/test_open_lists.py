"""vLLM takes more names than its parser and `envs.py` list."""

import pytest

from specrecipe.facts.releases import known_versions

REFUSED, DOUBTED = {"invalid-flag-value": "error"}, {"invalid-flag-value": "warning"}
TOOLS = {"tool-call-parser": "ours", "enable-auto-tool-choice": True}


@pytest.mark.parametrize("version", known_versions())
def test_a_tokenizer_mode_that_only_the_registry_lists_passes(version, complaints):
    assert complaints(vllm={"version": version, "args": {"tokenizer-mode": "Kimi_Audio"}}) == {}


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"tokenizer-mode": "deepseek_v41"}, {}),
        ({"tokenizer-mode": "deepseek-v41"}, REFUSED),
        ({"quantization": "FP8"}, {}),
        ({"quantization": "compressed_tensors"}, REFUSED),
        ({"config-format": "HF"}, REFUSED),
        ({"model-impl": "native"}, DOUBTED),
        (TOOLS, REFUSED),
        (TOOLS | {"reasoning-parser-plugin": "/plugins/ours.py"}, {}),
        (TOOLS | {"config": "/etc/vllm.yaml"}, DOUBTED),
        ({"reasoning-parser": "ours", "tool-parser-plugin": "/plugins/ours.py"}, REFUSED),
        ({"reasoning-parser": "ours", "structured-outputs-config": {"reasoning_parser_plugin": "/ours.py"}}, {}),
    ],
    ids=str,
)
def test_a_name_is_refused_only_where_vllm_fails_on_it(args, expected, complaints):
    assert complaints(vllm={"args": args}) == expected


def test_a_mode_from_a_later_release_is_refused(complaints):
    assert complaints(vllm={"version": "0.27.1", "args": {"tokenizer-mode": "deepseek_v41"}}) == REFUSED


def test_a_plugin_may_add_to_an_open_list_but_not_to_a_closed_one(complaints):
    env = {"VLLM_PLUGINS": "ours"}
    assert complaints(vllm={"env": env, "args": {"tokenizer-mode": "ours"}}) == DOUBTED
    assert complaints(vllm={"env": env, "args": {"dtype": "ours"}}) == REFUSED
    assert complaints(vllm={"env": env}, speculation={"method": "ours"}) == {"unknown-method": "warning"}
    older = {"env": env, "version": "0.33.0"}
    assert complaints(vllm=older, speculation={"method": "ours"}) == {"unknown-method": "error"}


@pytest.mark.parametrize(
    "env",
    [
        {"VLLM_ML4_FUSIONS": "all"},
        {"VLLM_CUSTOM_ALLREDUCE_ALGO": "1stage"},
        {"VLLM_USE_RUST_FRONTEND": 1, "VLLM_RS_ZMQ_WORKER_THREADS": 2},
    ],
    ids=str,
)
def test_a_variable_that_is_read_without_being_declared_has_an_effect(env, complaints):
    assert complaints(vllm={"env": env}) == {}
    strict = {"env": env, "args": {"fail-on-environ-validation": True}}
    assert complaints(vllm=strict) == {"unknown-variable": "error"}

"""What lint makes of a checkpoint's name: a published copy, a drafter's own target, or a slip."""

import json

import pytest

from specrecipe.facts.checkpoints.lookup import find
from specrecipe.facts.model_names import meant_by
from specrecipe.facts.pairings import known_checkpoints, published_drafter
from specrecipe.facts.vllm_recipes import families
from specrecipe.lint import lint_loaded
from specrecipe.recipe import load_recipe
from tests.support.checkpoints import recipe_for

QWEN, QWEN_COPY = "Qwen/Qwen3.6-27B", "Qwen/Qwen3.6-27B-FP8"
LLAMA_DRAFTER = "RedHatAI/Llama-3.3-70B-Instruct-speculator.eagle3"
GLM_DRAFTER = "RedHatAI/GLM-5.2-speculator.dspark"


@pytest.fixture
def severities(write_recipe):
    def lint(target, drafter=None, method=None, **hardware):
        speculation = drafter and {
            "method": method or published_drafter(drafter).method,
            "drafter": drafter,
            "proposal_length": 3,
        }
        path = write_recipe(json.dumps(recipe_for(target, speculation, hardware)))
        return {finding.rule: finding.severity for finding in lint_loaded(load_recipe(path))}

    return lint


def test_a_published_copy_is_held_to_its_originals_shapes(severities):
    found = severities(QWEN_COPY, "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B", "eagle3")
    assert (found["drafter-vocabulary"], found["drafter-width"], found["published-copy"]) == ("error", "error", "note")


def test_a_copy_has_its_own_precision(tmp_path):
    original, copy = find(tmp_path, QWEN), find(tmp_path, QWEN_COPY)
    assert (copy.borrowed_from, copy.weight_format, copy.has_mtp_tensors) == (QWEN, "fp8", None)
    assert 0.5 < copy.counted_bytes / original.counted_bytes < 0.55


@pytest.mark.parametrize("model", ["acme/Qwen3.6-27B-FP8", "deepseek-ai/DeepSeek-R1-0528"])
def test_a_likeness_of_name_lends_no_shapes(tmp_path, model):
    assert find(tmp_path, model) is None


def test_the_lock_wins_over_the_original(tmp_path, severities):
    lock = {"lock": 1, "checkpoints": {QWEN_COPY: {"revision": "0" * 40, "attention_heads": 32}}}
    assert severities(QWEN_COPY, tensor_parallel=16, nodes=2)["head-split"] == "error"
    (tmp_path / "specrecipe.lock").write_text(json.dumps(lock))
    assert severities(QWEN_COPY, tensor_parallel=16, nodes=2).keys().isdisjoint({"head-split", "published-copy"})


def test_no_published_pairing_is_doubted(severities):
    pairings = [(model, drafter) for one in families() for model in one.checkpoints for drafter in one.drafters]
    rules = {"drafter-verifier", "drafter-format", "misspelt-checkpoint"}
    assert len(pairings) > 100
    assert [pairing for pairing in pairings if rules & severities(*pairing).keys()] == []


@pytest.mark.parametrize(
    ("target", "drafter", "severity"),
    [
        ("acme/Llama-3.3-70B-Instruct-AWQ", LLAMA_DRAFTER, None),
        ("acme/llama-3.3-70b-instruct-support", LLAMA_DRAFTER, None),
        ("/models/llama", LLAMA_DRAFTER, None),
        ("acme/support", LLAMA_DRAFTER, "note"),
        ("meta-llama/Llama-3.1-70B-Instruct", LLAMA_DRAFTER, "warning"),
        ("acme/GLM-5.3-support", GLM_DRAFTER, "warning"),
        ("zai-org/GLM-5", GLM_DRAFTER, "warning"),
        ("moonshotai/Kimi-K3", GLM_DRAFTER, "warning"),
    ],
)
def test_a_drafter_with_a_target_that_it_is_not_published_for(severities, target, drafter, severity):
    assert severities(target, drafter).get("drafter-verifier") == severity


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Tengyunw/qwen3_8b_eagel3", "Tengyunw/qwen3_8b_eagle3"),
        ("Tengyunw/qwen3-8b-eagle3", "Tengyunw/qwen3_8b_eagle3"),
        ("meta-lama/Llama-3.3-70B-Instruct", "meta-llama/Llama-3.3-70B-Instruct"),
        ("meta-llama/Llama-3.3-70B-Instructt", "meta-llama/Llama-3.3-70B-Instruct"),
        ("google/gemma4-31B-it", "google/gemma-4-31B-it"),
        ("qwen/qwen3-8b", None),
        ("Qwen/Qwen3-9B", None),
        ("google/gemma-4-31B-pt", None),
        ("nvidia/gpt-oss-120b-Eagle3-v2", None),
        ("acme/Qwen3-8B", None),
    ],
)
def test_a_slip_is_one_letter_or_a_separator(typed, meant):
    assert meant_by(typed, known_checkpoints()) == meant


def test_no_published_name_would_be_taken_for_a_slip_if_it_were_new():
    names = known_checkpoints()[::5]
    assert [name for name in names if meant_by(name, set(known_checkpoints()) - {name})] == []


def test_a_name_that_the_lock_holds_is_no_slip(tmp_path, severities):
    assert severities("Qwen/Qwen-3-8B")["misspelt-checkpoint"] == "warning"
    lock = {"lock": 1, "checkpoints": {"Qwen/Qwen-3-8B": {"revision": "0" * 40}}}
    (tmp_path / "specrecipe.lock").write_text(json.dumps(lock))
    assert "misspelt-checkpoint" not in severities("Qwen/Qwen-3-8B")


def test_a_name_in_another_case_has_the_same_facts(severities):
    assert severities("qwen/qwen3-8b", tensor_parallel=5)["head-split"] == "error"
    assert severities(QWEN_COPY.lower(), LLAMA_DRAFTER.lower())["drafter-verifier"] == "warning"


@pytest.mark.parametrize(
    ("target", "drafter", "severity"),
    [
        ("meta-llama/Llama-3.3-70B-Instruct", "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B", "warning"),
        ("acme/chat-70b", "acme/chat-8b-eagle3", "warning"),
        ("acme/chat-30B-A3B", "acme/chat-30b-eagle3", None),
        ("acme/chat-70b", "acme/chat-eagle3-0.6B", None),
        ("acme/chat-70b", "acme/chat-eagle3-b16", None),
    ],
)
def test_the_sizes_in_two_names_are_compared(severities, target, drafter, severity):
    assert severities(target, drafter, "eagle3").get("drafter-verifier") == severity

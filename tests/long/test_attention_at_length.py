"""The differential test for attention backends and graphs: a large sample, and real checkpoints' configs."""

import json
import re

import pytest

from specrecipe.recipe import load_recipe
from tests.support.attention_mutations import attention_recipes
from tests.support.attention_trials import disagreements, trial_of, trials_of
from tests.support.mutations import merged, sound_recipe

COUNT = 400
REFUSALS = [
    "head_size not supported",
    "'dtype not supported",
    "kv_cache_dtype not supported",
    "block_size not supported",
    "'MLA not supported",
    "non-MLA not supported",
    "non-sparse not supported",
    "sinks not supported",
    "sliding window not supported",
    "non-causal attention not supported",
    "batch invariance not supported",
    "KV connector not supported",
    "No valid attention backend",
    "No KV cache layout satisfies",
    "VLLM_KV_CACHE_LAYOUT=.* does not satisfy",
    "cannot be combined with the prefill and decode",
    "Maximum cudagraph size",
]
REAL_PAIRS = [
    ("Qwen/Qwen3-8B", "dflash", "z-lab/Qwen3-8B-DFlash-b16"),
    ("Qwen/Qwen3.6-27B", "mtp", None),
    ("google/gemma-4-31B-it", "eagle3", "RedHatAI/gemma-4-31B-it-speculator.eagle3"),
]
PINS = [
    {},
    {"vllm": {"args": {"attention-backend": "ROCM_AITER_FA"}}},
    {"vllm": {"args": {"attention-backend": "ROCM_AITER_UNIFIED_ATTN"}}},
    {"vllm": {"args": {"attention-backend": "ROCM_AITER_UNIFIED_ATTN", "language-model-only": True}}},
    {"vllm": {"args": {"block-size": 8}}},
    {"speculation": {"options": {"attention_backend": "ROCM_ATTN"}}},
    {"speculation": {"options": {"attention_backend": "ROCM_AITER_UNIFIED_ATTN"}}},
]


def test_lint_agrees_on_a_large_sample(lab, tmp_path):
    draws = ((4, "MI300X"), (5, "MI355X"), (6, "MI300X"))
    trials = [one for seed, gpu in draws for one in trials_of(lab, tmp_path, attention_recipes(COUNT, seed, gpu))]
    assert disagreements(trials) == []
    said = "\n".join(trial.verdict.error or "" for trial in trials)
    assert [refusal for refusal in REFUSALS if not re.search(refusal, said)] == []


@pytest.mark.parametrize(("target", "method", "drafter"), REAL_PAIRS)
def test_lint_agrees_on_real_configs(lab, shared_data, tmp_path, target, method, drafter):
    folder = shared_data / "checkpoints"
    models = {"target": {"model": str(folder / target)}, "speculation": {"drafter": drafter and str(folder / drafter)}}
    trials = []
    for change in PINS:
        (tmp_path / "recipe.yaml").write_text(
            json.dumps(merged(merged(sound_recipe(None, method, None), models), change))
        )
        trials.append(trial_of(lab, load_recipe(tmp_path / "recipe.yaml")))
    assert disagreements(trials) == []
    assert {trial.outcome for trial in trials} == {"sound", "refused by the selection"}

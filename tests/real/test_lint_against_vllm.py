"""The differential test: lint and vLLM's own parser and configuration judge the same recipes."""

import json
import re
from typing import NamedTuple

import pytest

from specrecipe.facts.releases import release_for
from specrecipe.lint import lint_loaded
from specrecipe.plan import build_plan
from specrecipe.recipe import RecipeError, load_recipe
from tests.lab.vllm import VLLM_VERSION, Case, Verdict
from tests.support.mutations import SOUND, merged, mutated_recipes, sound_recipe
from tests.support.tiny_models import CONFIGS, write_model

COUNT, SEED = 1000, 1

# These refuse what runs, as a matter of policy. Counting them would hide a missed refusal in the same recipe.
POLICY = {"faked-acceptance", "lossy-acceptance"}

# Each refusal that vLLM's configuration can give to a recipe with speculation, by its own words.
REFUSALS = [
    "unrecognized arguments",
    "invalid choice",
    "Unexpected keyword argument",
    "Unknown speculative method",
    "Unknown attention backend",
    "Unknown quantization method",
    "is not a valid argument in the speculative_config",
    "but without speculative model",
    "cannot be combined with model",
    "must be divisible by n_predict",
    "DeepSeek V4.1 has no classic-MTP draft",
    "Pass a matching method",
    "P-EAGLE .* is not supported",
    "Unsupported model_type .* for Eagle3 speculator",
    "parallel_drafting is not supported",
    "is not supported with speculative method",
    "Qwen3-Omni DSpark requires num_speculative_tokens",
    "Qwen3-Omni DSpark requires a standalone",
    "Qwen4Exp speculative decoding supports only",
    "cannot be other value than 1 or target model tensor_parallel_size",
    r"attention heads \(3\) must be divisible",
    r"attention heads \(12\) must be divisible",
    "should have the same vocabulary size",
    "greater than the derived max_model_len",
    "cannot be larger than target_max_model_len",
    "does not have enough slots",
    "must be greater than or equal to max_num_seqs",
    "Consider increasing max_num_batched_tokens",
    "Adaptive verification is not currently compatible with LoRA",
    "Adaptive verification is not currently compatible with pipeline",
    "Adaptive verification requires full CUDA graphs",
    "use_local_argmax_reduction never materializes",
    "draft_dcp=.* must be 1 or",
    "Fast prefill optimization for KV sharing",
    "VLLM_USE_V2_MODEL_RUNNER=0 is no longer supported",
    "watermarking requires draft_sample_method",
    "watermarking requires rejection_sample_method",
    "prompt_lookup_min=.* must be <=",
    "synthetic_acceptance_rates must be non-increasing",
    "requires exactly one of synthetic",
    "FLy requires",
    "must evenly divide the total world size",
]

# What lint may refuse although the configuration takes it, and the line of vLLM where the harm comes later.
SPEC_DECODE, MODELS = "v1/worker/gpu/spec_decode", "model_executor/models"
LATER_HARM = {
    "assistant-mismatch": (f"{SPEC_DECODE}/gemma4/speculator.py", "attn.kv_sharing_target_layer_name ="),
    "drafter-context": ("config/vllm.py", "self.model_config.max_model_len = draft_max_model_len"),
    "drafter-format": ("model_executor/model_loader/default_loader.py", "Following weights were not initialized"),
    "drafter-layers": (f"{MODELS}/qwen3_dflash.py", "return target_hidden_size * num_features_to_use"),
    "drafter-vocabulary": ("config/speculative.py", "different tokenizers can cause out-of-bounds"),
    "drafter-width": (f"{MODELS}/qwen3_dflash.py", "return target_hidden_size * num_features_to_use"),
    "head-split": (f"{MODELS}/qwen3.py", "assert tp_size % self.total_num_kv_heads == 0"),
    "invalid-schedule": ("v1/spec_decode/dynamic/utils.py", "must be non-overlapping"),
    "length-past-block": (f"{MODELS}/qwen3_dspine.py", "DSpine block_size must equal 1 + num_speculative_tokens"),
    "method-against-target": (f"{SPEC_DECODE}/eagle/eagle3_utils.py", "Model does not support EAGLE3 interface"),
    "missing-drafter": (f"{SPEC_DECODE}/dspark/config.py", '"DSparkV41DraftModel" if is_v41 else "DSparkDraftModel"'),
    "no-mask-token": (f"{SPEC_DECODE}/utils.py", "Model config must specify"),
    "no-mtp-head": ("model_executor/model_loader/default_loader.py", "Following weights were not initialized"),
    "pipeline-unsupported": (f"{SPEC_DECODE}/eagle/eagle3_utils.py", "does not support {method} with"),
    "unfit-backend": ("platforms/rocm.py", "is not valid for"),
}
# Where a rule mostly repeats the configuration, only the finding with these words may go beyond it.
LATER_HARM_OF_FINDING = {
    "needs greedy drafting": (f"{SPEC_DECODE}/speculator.py", "use_local_argmax_reduction is not compatible with"),
    "cannot run with the ROCM_AITER_FA": (f"{SPEC_DECODE}/adaptive_verification.py", "query lengths vary up to"),
    "cannot run with the TRITON_MLA": (f"{SPEC_DECODE}/adaptive_verification.py", "query lengths vary up to"),
    "has no LoRA support": ("v1/worker/lora_model_runner_mixin.py", "does not support LoRA yet"),
}


class Trial(NamedTuple):
    recipe: dict
    findings: list
    verdict: Verdict

    @property
    def errors(self):
        return [finding for finding in self.findings if finding.severity == "error" and finding.rule not in POLICY]


@pytest.fixture(scope="module")
def judge_both(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("differential")
    for name in CONFIGS:
        write_model(folder / "models", name)

    def judge(recipe):
        path = folder / "recipe.yaml"
        path.write_text(json.dumps(recipe).replace("./models", str(folder / "models")))
        loaded = load_recipe(path)
        plan = build_plan(loaded)
        return Trial(recipe, lint_loaded(loaded), lab.judge({"case": Case(plan.argv[2:], plan.env)})["case"])

    return judge


@pytest.fixture(scope="module")
def trials(judge_both):
    return [judge_both(recipe) for recipe in mutated_recipes(COUNT, SEED)]


def test_the_sample_is_balanced_and_has_every_method(trials):
    accepted = [trial for trial in trials if trial.verdict.ok and not trial.errors]
    refused = [trial for trial in trials if not trial.verdict.ok]
    rest = len(trials) - len(accepted) - len(refused)
    print(f"\n{len(refused)} refused by vLLM, {rest} by lint alone, {len(accepted)} by neither")
    assert min(len(accepted), len(refused)) >= 0.3 * COUNT
    for half in (accepted, refused):
        assert {trial.recipe["speculation"]["method"] for trial in half} >= {method for _, method, _ in SOUND}


def test_the_sample_draws_every_refusal(trials):
    said = "\n".join(trial.verdict.error or "" for trial in trials)
    assert [refusal for refusal in REFUSALS if not re.search(refusal, said)] == []


def test_lint_refuses_all_that_vllm_refuses(trials):
    assert [(trial.recipe, trial.verdict.error) for trial in trials if not (trial.verdict.ok or trial.errors)] == []


def test_what_only_lint_refuses_does_harm_later(trials):
    unfounded = [
        (trial.recipe, error.message)
        for trial in trials
        for error in (trial.errors if trial.verdict.ok else ())
        if error.rule not in LATER_HARM and not any(words in error.message for words in LATER_HARM_OF_FINDING)
    ]
    assert unfounded == []


def test_the_harm_is_in_vllms_source(lab):
    cited = {*LATER_HARM.values(), *LATER_HARM_OF_FINDING.values()}
    assert [(file, words) for file, words in cited if words not in (lab.source / file).read_text()] == []


def test_lint_foresees_every_context_that_a_drafter_cuts(trials):
    def was_cut(trial):
        asked = trial.recipe["target"].get("max_model_len")
        return trial.verdict.max_model_len < (asked if isinstance(asked, int) else 4000 if asked == "4k" else 8192)

    started = [trial for trial in trials if trial.verdict.ok and "hf-overrides" not in str(trial.recipe)]
    foreseen = [trial.recipe for trial in started if any(f.rule == "drafter-context" for f in trial.findings)]
    assert foreseen
    assert foreseen == [trial.recipe for trial in started if was_cut(trial)]


def values_for(flag):
    if flag.choices:
        return [flag.choices[0], "word"]
    by_kind = {"boolean": [False, "word"], "json": ["word"], "json-or-text": ["{word", "{word}"], "text": [True]}
    return by_kind.get(flag.kind, [2, "word"])


def test_lint_and_the_parser_agree_on_every_flag(judge_both):
    sound, disagreements, judged = sound_recipe("dense", "ngram", None), [], 0
    for name, flag in release_for(VLLM_VERSION).flags.items():
        for value in values_for(flag) if name != "config" else ():
            try:
                trial = judge_both(merged(sound, {"vllm": {"args": {name: value}}}))
            except RecipeError:  # a typed key owns the flag
                continue
            judged += 1
            refused = any(error.rule in ("unknown-flag", "invalid-flag-value") for error in trial.errors)
            if (trial.verdict.stage == "parser" and not refused) or (trial.verdict.ok and refused):
                disagreements.append((name, value, trial.verdict.error, trial.errors))
    assert judged > 500
    assert disagreements == []

"""Public reports of failures that lint can see coming, each with the release that it struck."""

import pytest

from tests.support.checkpoints import BODY, HYBRID, write_checkpoint
from tests.support.mutations import sound_recipe
from tests.support.tiny_models import CONFIGS


def on(version, method, target, drafter=None, length=3, options=None, hardware=None, **vllm):
    speculation = {"method": method, "proposal_length": length, "options": options or {}}
    return {
        "recipe": 1,
        "target": {"model": target, "max_model_len": 4096},
        "speculation": speculation | ({"drafter": drafter} if drafter else {}),
        "hardware": {"gpu": "MI300X"} | (hardware or {}),
        "vllm": {"version": version, **vllm},
    }


LATEST, AITER = "0.35.0", {"VLLM_ROCM_USE_AITER": 1}
DFLASH = ("dflash", "./models/dense", "./models/dflash")
EAGLE3 = ("eagle3", "./models/dense", "./models/eagle3")
DSPARK = ("dspark", "./models/built-in-dspark")
ASSISTANT = ("mtp", "./models/gemma", "./models/assistant")
MLA_HEAD = ("mtp", "./models/mla")
MINIMAX = ("eagle3", "MiniMaxAI/MiniMax-M3-MXFP8", "Inferact/MiniMax-M3-EAGLE3")
STAGES, FOUR_WIDE = {"pipeline_parallel": 2}, {"tensor_parallel": 4}
MANY_DRAFTS = {"length": 7, "args": {"max-num-seqs": 1024, "max-num-batched-tokens": 4096}}

# A report, by its number in vllm-project/vllm unless it says otherwise; the recipe; the rule and its severity.
STRUCK = [
    ("40632", on("0.19.1", *DFLASH), "known-defect", "error"),
    ("28222", on("0.11.0", *MLA_HEAD, env=AITER), "known-defect", "error"),
    ("28222", on(LATEST, *MLA_HEAD, env={"VLLM_ATTENTION_BACKEND": "ROCM_AITER_MLA"}), "unknown-variable", "warning"),
    ("41834", on(LATEST, "mtp", "./models/built-in-dspark"), "no-mtp-head", "error"),
    ("41834", on(LATEST, *DSPARK, length=7), "length-past-block", "warning"),
    ("50708", on("0.26.0", *DFLASH, **MANY_DRAFTS), "token-budget", "error"),
    ("50708", on(LATEST, *DFLASH, **MANY_DRAFTS), "concurrency-capped", "warning"),
    ("50012", on("0.26.0", *DSPARK), "known-defect", "error"),
    (
        "7252",
        on(LATEST, "draft_model", "./models/dense", "./models/small-other-vocabulary"),
        "drafter-vocabulary",
        "error",
    ),
    ("12755", on(LATEST, "mtp", "./models/dense"), "no-mtp-head", "error"),
    ("42005", on("0.20.1", *ASSISTANT), "known-defect", "error"),
    ("48848", on("0.25.1", *ASSISTANT), "known-defect", "warning"),
    ("45538", on("0.23.0", *MINIMAX, hardware={"tensor_parallel": 8}), "unknown-architecture", "warning"),
    ("recipes-875", on("0.28.0", *MLA_HEAD, hardware=STAGES), "pipeline-unsupported", "error"),
    (
        "31345",
        on(LATEST, *EAGLE3, options={"draft_tensor_parallel_size": 1}, hardware=FOUR_WIDE),
        "ignored-option",
        "warning",
    ),
    (
        "31345",
        on(LATEST, *EAGLE3, options={"draft_tensor_parallel_size": 2}, hardware=FOUR_WIDE),
        "draft-parallelism",
        "error",
    ),
]
SINCE_FIXED = {
    "40632": on(LATEST, *DFLASH),
    "28222": on(LATEST, *MLA_HEAD, env=AITER),
    "50708": on(LATEST, *DFLASH, **MANY_DRAFTS),
    "50012": on(LATEST, *DSPARK),
    "42005": on("0.21.0", *ASSISTANT),
    "45538": on(LATEST, *MINIMAX, hardware={"tensor_parallel": 8}),
    "recipes-875": on(LATEST, *MLA_HEAD, hardware=STAGES),
}


@pytest.mark.parametrize(("report", "recipe", "rule", "severity"), STRUCK, ids=[row[0] for row in STRUCK])
def test_a_reported_failure_is_foreseen(report, recipe, rule, severity, complaints):
    assert complaints(recipe).get(rule) == severity


@pytest.mark.parametrize("recipe", SINCE_FIXED.values(), ids=SINCE_FIXED)
def test_a_fixed_failure_is_not_held_against_a_later_release(recipe, complaints):
    assert "error" not in complaints(recipe).values()


def test_aiter_without_a_pinned_backend_is_doubted(findings):
    """Report 46596."""
    assert any("AITER" in one.message for one in findings(on(LATEST, *EAGLE3, env=AITER)) if one.severity == "warning")


def test_qwen3_next_takes_eagle3_from_the_release_that_gave_it_hidden_states(folder, complaints):
    """Report 33329."""
    write_checkpoint(folder / "next", CONFIGS["moe"] | {"architectures": ["Qwen3NextForCausalLM"]})
    assert complaints(on("0.23.0", "eagle3", "./next", "./models/eagle3")).get("method-against-target") == "error"
    assert "error" not in complaints(on("0.24.0", "eagle3", "./next", "./models/eagle3")).values()


def test_a_copy_without_its_mtp_tensors_is_refused(folder, complaints):
    """Report 35548, and 9802 of modelscope/ms-swift."""
    write_checkpoint(folder / "stripped", HYBRID, BODY)
    assert complaints(sound_recipe("mtp", "mtp", None), target={"model": "./stripped"}) == {"no-mtp-tensors": "error"}

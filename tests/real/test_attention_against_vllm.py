"""The differential test for attention backends and graphs. tests/long has a larger sample, and both architectures."""

import re

import pytest

from tests.support.attention_mutations import CONNECTOR, PAIRS, attention_recipes
from tests.support.attention_trials import LATER_HARM, disagreements, trials_of
from tests.support.mutations import merged, sound_recipe

COUNT = 50


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_lint_agrees_with_the_selection_and_the_graph_tables(lab, tmp_path, seed):
    trials = list(trials_of(lab, tmp_path, attention_recipes(COUNT, seed, "MI300X")))
    assert disagreements(trials) == []
    assert {trial.outcome for trial in trials} >= {"refused by the selection", "without a graph", "sound"}


@pytest.mark.parametrize("connector", [{}, {"kv-transfer-config": CONNECTOR}], ids=["alone", "with a connector"])
def test_lint_agrees_on_a_layout_that_scatters_pages(lab, tmp_path, connector):
    def scattered(target, method, drafter):
        pin = {"attention-backend": "TRITON_MLA" if target == "mla" else "TRITON_ATTN"}
        change = {"vllm": {"args": pin | connector, "env": {"VLLM_KV_CACHE_LAYOUT": "LHBNC"}}}
        if drafter:
            change["speculation"] = {"options": {"attention_backend": "TRITON_ATTN"}}
        return merged(sound_recipe(target, method, drafter), change)

    trials = list(trials_of(lab, tmp_path, [scattered(*pair) for pair in PAIRS]))
    assert disagreements(trials) == []
    assert "refused by the selection" in {trial.outcome for trial in trials}


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max-cudagraph-capture-size": 16},
        {"max-cudagraph-capture-size": 16, "compilation-config": {"cudagraph_mode": "FULL_DECODE_ONLY"}},
        {"cudagraph-capture-sizes": [1, 2]},
        {"compilation-config": {"cudagraph_mode": "PIECEWISE"}},
        {"compilation-config": {"max_decode_cudagraph_capture_tokens": 64, "cudagraph_mode": "FULL_DECODE_ONLY"}},
    ],
    ids=str,
)
def test_the_remedy_gives_every_batch_a_graph(lab, tmp_path, limits):
    def trial(args):
        recipe = merged(sound_recipe("dense", "ngram", None), {"vllm": {"args": {"max-num-seqs": 110} | args}})
        return next(trials_of(lab, tmp_path, [recipe]))

    remedy = next(finding.remedy for finding in trial(limits).findings if finding.rule == "batch-without-graph")
    name, value = re.match(r"Set (\S+)(?: in --compilation-config)? to (\d+)", remedy).groups()
    config = {key: mode for key, mode in limits.get("compilation-config", {}).items() if key == "cudagraph_mode"}
    raised = {"compilation-config": config | {name.lstrip("-").replace("-", "_"): int(value)}}
    assert ("in place of" in remedy) == any(word in str(limits) for word in ("sizes", "tokens"))
    assert trial(raised).verdict.ungraphed == []


def test_the_later_harm_is_in_vllms_source(lab):
    assert [(file, words) for file, words in LATER_HARM.values() if words not in (lab.source / file).read_text()] == []

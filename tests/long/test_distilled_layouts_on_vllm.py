"""One launch for each layout that a head can have. tests/real has one of each kind."""

import json

import pytest

from specrecipe.distill.lookup import OPTIONS, lookup_tally
from tests.support.distill_heads import HEADS, REFUSED, head_target, method_of, published_heads, shrunk, write_head
from tests.support.distill_models import greedy_responses, save_checkpoint
from tests.support.distill_project import write_project
from tests.support.distill_serving import ARGUMENTS, LENGTH, assert_served_as_predicted
from tests.support.paths import SHARED_DATA
from tests.support.real_servers import rendered, serving
from tests.support.request_statistics import completion, drafting_of

PUBLISHED = {name: config for name, config in published_heads(SHARED_DATA).items() if name not in REFUSED}
UNPUBLISHED = {
    "eagle3 of two Qwen layers": HEADS["eagle3"]
    | {
        "architectures": ["Eagle3Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "num_hidden_layers": 2,
        "norm_before_fc": True,
    },
    "dflash from its anchor, with biases": HEADS["dflash"] | {"sample_from_anchor": True, "attention_bias": True},
}


@pytest.fixture(autouse=True)
def in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*PUBLISHED, *UNPUBLISHED])
def test_a_checkpoint_is_written_back_so_that_vllm_drafts_as_predicted(cli, lab, tmp_path, name):
    config = UNPUBLISHED.get(name) or shrunk(PUBLISHED[name])
    save_checkpoint(head_target("gemma4_text" if "gemma" in name else "qwen3"), tmp_path / "target")
    write_head(tmp_path / "small", config)

    assert_served_as_predicted(cli, lab, tmp_path, {"method": method_of(config)}, objective="offline")

    assert json.loads((tmp_path / "drafters/tiny/config.json").read_text()).keys() == config.keys()


@pytest.mark.parametrize(
    ("method", "family", "words"), [("dflash", "gemma4_text", 12), ("dspark", "llama", 12), ("eagle3", "llama", 16)]
)
def test_a_new_drafter_drafts_as_predicted(cli, lab, tmp_path, method, family, words):
    save_checkpoint(head_target(family), tmp_path / "target")
    new = {"method": method, "vocabulary": words}

    assert_served_as_predicted(cli, lab, tmp_path, {"method": "none", "drafter": None}, new_drafter=new)


def test_prompt_lookup_accepts_what_is_predicted(cli, lab, tmp_path):
    target = head_target()
    save_checkpoint(target, tmp_path / "target")
    speculation = {"method": "ngram", "drafter": None, "proposal_length": LENGTH, "options": OPTIONS}
    recipe = write_project(tmp_path, speculation=speculation, vllm={"args": ARGUMENTS})
    responses = greedy_responses(target, 8, max_tokens=32)

    with serving(lab, rendered(cli, recipe, tmp_path / "k8s")) as server:
        answers = [completion(server, list(each.prompt), max_tokens=32 - LENGTH + 1) for each in responses]

    accepted = [drafting_of(answer)["num_accepted_draft_tokens"] for answer in answers]
    assert accepted == [lookup_tally(each, LENGTH).accepted for each in responses]
    assert sum(accepted) > 20

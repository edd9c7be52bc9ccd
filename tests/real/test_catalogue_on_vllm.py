"""vLLM's parser and configuration on every shipped recipe and its baseline, as far as there are configs."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from specrecipe.files import bundled
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.recipe.layers import catalogue_names
from tests.lab.vllm.judge import Case

SAME_SHAPE = {"Qwen/Qwen3.6-35B-A3B": "Qwen/Qwen3.5-35B-A3B"}
# No config was found for these, or too little of one for vLLM to load.
WITHOUT_CONFIG = {
    "MiniMaxAI/MiniMax-M3-MXFP8",
    "RedHatAI/gemma-4-31B-it-speculator.dspark",
    "RedHatAI/Qwen3-8B-Thinking-speculator.eagle3",
    "google/gemma-4-31B-it-assistant",
    "z-lab/gemma-4-26B-A4B-it-DFlash",
    "z-lab/Qwen3.5-122B-A10B-DFlash",
}

each_recipe = pytest.mark.parametrize("name", catalogue_names())


def load(name):
    return load_recipe(bundled("recipes") / f"{name}.yaml")


def verdict(lab, loaded, tmp_path):
    if "chat-template" in loaded.recipe.vllm.args:  # a path in the image, which vLLM checks for
        (tmp_path / "template.jinja").write_text("{{ messages }}")
        loaded = loaded.changed({"vllm": {"args": {"chat-template": str(tmp_path / "template.jinja")}}})
    plan = build_plan(loaded)
    return lab.judge({"case": Case(plan.argv[2:], plan.env)})["case"]


def folder_of(model, request):
    if model.startswith("HuggingFaceTB/"):
        return str(Path(hf_hub_download(model, "config.json")).parent)
    return str(request.getfixturevalue("shared_data") / "checkpoints" / SAME_SHAPE.get(model, model))


def with_configs(loaded, request):
    """A reasoning parser loads the tokenizer, and remote code is not there to load."""
    target, speculation = loaded.recipe.target, loaded.recipe.speculation
    changes = {
        "target": {"model": folder_of(target.model, request)},
        "vllm": {"args": {"reasoning-parser": None, "trust-remote-code": None}},
    }
    if speculation.drafter:
        changes["speculation"] = {"drafter": folder_of(speculation.drafter, request)}
    return loaded.changed(changes)


@each_recipe
def test_the_parser_takes_the_whole_command(lab, tmp_path, name):
    for loaded in (load(name), load(name).without_speculation()):
        answer = verdict(lab, loaded.changed({"target": {"model": str(tmp_path)}}), tmp_path)
        assert answer.stage == "config"
        assert str(tmp_path) in answer.error  # it got as far as the empty model folder


@pytest.mark.parametrize(
    "name", [name for name in catalogue_names() if load(name).recipe.target.model not in WITHOUT_CONFIG]
)
def test_the_configuration_is_the_intended_one(lab, request, tmp_path, name):
    loaded = load(name)
    speculation = loaded.recipe.speculation
    baseline = verdict(lab, with_configs(loaded.without_speculation(), request), tmp_path)
    assert (baseline.error, baseline.method) == (None, None)
    if speculation.drafter not in WITHOUT_CONFIG:
        answer = verdict(lab, with_configs(loaded, request), tmp_path)
        assert (answer.error, answer.method) == (None, speculation.method)
        assert (answer.proposal_length, answer.max_model_len) == (speculation.proposal_length, baseline.max_model_len)

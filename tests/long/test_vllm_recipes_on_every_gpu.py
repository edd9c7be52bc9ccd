"""What tests/real/test_vllm_recipes.py samples, on each GPU."""

import pytest
from huggingface_hub import constants

from specrecipe.facts.pairings import known_targets
from specrecipe.facts.vllm_recipes import has_speculation, setups_of
from specrecipe.recipe.gpus import GPUS
from tests.support.vllm_recipe_commands import disagreements, every_command


def test_each_command_imports_and_its_errors_are_true(cli, lab, tmp_path):
    assert len(every_command()) == 3280
    assert list(disagreements(every_command(), cli, lab, tmp_path)) == []


@pytest.mark.parametrize("gpu", GPUS)
def test_offline_init_starts_each_target_as_published_or_says_why_not(cli, tmp_path, monkeypatch, gpu):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    wrong = {}
    for number, model in enumerate(filter(has_speculation, known_targets())):
        setup, path = setups_of(model).get(gpu), tmp_path / f"first-{number}.yaml"
        started = cli("init", model, "--gpu", gpu, "--out", path)
        if started.exit_code:
            lack = f"before vLLM {setup.first_release}" if setup else f"on {gpu}"
            is_right = f"do not offer {model} {lack}" in started.stderr
        else:
            is_right = cli("lint", path).exit_code == 0 and "Skipped" not in started.stderr
        if not is_right:
            wrong[model] = started.stderr
    assert wrong == {}

"""The recipes in vLLM's source archive: the facts taken from them, their commands, and init on their targets."""

import random

from scripts.vllm_recipes.facts import fact_files
from specrecipe.author.init import Request, start_recipe
from specrecipe.facts.pairings import known_targets
from specrecipe.facts.vllm_recipes import has_speculation, setups_of
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from tests.lab.vllm import VLLM_VERSION
from tests.lab.vllm.recipes import recipes_folder
from tests.support.vllm_recipe_commands import disagreements, every_command, parser_refusal


def test_the_facts_are_current():
    stale = [path.name for path, text in fact_files(recipes_folder()).items() if path.read_text() != text]
    assert stale == [], "run `python -m scripts.vllm_recipes`"


def test_a_command_of_each_recipe_imports_and_its_errors_are_true(cli, lab, tmp_path):
    """tests/long has every command."""
    shuffled = random.Random(1).sample(every_command(), len(every_command()))
    commands = {command.placement.page["model"]["model_id"]: command for command in shuffled}.values()
    assert len(commands) > 50
    assert list(disagreements(commands, cli, lab, tmp_path)) == []


def test_vllms_parser_takes_what_init_writes(lab, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    path, refusals = tmp_path / "first.yaml", {}
    for model in filter(has_speculation, known_targets()):
        setup = random.Random(model).choice(list(setups_of(model).values()))
        request = Request(model, setup.gpu, VLLM_VERSION, path)
        if not request.later_release:
            path.write_text(start_recipe(request).text)
            plan = build_plan(load_recipe(path))
            refusals[model] = parser_refusal(lab, plan.argv[2:], plan.env, empty)
    assert len(refusals) == 183
    assert {model: refusal for model, refusal in refusals.items() if refusal} == {}

"""What `distill` refuses before it imports torch."""

import json
import re
import sys
from collections import Counter

import pytest

from specrecipe.distill.advice import recipe_change
from specrecipe.distill.job import job_for
from specrecipe.plan import build_plan
from specrecipe.recipe import RecipeError, load_recipe
from tests.support.distill_project import write_project

HUB_PAIR = {
    "target": {"model": "HuggingFaceTB/SmolLM2-360M-Instruct"},
    "speculation": {"drafter": "HuggingFaceTB/SmolLM2-135M-Instruct"},
}


@pytest.fixture(autouse=True)
def without_the_extra(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "transformers", None)


def job_of(recipe, out=None):
    return job_for(build_plan(load_recipe(recipe)), out)


def test_without_the_extra_it_says_how_to_install_it(cli, tmp_path):
    result = cli("distill", write_project(tmp_path, **HUB_PAIR))

    assert result.exit_code == 2
    assert "no torch or transformers" in result.stderr
    assert "pip install '.[distill]'" in result.stderr
    assert "git+" in result.stderr


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("gemma4-mtp", {}, "Method mtp is not supported.*github.com/vllm-project/speculators"),
        ("qwen3.5-27b-mtp", {}, "Method mtp is not supported.*github.com/vllm-project/speculators"),
        ("smollm2-cpu", {"speculation": {"method": "eagle", "drafter": "org/eagle"}}, "SafeAILab/EAGLE"),
        ("smollm2-cpu", {"speculation": {"method": "ngram"}}, "no drafter to train"),
        ("smollm2-cpu", {"speculation": {"method": "none"}}, "no drafter to train"),
    ],
)
def test_other_methods_are_refused_with_the_tool_that_trains_them(cli, write_recipe, name, change, words):
    result = cli("distill", write_recipe({"recipe": 1, "extends": f"catalogue:{name}", **change}))

    assert result.exit_code == 1
    assert re.search(words, result.stderr, re.DOTALL)
    assert "set distill.new_drafter.method" in result.stderr


@pytest.mark.parametrize(
    ("name", "distill", "expected"),
    [
        ("smollm2-cpu", {}, ("draft_model", "branch-parallel", 2e-5, 32)),
        ("qwen3-8b-dflash", {}, ("dflash", "specopd", 2e-5, 128)),
        ("qwen3-8b-dflash", {"objective": "branch-parallel", "anchors": 32}, ("dflash", "branch-parallel", 2e-5, 32)),
        ("gemma4-mtp", {"new_drafter": {"method": "EAGLE-3"}}, ("eagle3", "offline", 5e-4, 128)),
    ],
)
def test_the_defaults_suit_the_drafter_and_the_recipe_outranks_them(write_recipe, name, distill, expected):
    job = job_of(write_recipe({"recipe": 1, "extends": f"catalogue:{name}", "distill": distill}))

    assert (job.method.name, job.settings.objective, job.settings.learning_rate, job.settings.anchors) == expected


def test_the_general_workload_mixes_the_built_in_prompts_that_are_not_trained_on(write_recipe):
    job = job_of(write_recipe({"recipe": 1, "extends": "catalogue:qwen3-8b-dflash", "distill": {"workload": "math"}}))

    assert Counter(prompt.where.partition(",")[0] for prompt in job.general) == {"code.txt": 24, "chat.txt": 24}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"prompts": 5}, "none is left to train on"),
        ({"distill": {"max_prompts": 4}}, "Of 4 prompts"),
        ({"distill": {"max_tokens": 4}}, "no room for a proposal of 4"),
        ({"distill": {"workload": "absent.jsonl"}}, "absent.jsonl cannot be read"),
        ({"distill": {"workload": "images.jsonl"}}, "images.jsonl, line 1 holds something other than text"),
    ],
)
def test_a_workload_that_cannot_train_is_refused(cli, tmp_path, changes, words):
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
    (tmp_path / "images.jsonl").write_text(json.dumps({"messages": [image]}))

    result = cli("distill", write_project(tmp_path, **HUB_PAIR, **changes))

    assert result.exit_code == 1
    assert words in result.stderr


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ("small", "drafter's own folder"),
        ("link-to-small/new", "drafter's own folder"),
        ("target/../target/new", "target's own folder"),
        (".", "never overwritten"),
        ("prompts.txt", "never overwritten"),
    ],
)
def test_nothing_is_overwritten(cli, tmp_path, out, words):
    (tmp_path / "link-to-small").symlink_to("small")
    recipe = write_project(
        tmp_path, target={"model": f"{tmp_path}/target"}, speculation={"drafter": f"{tmp_path}/small"}
    )

    result = cli("distill", recipe, "--out", out)

    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"held_out": 1}, "some prompts for training and"),
        ({"objective": "branch_parallel"}, "Did you mean branch-parallel?"),
    ],
)
def test_a_mistaken_setting_is_a_mistake_in_the_recipe(tmp_path, setting, words):
    with pytest.raises(RecipeError) as refusal:
        load_recipe(write_project(tmp_path, distill=setting))

    (problem,) = refusal.value.problems
    assert words in f"{problem.message} {problem.remedy}"


def test_a_url_that_is_none_is_wrong_usage(cli, tmp_path):
    result = cli("distill", write_project(tmp_path, **HUB_PAIR), "--url", "")

    assert result.exit_code == 2
    assert "not an HTTP address" in result.stderr


def test_a_row_outranks_the_recipe_but_cannot_lengthen_the_response(tmp_path):
    rows = [{"prompt": str(number), "max_tokens": number, "top_p": 0.5} for number in (9, 99, 100, 101, 102, 103)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    smoke = {"request": {"top_p": 0.9, "temperature": 0.7}}
    job = job_of(write_project(tmp_path, smoke=smoke, distill={"workload": "rows.jsonl"}))

    requests = [job.request_for(prompt) for prompt in job.prompts]

    assert sorted(request["max_tokens"] for request in requests) == [9, 24, 24, 24, 24, 24]
    assert {(request["top_p"], request["temperature"]) for request in requests} == {(0.5, 0.7)}
    assert len({request["seed"] for request in requests}) == 6


def test_the_recipe_change_starts_from_the_recipe_and_drops_the_old_revision(tmp_path):
    (tmp_path / "recipes").mkdir()
    recipe = write_project(tmp_path / "recipes", speculation={"drafter": "org/small", "revision": "v2"})

    assert recipe_change(job_of(recipe)) == "speculation:\n  drafter: ../drafters/tiny\n  revision: null"


def test_the_change_to_a_new_drafter_drops_a_floor_that_it_could_not_reach(cli, write_recipe):
    new = {"new_drafter": {"method": "eagle3", "proposal_length": 3}}
    recipe = write_recipe({"recipe": 1, "extends": "catalogue:qwen3-8b-dspark", "distill": new})
    change = recipe_change(job_of(recipe)).replace("./drafters/recipe", "org/uploaded")

    assert cli("lint", recipe, "--site", write_recipe(change, "site")).exit_code == 0

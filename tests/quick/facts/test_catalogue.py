import csv
import json
import shlex

import pytest

from scripts.digest_study import digest_study
from specrecipe.facts.published import FLOOR_MARGIN, PUBLISHED_FILE, STUDY_URL, sweeps
from specrecipe.facts.releases import release_for
from specrecipe.files import bundled
from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe

each_sweep = pytest.mark.parametrize("sweep", sweeps(), ids=lambda sweep: sweep.recipe)

# The catalogue's page gives the reason for each.
LEFT_OUT = {"--trust-remote-code", "--gpu-memory-utilization", "VLLM_USE_V2_MODEL_RUNNER", "VLLM_ROCM_USE_AITER_MOE"}


def path_of(sweep):
    return bundled("recipes") / f"{sweep.recipe}.yaml"


def test_the_catalogue_lints_without_errors(cli):
    assert len({(sweep.target, sweep.label) for sweep in sweeps()}) == 21
    result = cli("lint", bundled("recipes"))
    assert result.exit_code == 0, result.stdout


@each_sweep
def test_a_recipe_is_its_published_pair(sweep):
    recipe = load_recipe(path_of(sweep)).recipe
    speculation, hardware = recipe.speculation, recipe.hardware
    assert (recipe.target.model, speculation.method, speculation.drafter) == (sweep.target, sweep.method, sweep.drafter)
    assert (hardware.gpu, hardware.tensor_parallel) == (sweep.gpu, sweep.tensor_parallel)


@each_sweep
def test_its_length_and_floors_follow_from_the_figures(sweep):
    loaded = load_recipe(path_of(sweep))
    chosen = next(point for point in sweep.points if point.length == loaded.recipe.speculation.proposal_length)
    assert chosen == sweep.best
    assert all(chosen.mean_speedup >= 0.99 * point.mean_speedup for point in sweep.points)
    expect, lowest = loaded.tree["smoke"]["expect"], min(chosen.accepted_lengths)
    assert float(expect["min_accepted_length"]) == chosen.accepted_length_floor
    assert -1e-9 <= 0.75 * lowest - chosen.accepted_length_floor < 0.1
    assert expect["min_tokens_per_second"]


@each_sweep
def test_its_comments_quote_the_figures(sweep):
    text, best = path_of(sweep).read_text(), sweep.best
    assert f"published speedup: {min(best.speedups):.2f}x to {max(best.speedups):.2f}x" in text
    assert f"{FLOOR_MARGIN:.0%} under the lowest published, {min(best.accepted_lengths):.2f}" in text
    assert STUDY_URL in text


def test_the_figures_are_the_studys(shared_data):
    assert PUBLISHED_FILE.read_text() == digest_study(shared_data / "amd-study")


def test_no_setting_of_the_study_is_lost_without_a_reason(shared_data):
    with (shared_data / "amd-study" / "configurations.csv").open() as table:
        rows = {(row["target"], row["method"]): row for row in csv.DictReader(table)}
    for sweep in sweeps():
        row, plan = rows[sweep.target, sweep.label], build_plan(load_recipe(path_of(sweep)))
        ours = {flag[0]: flag[1:] for flag in plan.flags} | {name: (value,) for name, value in plan.env.items()}
        ours.setdefault("--max-num-batched-tokens", (str(release_for("0.35.0").default_batched_tokens),))
        if "gemma" in sweep.target:
            ours["--attention-backend"] = ("triton_attn",)  # vLLM's own choice for it
        if "--attention-config" in ours:
            ours |= {f"--attention_config.{k}": (v,) for k, v in json.loads(ours["--attention-config"][0]).items()}
        for setting in [*(f"--{flag}" for flag in row["extra_flags"].split("--")[1:]), *row["env"].split()]:
            name, *values = shlex.split(setting.replace("=", " "))
            assert name in LEFT_OUT or ours.get(name) == tuple(values), (sweep.recipe, setting)
        options = json.loads(row["example_speculative_config"].lower())
        assert set(options) <= set(plan.speculative_config)

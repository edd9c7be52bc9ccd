import re
from pathlib import Path

import pytest

from specrecipe.recipe import RecipeError, load_recipe
from tests.support.recipes import recipe_with

OWN, OTHER = "example/drafter", "example/other"
WITH_OTHER = {"candidates": [{"method": "eagle3", "drafter": OTHER}]}
TWO = {"proposal_lengths": [2, 5]}


def test_a_run_says_what_to_expect_and_ends_in_a_recommendation(tune, servers, snapshot):
    ran = tune(smoke={"concurrency": [1, 32]})
    assert ran.exit_code == 0
    assert ran.stderr + ran.stdout == snapshot
    assert len(servers.launched) <= int(re.search(r"Expect at most (\d+)", ran.stderr)[1])


def test_a_dry_run_launches_writes_and_discards_nothing(tune, servers):
    assert "Expect at most 9 launches" in tune("--dry-run", "--grid").stdout
    assert (servers.launched, Path("tuning").exists()) == ([], False)
    tune(tune=TWO)
    tune("--dry-run", "--fresh", tune=TWO)
    tune(tune=TWO)
    assert servers.launched == []


def test_off_is_recommended_when_it_wins(tune):
    ran = tune(smoke={"concurrency": [32]})
    assert (ran.exit_code, "Turn speculation off." in ran.stdout) == (0, True)


def test_the_better_drafter_wins_and_its_gain_is_shown(tune, servers):
    servers.acceptance = {OWN: 0.5}
    ran = tune(tune=WITH_OTHER)
    assert "Use eagle3 other, length" in ran.stdout
    assert "Gain over eagle3 drafter" in ran.stdout


def test_the_objective_decides_which_figure_is_ranked(tune, servers, monkeypatch):
    measure = servers.measure

    def slow_for_each_user_when_speculating(plan, baseline, on_event):
        result = measure(plan, baseline, on_event)
        slow = {"time_per_token_ms": result.levels[0].time_per_token_ms.plus(100 if baseline else 0)}
        return result.model_copy(update={"levels": [result.levels[0].model_copy(update=slow)]})

    monkeypatch.setattr(servers, "measure", slow_for_each_user_when_speculating)
    assert "Use eagle3" in tune(tune=TWO).stdout
    assert "Turn speculation off." in tune(tune=TWO | {"objective": "time_per_token"}).stdout


def test_the_grid_measures_only_what_the_search_left(tune, servers):
    tune()
    first = list(servers.launched)
    tune("--grid")
    assert sorted(length for _, length in first + servers.launched) == list(range(9))


def test_no_schedule_is_tried_where_the_recipe_forbids_one(tune, servers):
    tune(smoke={"concurrency": [1, 32]}, tune={"allow_schedule": False})
    assert all(isinstance(length, int) for _, length in servers.launched)


def test_lint_prunes_a_candidate_and_a_schedule_before_they_cost_a_launch(tune, servers):
    sections = {"vllm": {"version": "0.21.0"}, "smoke": {"concurrency": [1, 32]}}
    ran = tune(tune=TWO | {"candidates": [{"method": "no_such_method"}]}, **sections)
    assert "Lint rules out length 2, 5 for no_such_method" in ran.stdout
    assert "Lint rules out a schedule for eagle3 drafter" in ran.stdout
    assert set(servers.launched) <= {(None, 0), (OWN, 2), (OWN, 5)}


def test_a_block_drafter_is_searched_as_far_as_it_was_trained(tune):
    speculation = {"method": "dflash", "drafter": "z-lab/Qwen3-8B-DFlash-b16"}
    ran = tune("--dry-run", target={"model": "Qwen/Qwen3-8B"}, speculation=speculation)
    assert "among lengths 1-15" in ran.stdout


def test_a_listed_candidate_that_is_the_recipes_own_counts_once_and_gives_its_lengths(tune):
    ran = tune("--dry-run", tune={"candidates": [{"method": "eagle3", "drafter": OWN, "proposal_lengths": "2-3"}]})
    assert re.findall(r"up to .*", ran.stdout) == ["up to 2 for eagle3 drafter, among lengths 2-3"]


@pytest.mark.parametrize(("fault", "reason"), [("crash", "HIP out of memory"), ("corrupt", "The output changed")])
def test_a_faulty_candidate_is_recorded_and_the_search_goes_on(tune, servers, fault, reason):
    servers.faults = {OWN: fault}
    ran = tune(tune=WITH_OTHER | TWO)
    assert ran.exit_code == 0
    assert re.search(f"eagle3 drafter, length 5 failed.*{reason}", ran.stdout)
    assert "Use eagle3 other" in ran.stdout


def test_failures_are_kept_until_asked_to_retry(tune, servers):
    servers.faults = {OWN: "crash"}
    ran = tune("--write", tune=TWO)
    assert (ran.exit_code, "--retry-failed" in ran.stderr) == (1, True)
    assert load_recipe("recipe.yaml").recipe.speculation.enabled
    servers.faults = {}
    assert (tune(tune=TWO).exit_code, servers.launched) == (1, [])
    assert tune("--retry-failed", tune=TWO).exit_code == 0
    assert (None, 0) not in servers.launched


def test_a_launch_with_no_verdict_is_not_held_against_the_setting(tune, servers):
    servers.faults = {OWN: "evicted"}
    assert tune(tune=TWO).exit_code == 3
    servers.faults = {}
    assert tune(tune=TWO).exit_code == 0


def test_a_failed_baseline_ends_the_run_and_is_not_kept(tune, servers):
    servers.faults = {"off": "crash"}
    ran = tune()
    assert (ran.exit_code, servers.launched) == (1, [(None, 0)])
    assert "does not run with speculation off" in ran.stderr
    assert "the log's end" in ran.stderr
    servers.faults = {}
    assert tune(tune=TWO).exit_code == 0


def test_nothing_is_tuned_against_a_baseline_whose_output_is_broken(tune, servers):
    servers.faults = {"off": "corrupt"}
    ran = tune("--write")
    assert (ran.exit_code, servers.launched, "Use eagle3" in ran.stdout) == (1, [(None, 0)], False)
    assert "has broken output" in ran.stderr


def test_an_interrupted_run_resumes_to_the_same_end_without_repeating_a_trial(tune, servers):
    whole = tune("--out", "whole", tune=WITH_OTHER)
    expected = list(servers.launched)
    servers.faults = {expected[2][1]: "interrupt"}
    assert tune(tune=WITH_OTHER).exit_code == 130
    before = list(servers.launched)
    servers.faults = {}
    resumed = tune(tune=WITH_OTHER)
    assert before + servers.launched == expected
    assert "2 saved trials" in resumed.stderr
    assert resumed.stdout == whole.stdout


ONE = {"tune": {"proposal_lengths": 2}}


@pytest.mark.parametrize(
    ("change", "launches"),
    [
        ({"vllm": {"args": {"max-num-seqs": 8}}}, 2),
        ({"vllm": {"env": {"VLLM_ROCM_USE_AITER": 1}}}, 2),
        ({"vllm": {"image": "sha256:" + "a" * 64}}, 2),
        ({"hardware": {"gpu": "MI355X"}}, 2),
        ({"target": {"revision": "abc"}}, 2),
        ({"smoke": {"workload": "code"}}, 2),
        ({"smoke": {"request": {"temperature": 1}}}, 2),
        ({"speculation": {"revision": "abc"}}, 1),
        ({"speculation": {"options": {"draft_tensor_parallel_size": 1}}}, 1),
        ({"speculation": {"proposal_length": 7}}, 0),
        ({"smoke": {"expect": {"min_accepted_length": 2}}}, 0),
        ({"kubernetes": {"replicas": 2}}, 0),
    ],
    ids=str,
)
def test_a_change_to_the_recipe_repeats_just_the_trials_that_it_could_affect(tune, servers, change, launches):
    tune(**ONE)
    assert tune(**ONE, **change).exit_code == 0
    assert len(servers.launched) == launches


@pytest.mark.parametrize(("file", "launches"), [("prompts.txt", 2), ("chat.jinja", 2), ("drafter/weights.bin", 1)])
def test_so_does_a_change_to_a_file_that_it_names(tune, servers, file, launches):
    Path("drafter").mkdir()
    Path("drafter/config.json").write_text("{}")
    for name in ("prompts.txt", "chat.jinja", "drafter/weights.bin"):
        Path(name).write_text("old")
    sections = ONE | {"smoke": {"workload": "prompts.txt"}, "vllm": {"args": {"chat-template": "chat.jinja"}}}
    sections["speculation"] = {"method": "draft_model", "drafter": "./drafter"}
    assert tune(**sections).exit_code == 0
    Path(file).write_text("and new")
    tune(**sections)
    assert len(servers.launched) == launches


def test_a_damaged_trial_is_measured_again_and_fresh_repeats_all(tune, servers):
    tune(**ONE)
    next(Path("tuning/recipe/trials").glob("eagle3-*")).write_text('{"format": 1')
    assert (tune(**ONE).exit_code, servers.launched) == (0, [(OWN, 2)])
    tune("--fresh", **ONE)
    assert servers.launched == [(None, 0), (OWN, 2)]


@pytest.mark.parametrize(
    ("flags", "sections", "code", "words"),
    [
        (["--max-gpus", 8], {}, 2, "needs --launch kubernetes"),
        (["--context", "lab"], {}, 2, "need --launch kubernetes"),
        (["--launch", "kubernetes", "--max-gpus", 1], {"hardware": {"tensor_parallel": 2}}, 2, "takes 2 GPUs"),
        (["--out", "recipe.yaml/below"], {}, 2, "Cannot write"),
        ([], {"speculation": {"method": "none"}}, 1, "nothing to tune"),
    ],
)
def test_mistakes_are_refused_before_any_launch(tune, servers, flags, sections, code, words):
    ran = tune(*flags, **sections)
    assert (ran.exit_code, servers.launched) == (code, [])
    assert words in ran.stderr


@pytest.mark.parametrize(("written", "lengths"), [(4, (4,)), ("2-4", (2, 3, 4)), ([7, "1 - 2", 2], (1, 2, 7))])
def test_lengths_are_a_number_a_range_or_a_list_of_them(write_recipe, written, lengths):
    recipe = load_recipe(write_recipe(recipe_with(tune={"proposal_lengths": written}))).recipe
    assert recipe.tune.proposal_lengths == lengths


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"proposal_lengths": "8-1"}, "Write 1-8"),
        ({"proposal_lengths": "1-999999999"}, "cannot go above 64"),
        ({"proposal_lengths": "1..8"}, "as in 1-8"),
        ({"proposal_lengths": [0, 1]}, "always measured"),
        ({"proposal_lengths": []}, "empty list"),
        ({"objective": "thruput"}, "Did you mean throughput?"),
        ({"candidates": [{"method": "off"}]}, "always measured"),
    ],
)
def test_a_mistake_in_the_section_gets_a_remedy(write_recipe, section, words):
    with pytest.raises(RecipeError) as caught:
        load_recipe(write_recipe(recipe_with(tune=section)))
    (problem,) = caught.value.problems
    assert words in f"{problem.message} {problem.remedy}"

from pathlib import Path

import pytest

from specrecipe.lint.finding import Finding
from specrecipe.recipe import load_recipe

BASE = """\
recipe: 1
base: true
target: {model: example/target}
speculation:
  method: eagle3
  drafter: example/drafter
  revision: abc
  proposal_length: 3
  schedule: [[1, 4, 3], [5, 64, 1]]
  options: {draft_tensor_parallel_size: 1}
hardware: {gpu: MI300X}
vllm: {version: 0.35.0}
smoke:
  concurrency: [1]
  expect: {min_speedup: 0.5, min_accepted_length: 1.1}
tune: {proposal_lengths: [2, 5]}
"""
OWN = "# Ours.\nrecipe: 1\nextends: base.yaml  # shared\n"


@pytest.fixture
def written(cli, servers):
    """The recipe after `tune --write`, which must have left its comments and its base alone."""

    def run(more="", *flags):
        Path("base.yaml").write_text(BASE)
        Path("own.yaml").write_text(OWN + more)
        ran = cli("tune", "own.yaml", "--write", *flags)
        assert ran.exit_code == 0, ran.stderr
        assert Path("base.yaml").read_text() == BASE
        assert Path("own.yaml").read_text().startswith(OWN)
        return load_recipe("own.yaml").recipe, ran.stderr

    return run


def test_a_fixed_length_removes_an_inherited_schedule_and_refreshes_the_floors(written):
    recipe, said = written()
    assert "longest length allowed" in said
    speculation, expect = recipe.speculation, recipe.smoke.expect
    assert (speculation.proposal_length, speculation.schedule, speculation.revision) == (5, None, "abc")
    assert speculation.options == {"draft_tensor_parallel_size": 1}
    assert 2.5 < expect.min_accepted_length < 3.69
    assert 1 < expect.min_speedup < 2.23
    assert 150 < expect.min_tokens_per_second < 223


def test_a_schedule_has_no_acceptance_floor_where_it_drafts_nothing(written):
    recipe, _ = written("smoke: {concurrency: [1, 32]}\n")
    assert recipe.speculation.schedule == ((1, 5, 5), (6, 32, 0))
    assert list(recipe.smoke.expect.min_accepted_length) == [1]


def test_another_drafter_inherits_nothing_that_was_set_for_the_old_one(written, servers):
    servers.acceptance = {"example/drafter": 0.4}
    recipe, said = written("tune:\n  candidates: [{method: eagle3, drafter: example/other}]\n")
    speculation = recipe.speculation
    assert (speculation.drafter, speculation.revision, speculation.options) == ("example/other", None, {})
    assert "That replaces eagle3 drafter" in said


def test_off_takes_one_line_and_can_be_undone(written):
    recipe, _ = written("smoke: {concurrency: [32]}\n")
    assert not recipe.speculation.enabled
    Path("own.yaml").write_text(Path("own.yaml").read_text().replace("method: none", "method: eagle3"))
    assert load_recipe("own.yaml").recipe.speculation.drafter == "example/drafter"


def test_writing_again_launches_and_changes_nothing(written, cli, servers):
    written("smoke: {concurrency: [1, 32]}\n")
    text = Path("own.yaml").read_text()
    servers.launched.clear()
    assert cli("tune", "own.yaml", "--write").exit_code == 0
    assert (servers.launched, Path("own.yaml").read_text()) == ([], text)


def test_a_site_file_that_overrides_the_winner_and_a_missed_ceiling_are_pointed_out(written):
    site = "speculation: {proposal_length: 4}\nsmoke: {expect: {max_time_per_token_ms: 1}}\n"
    Path("site.yaml").write_text(site)
    _, said = written("", "--site", "site.yaml")
    assert "overrides the winner" in said
    assert "misses smoke.expect.max_time_per_token_ms" in said
    assert Path("site.yaml").read_text() == site


def test_an_edit_that_lint_refuses_is_undone(cli, servers, monkeypatch):
    def refuse_five(loaded):
        five = loaded.recipe.speculation.proposal_length == 5
        return [Finding("own.yaml", 1, 1, "error", "rule", "Five is refused.", "", "")] if five else []

    monkeypatch.setattr("specrecipe.verify.recipe_update.lint_loaded", refuse_five)
    Path("base.yaml").write_text(BASE)
    Path("own.yaml").write_text(OWN)
    ran = cli("tune", "own.yaml", "--write")
    assert (ran.exit_code, Path("own.yaml").read_text()) == (1, OWN)
    assert "Five is refused." in ran.stderr


def test_a_speed_floor_that_the_winner_misses_is_not_lowered(written):
    recipe, said = written("smoke: {expect: {min_speedup: 9}}\n")
    assert recipe.smoke.expect.min_speedup == 9
    assert "misses smoke.expect.min_speedup" in said


def test_no_floor_is_lowered_for_the_setting_that_missed_it(written):
    recipe, _ = written(
        "speculation: {proposal_length: 5, schedule: null}\nsmoke: {expect: {min_accepted_length: 5}}\n"
    )
    assert recipe.smoke.expect.min_accepted_length == 5

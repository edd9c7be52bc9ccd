"""Under pipeline parallelism a level's batch size is a range."""

import itertools

import pytest

from specrecipe.base.settings import Deployment, Drafting, Settings
from specrecipe.lint import lint_loaded
from specrecipe.recipe import load_recipe
from specrecipe.tune.schedule import schedule_rows
from tests.support.recipes import recipe_with

PIPELINED = {"hardware": {"pipeline_parallel": 2}, "smoke": {"concurrency": [1, 32]}}


def settings_of(schedule=(), max_batch_size=None, **layout):
    speculation = Drafting(method="mtp", proposal_length=3, schedule=schedule)
    deployment = Deployment(name="a", model="b", version="0.35.0", gpu="MI300X", layout=layout, speculation=speculation)
    return Settings(deployment=deployment, served_name="b", max_batch_size=max_batch_size)


@pytest.mark.parametrize(
    ("layout", "sizes"),
    [
        ({}, (33, 33, 33)),
        ({"data_parallel": 2}, (17, 17, 17)),
        ({"pipeline_parallel": 2}, (17, 24, 33)),
        ({"pipeline_parallel": 2, "data_parallel": 2}, (9, 12, 17)),
        ({"pipeline_parallel": 4, "max_batch_size": 16}, (4, 8, 16)),
    ],
)
def test_the_smallest_middle_and_largest_batch(layout, sizes):
    settings = settings_of(**layout)
    assert (settings.batch_sizes_at(33)[0], settings.batch_size_at(33), settings.batch_sizes_at(33)[-1]) == sizes


@pytest.mark.parametrize("stages", [2, 3, 4, 8])
def test_a_row_covers_the_range_of_its_level_where_ranges_do_not_overlap(stages):
    settings = settings_of(pipeline_parallel=stages)
    for levels in itertools.combinations(range(1, 65), 2):
        middles, ranges = tuple(map(settings.batch_size_at, levels)), tuple(map(settings.batch_sizes_at, levels))
        served = settings_of(schedule_rows(middles, (3, 1), ranges), pipeline_parallel=stages)
        if middles[0] < middles[1]:
            assert list(map(served.proposal_length_at, levels)) == [3, 1], levels
        if levels[1] > stages * levels[0]:
            assert list(map(served.proposal_lengths_at, levels)) == [{3}, {1}], levels


def test_tune_launches_rows_for_a_pipelines_batches(tune, servers):
    assert tune(**PIPELINED).exit_code == 0
    assert [row[:2] for row in servers.launched[-1][1]] == [(1, 4), (5, 23)]
    tune(**PIPELINED)
    assert servers.launched == []


def test_a_saved_schedule_with_other_rows_is_measured_again(tune, servers, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Settings, "batch_sizes_at", lambda _, level: range(level, level + 1))
        tune(**PIPELINED)
    tune(**PIPELINED)
    assert [[row[:2] for row in schedule] for _, schedule in servers.launched] == [[(1, 4), (5, 23)]]


@pytest.mark.parametrize(("stages", "floor", "refused"), [(1, 2.5, True), (2, 2.5, False), (2, 4.5, True)])
def test_a_floor_is_reachable_by_the_longest_row_in_the_range(write_recipe, stages, floor, refused):
    recipe = recipe_with(
        speculation={"proposal_length": 3, "schedule": [[1, 8, 3], [9, 64, 1]]},
        hardware={"pipeline_parallel": stages},
        smoke={"concurrency": [16], "expect": {"min_accepted_length": floor}},
    )
    assert ("unreachable-floor" in {each.rule for each in lint_loaded(load_recipe(write_recipe(recipe)))}) == refused

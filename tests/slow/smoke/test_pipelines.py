"""A pipeline may share its requests between batches or keep them together, and is healthy either way."""

import pytest

LOAD = {"concurrency": [1, 16], "requests": 16, "max_tokens": 24, "skip": ["known-answers", "long-prompt", "audit"]}
FLOOR = {"min_accepted_length": 2.1}


@pytest.fixture
def pipelined(smoke):
    def run(schedule, server, stages=2, **load):
        server = {"schedule": schedule, "step_seconds": 0.01, "acceptance": 1} | server
        hardware = {"gpu": "MI300X", "pipeline_parallel": stages}
        return smoke(server=server, speculation={"schedule": schedule}, hardware=hardware, smoke=LOAD | load)

    return run


@pytest.mark.parametrize("batches", [1, 4], ids=["together", "shared"])
@pytest.mark.parametrize(
    "schedule",
    [
        [[1, 4, 3], [5, 64, 1]],
        [[1, 4, 3], [5, 64, 0]],
        [[1, 12, 3], [13, 64, 1]],
        [[1, 12, 3], [13, 64, 0]],
        [[1, 1, 3], [2, 4, 0], [5, 64, 3]],
    ],
    ids=str,
)
def test_a_healthy_pipeline_passes(pipelined, schedule, batches):
    run = pipelined(schedule, {"batches": batches}, stages=4, expect=FLOOR)
    assert (run.exit_code, run.check("schedule", 16).status) == (0, "pass"), run.stdout


def test_a_floor_is_skipped_only_where_the_batch_may_fall_in_several_rows(pipelined):
    several = pipelined([[1, 12, 3], [13, 64, 1]], {}, expect=FLOOR).check("min_accepted_length", 16)
    assert (several.status, "8 to 16" in several.remedy) == ("skip", True)
    one = pipelined([[1, 4, 1], [5, 64, 3]], {"acceptance": 0.3}, expect=FLOOR, concurrency=[16])
    assert one.failed == ["min_accepted_length"]


def test_a_pipeline_that_lacks_the_schedule_fails(pipelined):
    assert pipelined([[1, 1, 3], [2, 64, 1]], {"schedule": []}).failed == ["schedule"]


@pytest.mark.parametrize("server", [{"proposal_length": 0}, {"acceptance": 0, "batches": 2}], ids=["off", "useless"])
def test_a_row_that_may_stop_the_drafts_hides_no_dead_drafter(pipelined, server):
    assert "speculation" in pipelined([[1, 12, 3], [13, 64, 0]], server, concurrency=[16]).failed

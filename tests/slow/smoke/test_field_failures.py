"""Each way in which speculative deployments have gone wrong for users, and its healthy neighbour."""

import pytest

BOTH_SOURCES = pytest.mark.parametrize(
    "source", [{}, {"per_request_statistics": False, "engines": 2}], ids=["requests", "counters"]
)
QUICK = ["known-answers", "long-prompt"]


@BOTH_SOURCES
def test_a_healthy_server_passes(smoke, source):
    expect = {"min_accepted_length": 1.5, "min_acceptance_rate": 0.2, "min_tokens_per_second": 1}
    run = smoke(server=source, smoke={"concurrency": [1, 4], "requests": 16, "max_tokens": 96, "expect": expect})
    assert run.exit_code == 0
    assert {check.name for check in run.result.checks if check.status != "pass"} == {"unchanged-output"}
    assert "Accepted by position at concurrency 4" in run.stdout


def test_full_acceptance_alone_is_no_failure(smoke):
    run = smoke(server={"acceptance": 1}, smoke={"expect": {"min_acceptance_rate": 0.99}})
    assert run.exit_code == 0
    assert run.result.levels[0].acceptance_by_position == [1, 1, 1]
    assert run.result.levels[0].accepted_length.value == 4


def test_speculation_silently_off(smoke):
    run = smoke(server={"proposal_length": 0})
    assert (run.exit_code, run.failed) == (1, ["speculation"])


def test_speculation_that_should_be_off(smoke):
    assert smoke(speculation={"method": "none"}).failed == ["speculation"]


def test_no_statistics_at_all_give_no_verdict(smoke):
    run = smoke(server={"per_request_statistics": False, "counters": False})
    assert (run.exit_code, run.check("speculation").status) == (3, "undecided")


@BOTH_SOURCES
def test_no_draft_accepted(smoke, source):
    run = smoke(server={"acceptance": 0} | source)
    assert run.failed == ["speculation"]
    assert "none accepted" in run.stdout


@BOTH_SOURCES
def test_collapse_only_under_batching(smoke, source):
    script = {"acceptance_when_batched": 0.15, "step_seconds": 0.001} | source
    run = smoke(server=script, smoke={"concurrency": [1, 8], "requests": 8, "skip": QUICK})
    assert run.failed == ["batching"]
    assert "attention_backend" in run.stdout


@BOTH_SOURCES
@pytest.mark.parametrize("concurrency", [1, 4])
def test_decay_during_the_run(smoke, source, concurrency):
    script = {"acceptance_after": (concurrency + 12, 0.2)} | source
    assert smoke(server=script, smoke={"concurrency": concurrency, "requests": 24, "skip": QUICK}).failed == ["decay"]


def test_harder_prompts_late_in_the_run_are_no_decay(smoke):
    script = {"acceptance_by_request": dict.fromkeys(range(18, 26), 0.1)}
    run = smoke(server=script, smoke={"concurrency": 1, "requests": 24, "skip": QUICK})
    assert "the first prompts again" in run.stderr
    assert run.check("decay").status == "pass"


@pytest.mark.parametrize(
    "script",
    [
        {"fault": "error", "fault_on_long_prompts": True},
        {"fault": 500, "fault_on_long_prompts": True},
        {"acceptance_on_long_prompts": 0},
        {"acceptance_on_long_prompts": 0, "per_request_statistics": False},
    ],
)
def test_a_long_prompt_that_kills_the_drafter(smoke, script):
    run = smoke(server=script)
    assert run.failed == ["long-prompt"]
    assert run.check("speculation").status == "pass"
    assert smoke(server=script, smoke={"long_prompt_tokens": 500}).exit_code == 0


def test_a_context_shrunk_by_the_drafter(smoke):
    run = smoke(server={"max_model_len": 2048})
    assert run.failed == ["context"]
    assert "shrunk from 4096 tokens to 2048" in run.stdout


def test_a_context_shrunk_from_the_baselines(smoke, baseline):
    target = {"model": "org/target"}
    assert smoke(*baseline(target=target), server={"max_model_len": 2048}, target=target).failed == ["context"]


@pytest.mark.parametrize(
    ("script", "failed"),
    [
        ({"model": "org/other"}, ["model"]),
        ({"model": "org/other", "served_name": "org/target"}, ["model"]),
        ({"model": "/hub/models--org--target/snapshots/abc", "served_name": "org/target"}, []),
        ({"version": "0.34.0"}, ["version"]),
        ({"version": "0.35.0rc1"}, ["version"]),
        ({"version": "0.35.0+rocm721"}, []),
        ({"proposal_length": 5}, ["proposal-length"]),
        ({"proposal_length": 5, "counters": False}, ["proposal-length"]),
        ({"max_model_len": 8192}, ["context"]),
    ],
)
def test_another_server_than_the_recipes(smoke, script, failed):
    assert smoke(server=script, smoke={"skip": QUICK, "requests": 2}).failed == failed


def test_positions_that_are_never_accepted_suggest_a_shorter_length(smoke):
    script = {"proposal_length": 8, "acceptance": 0.3}
    run = smoke(server=script, speculation={"proposal_length": 8}, smoke={"max_tokens": 64, "skip": QUICK})
    assert run.exit_code == 0
    assert run.check("positions").remedy == "Try speculation.proposal_length: 3."


def test_well_accepted_but_slower_than_no_speculation(smoke, baseline):
    load = {"max_tokens": 5, "skip": [*QUICK, "unchanged-output"], "expect": {"min_speedup": 1}}
    # With instant steps, one pause of a busy machine would make the baseline's interval too wide to decide by.
    off, slow = baseline({"step_seconds": 0.015}, smoke=load), {"acceptance": 1, "seconds_per_draft": 0.15}
    run = smoke(*off, server=slow, smoke=load)
    assert run.failed == ["min_speedup"]
    assert run.result.levels[0].acceptance_rate.value == 1
    ungated = smoke(*off, server=slow, smoke=load | {"expect": None})
    assert (ungated.exit_code, ungated.check("speedup").status) == (0, "warn")


SCHEDULE = [[1, 1, 3], [2, 4, 1], [5, 64, 0]]
SCHEDULED = {"speculation": {"schedule": SCHEDULE}}
SCHEDULED_LOAD = {"concurrency": [1, 4, 12], "requests": 8, "skip": QUICK}


def test_a_schedule_that_shortens_and_stops_drafting(smoke):
    load = SCHEDULED_LOAD | {"expect": {"min_accepted_length": 1.3}}
    run = smoke(server={"schedule": SCHEDULE, "step_seconds": 0.002}, smoke=load, **SCHEDULED)
    assert run.exit_code == 0
    assert [level.proposal_length for level in run.result.levels] == [3, 1, 0]
    assert [run.check("min_accepted_length", level).status for level in (1, 4, 12)] == ["pass", "pass", "skip"]
    assert run.check("batching").status == "pass"


def test_a_schedule_that_the_server_lacks(smoke):
    run = smoke(server={"step_seconds": 0.01}, smoke=SCHEDULED_LOAD, **SCHEDULED)
    assert [run.check("schedule", level).status for level in (1, 4, 12)] == ["pass", "fail", "fail"]

"""A step without drafts counts, unless a schedule or a lookup method explains it."""

import pytest

from tests.support.script import Script
from tests.support.scripted_vllm import balancer_over, serve_application

LOAD = {"concurrency": [1, 8], "requests": 16, "max_tokens": 48, "skip": ["known-answers", "long-prompt", "audit"]}
BOTH_SOURCES = pytest.mark.parametrize("per_request", [True, False], ids=["requests", "counters"])


@BOTH_SOURCES
@pytest.mark.parametrize(
    "stop", [{"drafts_up_to_running": 4}, {"drafts_up_to_token": 16}, {"drafts_up_to_request": 33}]
)
def test_drafting_that_stops_fails(smoke, per_request, stop):
    run = smoke(server=stop | {"per_request_statistics": per_request, "step_seconds": 0.001}, smoke=LOAD)
    assert (run.exit_code, run.check("speculation").status) == (1, "fail")


@pytest.mark.parametrize("other", [Script(proposal_length=0), Script(drafts_up_to_token=0)])
def test_one_of_two_replicas_that_does_not_draft_fails(smoke_at, other):
    with serve_application(balancer_over(Script(), other)) as url:
        run = smoke_at(url, smoke=LOAD)
    assert run.failed == ["speculation"]
    assert "had no draft" in run.stdout


def test_a_lookup_method_may_go_without_drafts(smoke):
    run = smoke(server={"drafts_up_to_token": 8}, speculation={"method": "ngram", "drafter": None}, smoke=LOAD)
    assert (run.exit_code, run.check("speculation").status) == (0, "pass")


@BOTH_SOURCES
def test_next_to_no_acceptance_fails_unless_a_floor_allows_it(smoke, per_request):
    script = {"acceptance": 0.03, "per_request_statistics": per_request}
    run = smoke(server=script, smoke=LOAD | {"concurrency": 2})
    assert run.failed == ["speculation"]
    assert run.check("speculation").message.startswith("Only ")
    allowed = LOAD | {"concurrency": 2, "expect": {"min_acceptance_rate": 0.001}}
    assert smoke(server=script, smoke=allowed).exit_code == 0


@BOTH_SOURCES
@pytest.mark.parametrize("tokens", [1, 2])
def test_very_short_answers_are_not_taken_for_speculation_that_is_off(smoke, per_request, tokens):
    run = smoke(server={"longest_answer": tokens, "per_request_statistics": per_request})
    assert run.exit_code == 0
    assert ("not judged: speculation" in run.stdout) == (tokens == 1)


def test_an_answer_that_a_stop_string_ends_loses_its_statistics_and_fails_nothing(smoke):
    run = smoke(smoke=LOAD | {"request": {"stop": [" apples"]}, "max_tokens": 24})
    stopped = [sample.ended_at_stop_string for sample in run.result.levels[0].samples]
    assert (run.exit_code, set(stopped)) == (0, {True, False})

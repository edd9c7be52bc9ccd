"""Schemas, tool calls, repeated prefixes and mixed batches, and servers that refuse them."""

import pytest

from tests.support.scripted_answers import BROKEN_CALLS
from tests.support.scripted_vllm import serve

WITH_TOOLS = {"version": "0.35.0", "args": {"enable-auto-tool-choice": True, "tool-call-parser": "hermes"}}
CHECKS = ("structured-output", "tool-call", "prefix-cache", "long-prompt", "long-beside-short")


def test_a_healthy_server_passes_each(smoke):
    run = smoke(vllm=WITH_TOOLS)
    assert [run.check(name).status for name in CHECKS] == ["pass"] * 5
    assert run.result.cached_share > 0.95


def test_no_tool_is_offered_without_a_parser(smoke_at):
    with serve() as server:
        smoke_at(server.url)
    assert not any(body.get("tools") for body in server.bodies)


@pytest.mark.parametrize(
    ("script", "failed"),
    [
        ({"broken_format": "schema"}, "structured-output"),
        *(({"broken_format": fault}, "tool-call") for fault in BROKEN_CALLS),
        ({"prefix_cache": "misses"}, "prefix-cache"),
        ({"fault": "error", "fault_in_mixed_batches": True, "step_seconds": 0.002}, "long-beside-short"),
    ],
)
def test_each_fault_fails_its_own_check(smoke, script, failed):
    run = smoke(server=script, vllm=WITH_TOOLS)
    assert (run.exit_code, run.failed) == (1, [failed])
    assert smoke(server=script, vllm=WITH_TOOLS, smoke={"skip": [failed]}).exit_code == 0


@pytest.mark.parametrize(
    ("script", "name", "reason"),
    [
        ({"refuses_fields": ["response_format"]}, "structured-output", "response_format is not supported"),
        ({"refuses_fields": ["tools"]}, "tool-call", "tools is not supported"),
        ({"prefix_cache": "off"}, "prefix-cache", "prefix caching is off"),
        ({"prefix_cache": "unreported"}, "prefix-cache", "needs the prefix cache counters"),
        ({"largest_body": 4000}, "long-prompt", "413"),
        ({"largest_body": 4000}, "prefix-cache", "413"),
        ({"largest_body": 4000}, "long-beside-short", "was refused"),
    ],
)
def test_a_refusal_skips_the_check_and_the_run_passes(smoke, script, name, reason):
    run = smoke(server=script, vllm=WITH_TOOLS)
    assert (run.exit_code, run.check(name).status) == (0, "skip")
    assert reason in run.check(name).message


def test_a_cache_that_misses_without_speculation_too_only_warns(smoke, baseline):
    misses = {"prefix_cache": "misses"}
    run = smoke(*baseline(server=misses), server=misses)
    assert (run.exit_code, run.check("prefix-cache").status) == (0, "warn")


def test_a_model_that_calls_a_tool_only_when_made_to_warns(smoke):
    run = smoke(server={"broken_format": "reluctant"}, vllm=WITH_TOOLS)
    assert (run.exit_code, run.check("tool-call").status) == (0, "warn")

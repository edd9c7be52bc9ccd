import statistics

import pytest

from specrecipe.base.intervals import ratio_of_sums, student_t
from specrecipe.probe import rounds
from specrecipe.probe.replies import Reply
from specrecipe.probe.traffic import Batch
from tests.support.scripted_vllm import Script, balancer_over, serve, serve_application

LOAD = {"skip": ["known-answers", "long-prompt"]}


def test_the_interval_of_a_mean_has_the_textbook_error():
    values = [3, 9, 4, 7, 5, 8]
    estimate = ratio_of_sums((value, 1) for value in values)
    assert estimate.value == 6
    assert estimate.standard_error == pytest.approx(statistics.stdev(values) / 6**0.5)
    assert ratio_of_sums([(1, 1), (5, 0)]) is None


@pytest.mark.parametrize(("degrees", "tabled"), [(1, 12.706), (5, 2.571), (10, 2.228), (63, 1.998)])
def test_students_t(degrees, tabled):
    assert student_t(degrees) == pytest.approx(tabled, abs=0.004)


def throughput(spans, concurrency, drained_at=None):
    replies = [Reply(started=start, first_token_at=start, ended=end, tokens=tokens) for start, end, tokens in spans]
    batch = Batch([None] * len(spans), concurrency, finished=[(None, r) for r in replies], drained_at=drained_at)
    return ratio_of_sums(rounds.throughput_shares(batch)).value


def test_the_tail_of_a_round_does_not_count():
    ten_a_second = [(0, 1, 10), (0, 2, 20), (1, 3, 20), (2, 9, 70)]
    assert throughput(ten_a_second, concurrency=2, drained_at=3) == pytest.approx(20)


def test_queued_requests_do_not_flatter():
    one_at_a_time = [(0, end, 10) for end in (1, 2, 3, 4)]
    assert throughput(one_at_a_time, concurrency=4) == pytest.approx(10)


def test_tokens_are_counted_and_not_chunks(smoke):
    (level,) = smoke(server={"acceptance": 1}, smoke=LOAD | {"concurrency": 1}).result.levels
    assert {(sample.output_tokens, sample.drafts.steps) for sample in level.samples} == {(24, 6)}
    assert level.tokens_per_second.value == pytest.approx(6 * 24 / sum(s.seconds for s in level.samples), rel=0.01)


def test_the_first_token_is_not_the_chunk_that_names_the_role():
    reply = Reply()
    reply.feed(b'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\r\n\r\ndata: {"choi')
    assert not reply.first_token_at
    reply.feed(b'ces": [{"delta": {"reasoning_content": "Hm"}}]}\n\n')
    assert reply.first_token_at
    assert reply.text == "Hm"


@pytest.mark.parametrize("concurrency", [1, 4])
def test_counters_summed_over_engines_agree_with_per_request_statistics(smoke, concurrency):
    load = LOAD | {"requests": 16, "concurrency": concurrency}
    (exact,) = smoke(smoke=load).result.levels
    (shared,) = smoke(server={"per_request_statistics": False, "engines": 3}, smoke=load).result.levels
    assert (exact.acceptance_source, shared.acceptance_source) == ("requests", "counters")
    assert shared.accepted_length.value == pytest.approx(exact.accepted_length.value)
    assert shared.acceptance_by_position == pytest.approx(exact.acceptance_by_position)
    assert shared.accepted_length.standard_error == pytest.approx(exact.accepted_length.standard_error, rel=0.5)


def test_a_floor_inside_the_interval_sends_more_and_then_gives_no_verdict(smoke):
    measured = smoke(smoke=LOAD | {"requests": 18}).result.levels[0].accepted_length.value
    run = smoke(smoke=LOAD | {"max_rounds": 3, "expect": {"min_accepted_length": measured}})
    assert (run.exit_code, run.result.levels[0].requests) == (3, 18)
    assert "straddles the floor" in run.stdout


@pytest.mark.parametrize(
    ("key", "distant", "impossible"),
    [
        ("min_accepted_length", 1.1, 3.99),
        ("min_acceptance_rate", 0.1, 0.99),
        ("min_tokens_per_second", 0.1, 1e9),
        ("max_time_to_first_token_ms", 1e6, 1e-6),
        ("max_time_per_token_ms", 1e6, 1e-9),
    ],
)
def test_each_limit_passes_and_fails_by_level(smoke, key, distant, impossible):
    run = smoke(smoke=LOAD | {"concurrency": [1, 2], "expect": {key: {1: distant, 2: impossible}}})
    assert [run.check(key, level).status for level in (1, 2)] == ["pass", "fail"]
    assert run.result.level(1).requests == 6
    assert run.exit_code == 1


def test_a_speedup_floor_without_a_baseline_gives_no_verdict(smoke):
    assert smoke(smoke=LOAD | {"expect": {"min_speedup": 1.2}}).exit_code == 3


def test_no_request_can_use_the_prefix_cache(smoke_at):
    with serve() as server:
        smoke_at(server.url, smoke={"concurrency": [1, 2], "skip": ["prefix-cache"]})
    assert len({body["cache_salt"] for body in server.bodies}) == len(server.bodies)


def test_suffix_decoding_never_sees_a_prompt_twice(smoke_at):
    suffix = {"method": "suffix", "drafter": None}
    load = {"concurrency": [1, 4], "requests": 64, "max_tokens": 4, "skip": ["prefix-cache", "long-beside-short"]}
    with serve() as server:
        run = smoke_at(server.url, speculation=suffix, smoke=load)
    assert run.exit_code == 0
    assert len({str(body["messages"]) for body in server.bodies}) == len(server.bodies) > 100


@pytest.mark.parametrize("per_request", [True, False])
def test_under_other_traffic_acceptance_gates_and_speed_does_not(smoke, per_request):
    busy = {"other_traffic": 50, "per_request_statistics": per_request}
    run = smoke(server=busy, smoke=LOAD | {"expect": {"min_tokens_per_second": 1e9}})
    assert (run.exit_code, run.check("min_tokens_per_second").status) == (0, "skip")
    assert "below the floor of 1e+09, but the server had other traffic" in run.stdout
    assert "PASSED: demo (not judged: min_tokens_per_second)" in run.stdout
    assert smoke("--strict", server=busy, smoke=LOAD | {"expect": {"min_tokens_per_second": 1e9}}).exit_code == 3
    assert smoke("--strict", server=busy, smoke=LOAD | {"expect": {"min_tokens_per_second": 1e-9}}).exit_code == 0
    assert smoke(server=busy, smoke=LOAD | {"expect": {"min_accepted_length": 3.99}}).exit_code == 1
    assert smoke(server=busy | {"output": "looping"}, smoke=LOAD).exit_code == 1


def test_a_baseline_under_other_traffic_cannot_prove_a_speedup(smoke, baseline):
    load = LOAD | {"expect": {"min_speedup": 1e-6}}
    run = smoke(*baseline(server={"other_traffic": 50}, smoke=load), smoke=load)
    assert (run.exit_code, run.check("min_speedup").status) == (3, "undecided")


def test_a_client_that_is_the_bottleneck_says_so_and_blames_no_server(smoke, monkeypatch):
    monkeypatch.setattr(rounds, "_CLIENT_BOUND_SECONDS", 0)
    monkeypatch.setattr(rounds, "_busy_seconds", rounds.time.perf_counter)
    run = smoke(smoke=LOAD | {"expect": {"min_tokens_per_second": 1e9}})
    assert run.exit_code == 3
    assert "The client was the bottleneck" in run.stdout


@pytest.mark.parametrize(("per_request", "exit_code"), [(True, 0), (False, 3)])
def test_a_load_balancer_is_not_taken_for_a_restart(smoke_at, per_request, exit_code):
    with serve_application(balancer_over(*[Script(per_request_statistics=per_request)] * 2)) as url:
        run = smoke_at(url, smoke={"expect": {"min_accepted_length": 1.1}})
    assert (run.exit_code, run.result.fault) == (exit_code, None)
    assert "several replicas" in run.stdout

import time

import pytest

from tests.support.metric_pages import observed
from tests.support.request_statistics import completion, drafting_of, save_metrics

PROMPTS = ["The three reasons why the sky", "My favourite foods"]


def test_observe_agrees_with_the_statistics_of_each_request(cli, cpu_server, tmp_path):
    before = save_metrics(cpu_server, tmp_path / "before.txt")
    began = time.monotonic()
    requests = [drafting_of(completion(cpu_server, prompt, max_tokens=12)) for prompt in PROMPTS]
    elapsed = time.monotonic() - began
    after = save_metrics(cpu_server, tmp_path / "after.txt")
    histogram = [sum(counts) for counts in zip(*(each["acceptance_histogram"] for each in requests), strict=True)]
    steps = sum(each["num_spec_steps"] for each in requests)
    accepted = sum(each["num_accepted_draft_tokens"] for each in requests)
    assert 0 < accepted < 3 * steps
    for later in (after, f"{cpu_server.url}/v1"):
        found = observed(cli, later, before)
        assert (found["proposal_length"], found["drafts"], found["mean_draft_length"]) == (3, steps, 3)
        assert found["accepted_length"] == pytest.approx(1 + accepted / steps)
        assert found["acceptance_by_position"] == pytest.approx([sum(histogram[at:]) / steps for at in (1, 2, 3)])
        # Each request ran alone, and its first step was a prefill.
        assert found["batch_size"] == pytest.approx(steps / (steps + len(PROMPTS)))
        assert 0 < found["step_time_ms"] * steps < 1000 * elapsed
        assert "too little traffic" in found["advice"]


def test_a_real_server_without_speculation_stands_out_beside_one_with_it(cli, cpu_server, baseline_server):
    with_it, without = observed(cli, cpu_server.url, baseline_server.url)["replicas"]
    assert (with_it["proposal_length"], with_it["stands_out"]) == (3, False)
    assert (without["proposal_length"], without["stands_out"]) == (None, True)

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.metric_pages import observed
from tests.support.real_servers import rendered, serving, tiny_recipe
from tests.support.request_statistics import completion, drafting_of, save_metrics


def test_mixed_lengths_behind_two_api_processes_agree_with_each_request(cli, lab, write_recipe, tmp_path):
    config = {
        "method": "mtp",
        "num_speculative_tokens": 3,
        "num_speculative_tokens_per_batch_size": [[1, 1, 3], [2, 4, 1]],
        "rejection_sample_method": "synthetic",
        "synthetic_acceptance_rates": [0.9, 0.6, 0.3],
    }
    recipe = write_recipe(tiny_recipe(lab, "mimo", {"method": "mtp", "proposal_length": 3}))
    flags = ["--speculative-config", json.dumps(config), "--per-request-spec-decode-metrics", "detailed"]
    with serving(lab, rendered(cli, recipe, tmp_path / "k8s"), *flags, "--api-server-count", "2") as server:

        def ask(seed):
            return drafting_of(completion(server, f"Count up from {seed}.", max_tokens=40, seed=seed))

        ask(0)
        before = save_metrics(server, tmp_path / "before.txt")
        with ThreadPoolExecutor(3) as pool:
            requests = [ask(1), ask(2), *pool.map(ask, range(3, 6))]
        after = save_metrics(server, tmp_path / "after.txt")
        found = observed(cli, before, after)
        assert observed(cli, before, server.url)["drafts"] == found["drafts"]
    steps = [
        pair for each in requests for pair in zip(each["per_step_drafted"], each["per_step_accepted"], strict=True)
    ]
    assert {drafted for drafted, _ in steps} == {1, 3}
    rates = [sum(taken > at for _, taken in steps) / sum(drafted > at for drafted, _ in steps) for at in range(3)]
    assert found["acceptance_by_position"] == pytest.approx(rates)
    assert found["accepted_length"] == pytest.approx(1 + sum(taken for _, taken in steps) / len(steps))
    assert found["batch_size"] > 1

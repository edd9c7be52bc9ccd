import pytest

from benchmarks.smoke_verdicts import outcomes


@pytest.mark.parametrize(("key", "concurrency"), [("min_tokens_per_second", 16), ("min_accepted_length", 1)])
def test_verdicts_on_a_server_a_tenth_from_its_floor(key, concurrency):
    found = outcomes(key, concurrency, runs=2000)
    assert found["right"] >= 0.95
    assert found["wrong"] <= 0.01


def test_a_server_on_its_floor_seldom_gets_a_verdict():
    assert outcomes("min_tokens_per_second", 16, runs=200, margin=0)["none"] >= 0.8

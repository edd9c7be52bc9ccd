import pytest

from benchmarks import observe_advice
from specrecipe.facts.published import sweeps
from specrecipe.tune.observe.lengths import Slopes


@pytest.fixture(scope="module")
def study(shared_data):
    return observe_advice.read_sweeps(shared_data / "amd-study" / "measurements.csv")


@pytest.mark.parametrize("with_method", [False, True])
def test_shortening_gains_on_the_published_study(with_method, study):
    figures = observe_advice.judge(study, with_method=with_method)
    assert figures["shorten"]["below_the_sweep"] == 0
    for judged in (figures["shorten"], figures["at_nearest"]):
        assert judged["times"] >= 30
        assert judged["share_that_gained"] >= 0.95
        assert judged["median_gain"] >= 0.10


def test_the_benchmark_leaves_each_target_out(study, monkeypatch):
    seen, published = [], Slopes.published

    def watched(pairs, method):
        seen.append({pair.target for pair in sweeps()} - {pair.target for pair in pairs})
        return published(pairs, method)

    monkeypatch.setattr(Slopes, "published", watched)
    observe_advice.judge(study, with_method=False)
    assert seen == [{target} for target, *_ in study]

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.base.methods import METHODS
from specrecipe.facts.published import sweeps
from specrecipe.tune.observe.lengths import Slopes, gain_at, shorter_length
from tests.support.metric_pages import FADING, page

SLOPES = {name: Slopes.published(sweeps(), METHODS.get(name)) for name in (None, *METHODS)}
SLOWLY_FADING = [0.8**position for position in range(1, 16)]


def test_positions_that_are_hardly_accepted_are_cut(observe):
    found = observe(page(FADING))
    assert found["accepted_length"] == pytest.approx(2.54)
    assert found["acceptance_by_position"] == pytest.approx(FADING)
    assert (found["proposal_length"], found["shorten_to"], found["longer_to_try"]) == (7, 3, None)


def test_a_longer_proposal_is_only_something_to_try(observe):
    found = observe(page([0.95, 0.9]))
    assert (found["shorten_to"], found["longer_to_try"]) == (None, 4)
    assert "It may be slower" in found["advice"]


@pytest.mark.parametrize(("method", "has_drafter"), [("ngram", False), ("suffix", False), ("eagle3", True)])
def test_advice_names_a_drafter_only_if_the_method_has_one(method, has_drafter, observe):
    found = observe(page([0.95, 0.9]), options=("--method", method))
    assert found["longer_to_try"]
    assert ("drafter" in found["advice"]) == has_drafter


def test_a_drafter_that_pays_for_each_pass_is_shortened_sooner(observe):
    text = page([0.7, 0.45, 0.28, 0.17, 0.1])
    advice = {name: observe(text, options=("--method", name))["shorten_to"] for name in ("EAGLE-3", "dflash", "ngram")}
    assert advice == {"EAGLE-3": 4, "dflash": None, "ngram": None}
    assert observe(text)["shorten_to"] is None


@settings(max_examples=40)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=16))
def test_advice_without_a_method_gains_with_every_method(rates):
    curve = sorted(rates, reverse=True)
    if length := shorter_length([curve], SLOPES[None]):
        assert all(gain_at(curve, length, slopes.cheap) > 0.01 for slopes in SLOPES.values())


@pytest.mark.parametrize(
    ("counts", "says"),
    [
        ({"drafts": 999}, "too little traffic"),
        ({"requests": 3}, "too little traffic"),
        ({"drafts": 0}, "Nothing was drafted"),
        ({"proposed": 80_000}, "4.0 tokens on average, of at most 7"),
        ({"verified": 70_000}, "adaptive verification"),
        ({"batch": 64, "request_steps": 50_000}, "Only 40% of the steps"),
    ],
)
def test_there_is_no_advice_from_too_little_or_from_mixed_lengths(counts, says, observe):
    found = observe(page(FADING, **counts))
    assert (found["shorten_to"], found["longer_to_try"]) == (None, None)
    assert says in found["advice"]


@pytest.mark.parametrize("lacking", ["per_pos", "draft_tokens"])
def test_a_page_without_a_counter_gives_figures_and_no_advice(lacking, observe):
    found = observe("".join(line for line in page(FADING).splitlines(True) if lacking not in line))
    assert (found["accepted_length"], found["shorten_to"]) == (pytest.approx(2.54), None)


def test_a_lightly_loaded_server_is_shortened_only_where_little_is_at_risk(observe):
    busy, light = (observe(page(SLOWLY_FADING, batch=batch))["shorten_to"] for batch in (64, 1))
    assert busy < light
    assert 1 + sum(SLOWLY_FADING[:light]) > 0.98 * (1 + sum(SLOWLY_FADING))
    found = observe(page([0.3, 0.1, 0.03], batch=1))
    assert found["shorten_to"] is None
    assert "Length 2 would suit a busy server" in found["advice"]


def test_under_a_schedule_a_position_counts_the_drafts_that_reached_it(observe):
    mixed = {"drafts": 10_000, "proposed": 14_000, "verified": 14_000}
    found = observe(page([0.9, 0.12, 0.06], **mixed, verified_at=[10_000, 2000, 2000]))
    assert found["acceptance_by_position"] == pytest.approx([0.9, 0.6, 0.3])
    assert found["accepted_length"] == pytest.approx(2.08)
    older = observe(page([0.9, 0.12, 0.06], drafts=10_000, proposed=14_000))
    assert older["acceptance_by_position"] == pytest.approx([0.9, 0.12, 0.06])
    assert "Not every draft reaches" in older["notes"][0]


def test_a_drafter_that_is_never_or_always_accepted_is_called_broken(observe):
    for curve, words in (([0.01, 0, 0], "accepts almost no drafts"), ([1, 1, 1], "accepts almost every draft")):
        found = observe(page(curve))
        assert (words in found["notes"][0], found["shorten_to"], found["longer_to_try"]) == (True, None, None)
    assert observe(page([0.01, 0, 0]), options=("--method", "ngram"))["notes"] == []


def test_a_server_without_speculation_shows_its_load(observe):
    found = observe(page(None, batch=12, step_ms=8))
    assert (found["batch_size"], found["step_time_ms"]) == pytest.approx((12, 8))
    assert [found[name] for name in ("accepted_length", "proposal_length", "shorten_to")] == [None] * 3

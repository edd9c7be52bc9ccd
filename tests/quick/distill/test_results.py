import random
from pathlib import Path

import pytest

from specrecipe.base.intervals import Estimate
from specrecipe.distill.acceptance import Tally, accepted_length, gain, tally
from specrecipe.distill.lookup import lookup_proposals
from specrecipe.distill.outcome import Outcome, scores_of
from specrecipe.distill.response import Response
from specrecipe.distill.response_cache import ResponseCache

VERSION_1 = Path(__file__).with_name("outcome-v1.json")


def tally_of(matches, length):
    """For a drafter that is right at these places of the answer."""
    return tally([matches[start:] for start in range(len(matches))], Response((0,), (1,) * (len(matches) + 1)), length)


@pytest.mark.parametrize(
    ("matches", "expected"),
    [
        ("1111111", Tally(2, 6)),
        ("111111", Tally(1, 3)),
        ("0000", Tally(2, 0)),
        ("10110", Tally(2, 3)),
        ("11", Tally(0, 0)),
    ],
)
def test_a_tally_counts_whole_proposals_and_skips_the_targets_own_token(matches, expected):
    assert tally_of([match == "1" for match in matches], length=3) == expected


def test_equal_drafters_are_seldom_called_different():
    rng = random.Random(0)

    def answer(ease):
        return tally_of([rng.random() < ease for _ in range(30)], 4)

    misses = 0
    for _ in range(300):
        eases = [rng.uniform(0.4, 0.9) for _ in range(6)]
        change = gain([answer(ease) for ease in eases], [answer(ease) for ease in eases])
        misses += not change.low <= 0 <= change.high

    assert 5 <= misses <= 25


def test_pairing_shows_a_gain_that_the_two_intervals_hide():
    before = [Tally(10, accepted) for accepted in (2, 10, 18, 26, 34)]
    after = [Tally(10, accepted) for accepted in (3, 12, 19, 28, 35)]

    assert accepted_length(before).value == pytest.approx(2.8)
    assert accepted_length(after).low < accepted_length(before).value
    assert gain(before, after).value == pytest.approx(0.14)
    assert gain(before, after).low > 0


def test_a_version_1_outcome_still_opens(snapshot):
    assert Outcome.model_validate_json(VERSION_1.read_bytes()).table() == snapshot


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(0.1, 0.3, "got better"), (-0.1, 0.3, "no better"), (0, 0, "no better"), (-0.3, -0.1, "worse")],
)
def test_only_an_interval_above_zero_is_better(low, high, words):
    change = Estimate(value=(low + high) / 2, low=low, high=high)
    outcome = Outcome.model_validate_json(VERSION_1.read_bytes()).model_copy(update={"gain": change})

    assert words in outcome.verdict()
    assert outcome.better == (low > 0)


@pytest.mark.parametrize(
    ("prompt", "answer", "expected"),
    [
        ("abcx", "ab.", ["bcx", "cxa"]),
        ("ab1ab2", "ab.", ["b2a", "2ab"]),  # the latest place
        ("xab1cb2", "ab.", ["b1c", "1cb"]),  # the longest run, before the latest
        ("q", "aaa.", ["", "a", "a"]),  # only what is written so far
    ],
)
def test_prompt_lookup_proposes_what_followed_the_last_tokens_before(prompt, answer, expected):
    assert ["".join(each) for each in lookup_proposals(Response(tuple(prompt), tuple(answer)), 3)] == expected


def outcome_with(**changes):
    better = {"gain": Estimate(value=0.2, low=0.1, high=0.3)}
    return Outcome.model_validate_json(VERSION_1.read_bytes()).model_copy(update=better | changes)


@pytest.mark.parametrize(
    ("method", "lead", "words", "passed"),
    [
        ("dflash", (-0.3, -0.1), "Prompt lookup beats it", False),
        ("dflash", (-0.1, 0.1), "not clearly ahead of prompt lookup", True),
        ("draft_model", (-0.3, -0.1), "Prompt lookup beats it", True),
    ],
)
def test_a_drafter_is_held_against_prompt_lookup(method, lead, words, passed):
    outcome = outcome_with(method=method, lead_over_lookup=Estimate(value=sum(lead) / 2, low=lead[0], high=lead[1]))

    assert (words in outcome.verdict(), outcome.passed) == (True, passed)


def test_prompt_lookup_is_not_recommended_where_it_corrupts_output():
    behind = Estimate(value=-0.2, low=-0.3, high=-0.1)
    outcome = outcome_with(method="dflash", lead_over_lookup=behind, lookup_is_safe=False)

    assert (outcome.passed, "beats it" in outcome.verdict()) == (True, False)


def test_a_loss_on_the_general_workload_and_a_narrow_vocabulary_are_named():
    before, after = [Tally(10, 10 + number) for number in range(5)], [Tally(10, 6 + number % 2) for number in range(5)]
    outcome = outcome_with(general=scores_of(before, after, before), vocabulary_coverage=0.5)

    assert "It lost 25.5% on the general workload" in outcome.verdict()
    assert "only 50% of the held-out tokens" in outcome.verdict()
    assert outcome.passed


def test_the_cache_survives_a_run_killed_in_the_middle_of_a_line(tmp_path):
    path, response = tmp_path / "responses.jsonl", Response((1, 2), (3,))
    cache = ResponseCache(path, [])
    cache.add("whole", response)
    cache.add("torn", response)
    path.write_bytes(path.read_bytes()[:-4])
    cache.add("later", response)

    reopened = ResponseCache(path, ["whole", "torn", "later"])

    assert reopened["whole"] == reopened["later"] == response
    assert "torn" not in reopened

import numpy as np
import pytest

from specrecipe.tune.observe.outliers import reasons_to_stand_out
from specrecipe.tune.observe.pages import readings_in
from tests.support.metric_pages import FADING, HEALTHY, page

SICK = [0.6, 0.3, 0.02, 0.0]


def pods(*pages):
    return "".join(page(**each, labels=f'pod="p{number}"') for number, each in enumerate(pages))


def flagged(found):
    return [replica["name"] for replica in found["replicas"] if replica["stands_out"]]


@pytest.mark.parametrize("healthy", [1, 2, 5])
def test_a_sick_replica_is_flagged_and_is_no_reason_to_shorten(healthy, observe):
    assert observe(page(SICK))["shorten_to"] == 2
    found = observe(pods({"curve": SICK, "drafts": 2_000_000}, *[{}] * healthy))
    assert flagged(found) == ["p0"]
    assert found["shorten_to"] is None


def test_a_replica_that_accepts_far_more_is_flagged_and_keeps_its_length(observe):
    found = observe(pods({"curve": SICK}, {"curve": SICK}, {"curve": [0.99] * 4}))
    assert (flagged(found), found["shorten_to"]) == (["p2"], None)


def test_a_sick_data_parallel_engine_is_not_hidden_by_its_neighbours(observe):
    found = observe(page(engine=0) + page(SICK, engine=1) + page(engine=2))
    assert flagged(found) == ["0.txt engine 1"]
    assert found["accepted_length"] == pytest.approx(1 + (2 * sum(HEALTHY) + sum(SICK)) / 3)


def test_a_replica_that_has_hardly_started_is_neither_flagged_nor_the_yardstick(observe):
    assert flagged(observe(pods({}, {"curve": SICK, "drafts": 20}))) == []
    assert flagged(observe(pods({"curve": SICK}, {}, {"curve": [0.1, 0, 0, 0], "drafts": 10}))) == ["p0"]


def drawn_replica(random, requests, drafts_each, acceptance):
    """Requests differ in how hard they are, by about a fifth in accepted length."""
    rates = np.clip(random.normal(acceptance, 0.1, requests), 0.01, 0.99)
    accepted = random.geometric(1 - rates, (drafts_each, requests)) - 1
    curve = [(accepted > position).mean() for position in range(5)]
    return readings_in(page(curve, accepted.size, requests=requests), "")[0].counts


@pytest.mark.parametrize(("requests", "drafts_each"), [(2, 10), (3, 1000), (20, 50), (200, 20)])
def test_replicas_that_differ_by_chance_are_not_flagged(requests, drafts_each):
    random = np.random.default_rng(0)
    fleets = [[drawn_replica(random, requests, drafts_each, 0.7) for _ in range(6)] for _ in range(15)]
    assert not any(reasons_to_stand_out(each, fleet) for fleet in fleets for each in fleet)


def test_a_replica_that_is_a_fifth_lower_is_found_among_the_same_noise():
    random = np.random.default_rng(0)
    fleets = [[drawn_replica(random, 200, 20, rate) for rate in (0.6, 0.7, 0.7)] for _ in range(15)]
    assert {tuple(bool(reasons_to_stand_out(each, fleet)) for each in fleet) for fleet in fleets} == {
        (True, False, False)
    }


def test_a_schedule_does_not_make_the_busier_replica_look_sick(observe):
    short = {"curve": [0.85, 0.07, 0.055, 0.045], "proposed": 26_000}
    assert flagged(observe(pods({}, {}, short))) == []
    assert flagged(observe(pods({}, {}, short | {"curve": [0.3, 0.01, 0, 0]}))) == ["p2"]


@pytest.mark.parametrize(("batch", "expected"), [(16, ["p2"]), (64, [])])
def test_slow_steps_are_flagged_unless_the_load_explains_them(batch, expected, observe):
    usual = {"drafts": 100_000, "batch": 16, "step_ms": 20}
    assert flagged(observe(pods(usual, usual, usual | {"batch": batch, "step_ms": 35}))) == expected


def test_a_replica_that_does_not_draft_is_flagged_and_an_idle_one_is_not(observe):
    silent, off = {"drafts": 0, "batch": 4, "request_steps": 9000}, {"curve": None, "batch": 4}
    found = observe(pods({}, silent, off, {"drafts": 0}))
    assert flagged(found) == ["p1", "p2"]
    assert found["accepted_length"] == pytest.approx(1 + sum(HEALTHY))


def test_other_models_and_lengths_are_neither_pooled_nor_compared(observe):
    found = observe(pods({}, {"curve": FADING}, {"curve": SICK, "model": "other"}))
    assert (found["accepted_length"], found["shorten_to"], flagged(found)) == (None, None, [])
    groups = [(group["model"], group["proposal_length"], group["shorten_to"]) for group in found["groups"]]
    assert groups == [("m", 4, None), ("m", 7, 3), ("other", 4, 2)]


@pytest.mark.parametrize(
    "sick",
    [
        {"batch": 45, "step_ms": 200},
        {"drafts": 2000, "request_steps": 100_000},
        {"curve": [0, 0, 0, 0], "requests": 1},
    ],
    ids=["slow and so the busiest", "seldom drafts", "no request ends"],
)
def test_a_fault_does_not_hide_behind_its_own_effects(sick, observe):
    usual = {"drafts": 100_000, "batch": 32, "step_ms": 20}
    assert flagged(observe(pods(usual, usual, usual | sick))) == ["p2"]


def test_a_replica_that_hangs_is_told_from_an_idle_one(observe):
    before = pods({"running": 8}, {"running": 8}, {"running": 0})
    assert flagged(observe(before, pods({"running": 8, "drafts": 30_000}, {"running": 8}, {"running": 0}))) == ["p1"]


def test_pods_of_one_name_are_told_apart_by_their_labels(observe):
    found = observe(page(labels='pod="a",namespace="x"') + page(SICK, labels='pod="a",namespace="y"'))
    assert flagged(found) == ["a namespace y"]

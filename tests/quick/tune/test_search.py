import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.base.settings import Drafting
from specrecipe.tune.acceptance import accepted_lengths
from specrecipe.tune.ranking import standings, winner
from specrecipe.tune.schedule import schedule_rows
from specrecipe.tune.search import Strategy, search
from specrecipe.tune.sweep import Reading, Sweep, is_schedule
from tests.support.tuning import true_speedup

LENGTHS = tuple(range(1, 17))


def curve(length):
    return tuple(0.8**position for position in range(1, length + 1))


def exact(load, length):
    return Reading(true_speedup(0.8, length, load), acceptance=curve(length))


def searched(read=exact, loads=(1,), lengths=LENGTHS, fails=lambda setting: False, **options):
    sweep = Sweep(lengths, tuple(read(load, 0) for load in loads), loads)
    search(sweep, lambda setting: None if fails(setting) else tuple(map(read, loads, setting)), **options)
    return sweep, winner(standings({"drafter": sweep})).lengths


def regret(load, length):
    return 1 - exact(load, length).speed / max(exact(load, other).speed for other in (0, *LENGTHS))


def ranked(error, **speeds):
    sweep = Sweep((1, 2, 3, 4), (Reading(1, error),), (1,))
    sweep.trials = {(int(k[1:]),): (Reading(speed, error, curve(int(k[1:]))),) for k, speed in speeds.items()}
    return winner(standings({"drafter": sweep})).lengths[0]


def test_sixteen_lengths_take_few_launches():
    sweep, (length,) = searched()
    assert regret(1, length) < 0.01
    assert len(sweep.trials) <= 4


def test_off_wins_when_no_length_pays():
    assert searched(loads=(32,))[1] == (0,)


def test_a_best_length_that_changes_with_load_gives_a_schedule_that_was_launched():
    loads = (1, 8, 32)
    sweep, chosen = searched(loads=loads)
    assert max(map(regret, loads, chosen)) < 0.01
    assert sweep.trials[chosen]


def test_a_schedule_that_measures_badly_is_not_recommended():
    def read(setting):
        return tuple(
            Reading(exact(load, k).speed * (0.5 if is_schedule(setting) else 1), 0, curve(k))
            for load, k in zip((1, 32), setting, strict=True)
        )

    sweep = Sweep(LENGTHS, read((0, 0)), (1, 32))
    search(sweep, read)
    assert any(map(is_schedule, sweep.trials))
    assert not is_schedule(winner(standings({"drafter": sweep})).lengths)


def test_loads_that_give_the_same_batch_share_a_length():
    sweep = Sweep(LENGTHS, tuple(exact(load, 0) for load in (1, 8, 32)), batch_sizes=(1, 8, 8))
    search(sweep, lambda setting: tuple(map(exact, (1, 8, 32), setting)))
    (schedule,) = filter(is_schedule, sweep.trials)
    assert schedule[1] == schedule[2]


def test_a_flat_cost_is_followed_to_its_knee():
    def read(_, length):
        return Reading((1 + sum(curve(length))) / max(1, (length + 1) / 6), acceptance=curve(length))

    assert searched(read)[1] == (5,)


@pytest.mark.parametrize(
    ("error", "speeds", "length"),
    [
        (0, {"k3": 2, "k4": 2}, 3),
        (0.03, {"k1": 1.9, "k3": 2, "k4": 2.01}, 3),
        (0, {"k1": 1.55, "k3": 2, "k4": 2.06}, 4),
        (0.03, {"k1": 1.01}, 0),
        (0.03, {"k1": 1.1}, 1),
    ],
)
def test_a_tie_goes_to_the_shorter_length_and_a_clear_lead_wins(error, speeds, length):
    assert ranked(error, **speeds) == length


def test_one_lucky_reading_does_not_outweigh_the_line_through_the_others():
    def read(_, length):
        return Reading(exact(1, length).speed * (1.12 if length == 9 else 1), 0.05, curve(length))

    sweep, (length,) = searched(read, strategy=Strategy(grid=True))
    assert max(sweep.measured_fixed, key=lambda k: sweep.measured_fixed[k][0].speed) == 9
    assert regret(1, length) < 0.01


def test_the_search_goes_on_below_lengths_that_crash():
    sweep, (length,) = searched(fails=lambda setting: setting[0] > 6)
    assert None in sweep.trials.values()
    assert regret(1, length) < 0.02


def test_a_schedule_keeps_to_lengths_that_worked_once_one_has_crashed():
    def free_at_first(load, length):
        return Reading(1 + sum(curve(length)), 0, curve(length)) if load == 1 else exact(load, length)

    _, chosen = searched(free_at_first, loads=(1, 32), fails=lambda setting: max(setting) > 9)
    assert chosen in [(8, 0), (9, 0)]


def test_a_drafter_that_never_starts_costs_two_launches():
    sweep, chosen = searched(fails=lambda setting: True)
    assert (len(sweep.trials), chosen) == (2, (0,))


def test_a_drafter_that_cannot_catch_up_is_dropped_after_one_launch():
    assert len(searched(to_beat=lambda: 2.0)[0].trials) == 1


@settings(max_examples=15)
@given(st.sets(st.integers(1, 16), min_size=1), st.sampled_from([(1,), (1, 8)]), st.integers(1, 5), st.randoms())
def test_whatever_is_measured_the_budget_holds_and_the_winner_was_measured(lengths, loads, budget, chance):
    asked = []

    def measure(setting):
        asked.append(setting)
        readings = (Reading(chance.uniform(0.01, 9), chance.random(), (chance.random(),) * k) for k in setting)
        return tuple(readings) if chance.random() < 0.8 else None

    sweep = Sweep(tuple(sorted(lengths)), (Reading(1),) * len(loads), loads)
    search(sweep, measure, Strategy(max_launches=budget))
    assert len(set(asked)) == len(asked) <= budget
    assert {length for setting in asked for length in setting} <= {0, *lengths}
    assert winner(standings({"drafter": sweep})).lengths in [(0,) * len(loads), *sweep.measured]


def test_accepted_lengths_agree_with_each_curve_measured_and_extend_the_longest():
    predicted = accepted_lengths({1: (0.9,), 3: (0.8, 0.4, 0.2)}, (1, 3, 4))
    assert list(predicted) == pytest.approx([1.9, 2.4, 2.5])


def test_rows_meet_between_the_batch_sizes_measured():
    assert schedule_rows((1, 4, 16, 64), (5, 5, 2, 0)) == [[1, 8, 5], [9, 32, 2], [33, 64, 0]]


@settings(max_examples=30)
@given(st.dictionaries(st.integers(1, 300), st.integers(0, 3), min_size=1, max_size=5))
def test_rows_leave_no_gap_and_give_each_batch_its_length(wanted):
    rows = schedule_rows(*zip(*sorted(wanted.items()), strict=True))
    assert [first for first, _, _ in rows] == [1, *(last + 1 for _, last, _ in rows[:-1])]
    served = Drafting(method="eagle3", proposal_length=3, schedule=rows)
    assert {batch: served.length_at(batch) for batch in wanted} == wanted

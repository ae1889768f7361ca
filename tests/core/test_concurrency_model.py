from math import floor, inf

import pytest

from letup.core.adaptive.concurrency import ConcurrencyModel
from letup.core.adaptive.sample import FailedAttempt, Sample
from letup.core.adaptive.search import Search


def sample(in_flight):
    return Sample(serial=1, start=0, in_flight=in_flight, first=True, paced=False)


def succeed(model, loads, ceiling=inf):
    for load in loads:
        model.succeeded(sample(load), ceiling)
    return model


def served(loads, confirmed=False):
    """A model with slots to spare, after one success at each of `loads`."""
    return succeed(ConcurrencyModel(Search(100), confirmed), loads)


def refuse(model, in_flight, pause=0, timeout=0, rate_was_cut=False, latency=0.5):
    """One failure: a refusal after 0.25 s, or a timeout. A success takes `latency`."""
    failed = FailedAttempt(sample(in_flight), 0, not timeout, pause, timeout or 0.25, timeout > 0)
    model.refused(failed, rate_was_cut, latency)
    return model


@pytest.mark.parametrize(
    ("slots", "in_flight", "grows"),
    [(4.5, 4, True), (4.5, 3, False), (8, 8, True), (8, 7, False), (9, 8, True), (9, 7, False)],
)
def test_slots_grow_only_while_all_are_used_or_all_but_one_of_more_than_8(slots, in_flight, grows):
    model = succeed(ConcurrencyModel(Search(slots)), [in_flight])
    assert (model.search.value > slots) == grows


@pytest.mark.parametrize(("ceiling", "slots"), [(51, 53), (50, 50)])
def test_a_success_adds_6_percent_until_the_ceiling_is_reached(ceiling, slots):
    model = succeed(ConcurrencyModel(Search(50)), [50], ceiling)
    assert model.search.value == pytest.approx(slots)


@pytest.mark.parametrize(("slots", "confirmed"), [(16, True), (17, False)])
def test_a_limit_of_8_is_no_longer_confirmed_once_over_twice_as_many_succeed(slots, confirmed):
    model = ConcurrencyModel(Search(slots, estimate=8), confirmed=True)
    assert succeed(model, [slots]).confirmed == confirmed


def test_successes_do_not_confirm_a_limit():
    assert not succeed(refuse(served([]), 9), [8] * 5).confirmed


@pytest.mark.parametrize(
    ("confirmed", "percent", "explained"),
    [(False, 10, True), (False, 12, False), (True, 30, True), (True, 32, False)],
)
def test_a_load_explains_a_refusal_if_few_successes_had_as_much(confirmed, percent, explained):
    model = served([9] * (percent // 2) + [8] * (50 - percent // 2), confirmed)
    assert model.explains(sample(9)) == explained


def test_only_the_latest_64_successes_are_remembered():
    assert served([20] * 10 + [8] * 64).loads == [8] * 64


def test_a_load_within_the_estimate_explains_no_refusal():
    model = refuse(served([]), 9)
    assert not model.explains(sample(8))
    assert model.explains(sample(9))


def test_a_lone_attempt_is_never_over_a_connection_limit():
    assert not served([]).explains(sample(1))
    assert served([]).explains(sample(2))


def test_a_refusal_sets_the_limit_one_slot_lower_and_forgets_the_earlier_successes():
    model = refuse(served([20] * 10), 9)
    assert (model.search.value, model.search.estimate) == (8, 8)
    assert model.explains(sample(9))


def test_one_more_slot_is_tried_by_the_end_of_the_cycle():
    model = refuse(served([]), 9)
    assert floor(succeed(model, [8] * 18).search.value) == 8
    assert floor(succeed(model, [8] * 2).search.value) == 9


def test_a_timeout_confirms_the_limit_and_a_later_refusal_leaves_it_confirmed():
    model = refuse(served([]), 9, timeout=1)
    assert model.confirmed
    assert refuse(model, 5).confirmed


@pytest.mark.parametrize(
    ("in_flight", "rate_was_cut", "pause", "confirmed"),
    [(9, True, 0, True), (9, False, 0.5, True), (9, False, 0, False), (8, True, 0.5, False)],
)
def test_a_second_refusal_at_the_same_load_confirms_the_limit_after_a_rate_cut_or_a_pause(
    in_flight, rate_was_cut, pause, confirmed
):
    model = refuse(served([]), 9)
    assert refuse(model, in_flight, pause, rate_was_cut=rate_was_cut).confirmed == confirmed


@pytest.mark.parametrize(("slots", "length"), [(1, 6), (8, 20), (50, 104)])
def test_an_unconfirmed_limit_is_tested_again_after_two_successes_a_slot_and_4_more(slots, length):
    assert refuse(served([1] * 50), slots + 1).search.length == length


@pytest.mark.parametrize(("successes", "length"), [(0, 8), (5, 20), (8, 32), (50, 32)])
def test_a_confirmed_cycle_is_4_times_the_successes_before_it_between_8_and_32(successes, length):
    assert refuse(served([1] * successes, confirmed=True), 2).search.length == length


def test_further_refusals_lengthen_a_confirmed_cycle_to_4_times_the_last_one():
    model = ConcurrencyModel(Search(8, estimate=8, successes=100), confirmed=True)
    search = refuse(model, 9).search
    for _ in range(30):
        search.add_refusal()
    assert search.length == 400


@pytest.mark.parametrize("failure", [{"pause": 1}, {"timeout": 1}, {"pause": 0.5, "timeout": 0.5}])
def test_each_success_lost_to_a_pause_or_a_timeout_counts_as_another_refusal(failure):
    # Two slots serve 4 calls in the lost second. With the failure itself, that is 5 refusals.
    assert refuse(served([2] * 50, confirmed=True), 3, **failure).search.length == 5 * 32


def test_lost_successes_count_towards_the_longest_cycle():
    # 6 were served, and the pause loses 4.
    assert refuse(served([2] * 6, confirmed=True), 3, pause=1).search.length == 4 * 10


def test_a_success_is_taken_to_last_at_least_a_millisecond():
    model = refuse(served([1] * 50, confirmed=True), 2, pause=0.004, latency=0)
    assert model.search.length == 5 * 32


def test_forgetting_returns_to_the_ceiling_with_no_estimate():
    model = succeed(refuse(served([]), 9, timeout=1), [8] * 5)
    model.forget(64)
    assert model == ConcurrencyModel(Search(64))

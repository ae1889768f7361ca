"""How far under its estimate the rate model restarts, and how soon it tests the limit again."""

import pytest

from letup.core.adaptive.rate import RateModel
from letup.core.adaptive.sample import FailedAttempt, Sample
from letup.core.adaptive.search import Search


def known(estimate, burst=10, length=0, measured=True):
    """A model with an estimate, whose first refusal came after `burst` attempts at once."""
    search, first = Search(estimate, estimate, length), [(0, 0), (burst, 0)]
    return RateModel(search, anchored=True, measured=measured, first_history=first)


def refuse(model, attempts, seconds, at_rate=1000, pause=0):
    """Refuses an attempt after `attempts` in `seconds`, and returns the next cycle's search."""
    model.search.value = at_rate
    admitted = model.admitted + attempts
    sample = Sample(admitted + 1, model.since + seconds, in_flight=1, first=True, paced=True)
    model.refused(FailedAttempt(sample, admitted, True, pause, 0.01, False), background=0)
    return model.search


def succeed(model, in_flight=1):
    model.succeeded(Sample(serial=1, start=0, in_flight=in_flight, first=True, paced=True))


def percent_under(search):
    return pytest.approx(100 - 100 * search.value / search.estimate)


@pytest.mark.parametrize(
    ("rate", "in_flight", "grown"),
    [(2, 1, 3), (2, 5, 2.2), (200, 1, 205), (1000, 1, 1017), (1000, 100, 1005)],
)
def test_a_success_raises_the_rate_by_at_most_half_in_a_round_trip(rate, in_flight, grown):
    # Where that allows, the step is 2 a second plus 1.5%.
    model = RateModel(Search(rate))
    succeed(model, in_flight)
    assert model.search.value == pytest.approx(grown)


@pytest.mark.parametrize(("rate", "confirmed"), [(3.9, True), (4, False)])
def test_a_limit_is_no_longer_confirmed_once_the_rate_has_grown_to_3_times_it(rate, confirmed):
    model = RateModel(Search(rate, estimate=2), confirmed=True)
    succeed(model)  # adds half
    assert model.confirmed == confirmed


def test_successes_do_not_confirm_a_limit():
    model = known(50)
    succeed(model)
    assert not model.confirmed


@pytest.mark.parametrize(("rate", "length"), [(50, 200), (10, 40), (2, 32)])
def test_a_steady_cycle_lasts_4_seconds_and_at_least_32_successes(rate, length):
    assert refuse(known(rate), 10 * rate, 10).length == length


@pytest.mark.parametrize(("attempts", "length"), [(0, 4), (1, 4), (5, 20), (25, 100)])
def test_a_cycle_is_at_most_4_times_the_count_that_it_rests_on(attempts, length):
    search = refuse(known(50), attempts, attempts / 50)
    assert (search.length, search.longest) == (length, length)


@pytest.mark.parametrize(("attempts", "percent"), [(1, 16), (3, 10), (10, 3), (50, 2.5)])
def test_a_shorter_cycle_starts_further_under_the_estimate(attempts, percent):
    # By 1.2 of its 4, 12, 40 or 200 successes, but by no more than 16% and no less than 2.5%.
    assert percent_under(refuse(known(50), attempts, attempts / 50)) == percent


@pytest.mark.parametrize("pause", [0, 1])
def test_the_rate_passes_the_estimate_halfway_through_the_cycle(pause):
    model = known(10)
    search = refuse(model, 100, 10, pause=pause)
    half = round(search.length / 2)
    for _ in range(half - 2):
        succeed(model)
    assert search.value < 10
    for _ in range(6):
        succeed(model)
    assert search.value > 10


@pytest.mark.parametrize(("rate", "length"), [(55, 220), (56, 16)])
def test_an_estimate_that_rose_by_over_a_tenth_is_tested_after_16_successes(rate, length):
    assert refuse(known(50), 10 * rate, 10).length == length


def test_a_first_estimate_is_tested_after_16_successes():
    assert refuse(RateModel(Search(200)), 60, 1).length == 16


@pytest.mark.parametrize(("attempts", "length"), [(98, 32), (97, 12)])
def test_a_slow_client_whose_rate_fell_by_3_percent_tests_after_12_successes(attempts, length):
    assert refuse(known(1, measured=False), attempts, 100).length == length


@pytest.mark.parametrize(
    ("measured", "seconds", "longest"),
    [(True, 0.1, 150), (True, 0.08, 16), (True, 0.14, 150), (True, 0.16, 16), (False, 0.1, 16)],
)
def test_a_short_count_slightly_under_a_measured_rate_keeps_the_cycle_long(
    measured, seconds, longest
):
    # 4 attempts in 0.08 s leave the estimate at 50. In 0.14 s they lower it to 36, in 0.16 s to 33.
    assert refuse(known(50, length=150, measured=measured), 4, seconds).longest == longest


def test_a_refusal_under_the_estimate_means_other_clients_and_3_cycles_of_6_seconds():
    model = known(50)
    searches = [refuse(model, 400, 10, at_rate=40)] + [refuse(model, 400, 10) for _ in range(4)]
    assert [search.length for search in searches] == [240, 240, 240, 160, 160]
    assert model.shared_for == 0


@pytest.mark.parametrize(("measured", "at_rate"), [(True, 50), (False, 40)])
def test_other_clients_are_assumed_only_after_a_refusal_under_a_measured_rate(measured, at_rate):
    model = known(50, measured=measured)
    refuse(model, 500, 10, at_rate)
    assert model.shared_for == 0


@pytest.mark.parametrize(("rate", "length"), [(1, 6), (0.25, 4)])
def test_a_slow_client_that_shares_the_limit_tests_after_6_seconds_or_4_successes(rate, length):
    assert refuse(known(1.01 * rate), 110, 100 / rate, at_rate=rate).length == length


@pytest.mark.parametrize(
    ("rate", "burst", "percent"),
    [
        (10, 10, 15),  # 1% for every 4 of the cycle's 60 successes
        (20, 10, 16),  # but no more than 16%
        (20, 3, 10),  # and no more than 4 bursts, which are 12 of the 120 successes
        (100, 1, 2.5),
        (5, 10, 4),  # a cycle of 30 successes starts the usual 1.2 attempts under
    ],
)
def test_a_fast_client_that_shares_the_limit_stays_further_under_it(rate, burst, percent):
    search = refuse(known(1.01 * rate, burst), 110 * rate, 100, at_rate=rate)
    assert percent_under(search) == percent


def test_each_attempt_that_a_pause_holds_back_adds_32_successes_to_a_confirmed_cycle():
    # The usual cycle is 40 successes, and the pause holds back 20.
    search = refuse(known(10), 100, 10, pause=2)
    assert (search.length, search.longest) == (40 + 32 * 20,) * 2
    assert percent_under(search) == 1.25


def test_an_unconfirmed_limit_with_a_pause_is_tested_sooner_and_from_further_under():
    search = refuse(known(10, measured=False), 100, 10, pause=2)
    assert search.length == 40 + 3.5 * 20
    assert percent_under(search) == 8


def test_each_attempt_that_a_pause_holds_back_adds_10_successes_if_the_rate_was_fitted():
    model = known(10, measured=False)
    model.started(now=20, admitted=0)  # then 110 in 10 s, of which 10 are the burst
    search = refuse(model, 110, 30, pause=2)
    assert search.length == 40 + 10 * 20
    assert percent_under(search) == 1.25

"""Which failures make the estimator cut the rate or the concurrency, and how a cut is tested."""

from math import inf

import pytest

from letup.core.verdict import (
    SUCCESS,
    THROTTLED,
    TRANSIENT,
    LoadSign,
    Throttled,
    at_most,
)
from tests.rig.estimator import Driver, limited, served


def bursting(takes=0.0, **settings):
    """A driver that was refused at 100 s, under its known limit, and tests that with a burst."""
    driver = limited(rate=9, **settings)
    driver.attempt(THROTTLED, takes=takes)
    return driver


@pytest.mark.parametrize("verdict", [SUCCESS, None, at_most(LoadSign.NONE, TRANSIENT)])
def test_other_verdicts_are_not_overload_and_cut_nothing(verdict):
    driver = served()
    assert not driver.attempt(verdict, times=5)
    assert (driver.params.rate, driver.held_until) == (200, None)


@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
def test_the_third_failure_in_a_row_cuts_the_rate_to_what_was_admitted_before_the_first(verdict):
    driver = served()
    driver.attempt(verdict, at=100)
    driver.attempt(verdict, at=100.5)
    assert driver.params.rate == 200
    driver.attempt(verdict, at=101)
    assert driver.estimate == pytest.approx(10)
    assert 9 < driver.params.rate < 10


def test_failed_attempts_do_not_count_towards_the_rate():
    driver = Driver()
    driver.attempt(TRANSIENT)
    driver.succeed(20, rate=10)
    driver.attempt(THROTTLED, times=3)
    assert driver.estimate == pytest.approx(10)


def test_one_429_cuts_a_known_limit_without_blocking():
    driver = limited()
    assert driver.attempt(THROTTLED)
    assert 9 < driver.params.rate < 10
    assert driver.params.last_serial == inf


def test_retry_after_cuts_as_far_in_the_middle_of_a_run_as_at_its_start():
    plain, paused = served(), served()
    plain.attempt(Throttled(2))
    paused.attempt(THROTTLED)
    paused.attempt(Throttled(2))
    assert paused.params.rate == plain.params.rate < 10


def test_attempts_that_were_in_flight_at_a_cut_do_not_cut_again():
    driver = limited()
    first, _, last = driver.start_many(3)
    driver.end(first, THROTTLED)
    rate = driver.params.rate
    driver.end(last, THROTTLED)
    assert (driver.params.rate, driver.held_until) == (rate, None)


def test_a_second_cut_in_one_run_counts_from_the_latest_refusal():
    driver = limited()
    driver.attempt(THROTTLED)
    rate = driver.params.rate
    driver.capacity.throttles.share = 0.1  # so four in a row do not block
    driver.attempt(THROTTLED, at=101, times=3)
    assert driver.params.rate < rate
    assert driver.capacity.rate.since == 101


def test_a_refusal_of_the_sixth_attempt_in_flight_cuts_the_concurrency_to_five():
    driver = served()
    driver.end(driver.start_many(6)[-1], Throttled(1))
    assert driver.params.concurrency == 5


@pytest.mark.parametrize(
    ("rate", "gap", "restarts"), [(1, 4, False), (1, 4.1, True), (4, 2.5, False), (4, 2.6, True)]
)
def test_the_count_restarts_after_two_idle_seconds_and_two_missed_starts(rate, gap, restarts):
    driver = Driver()
    driver.set_rate(rate)
    driver.attempt(SUCCESS, at=100)
    driver.start(at=100 + gap)
    assert driver.capacity.rate.since == (100 + gap if restarts else 100)


def test_idle_time_does_not_lower_the_estimate():
    driver = served()
    driver.attempt(TRANSIENT)
    driver.succeed(20, rate=20, at=200)
    driver.attempt(THROTTLED, times=3)
    assert driver.estimate == pytest.approx(20)


def test_a_service_with_an_attempt_in_flight_is_not_idle():
    driver = served()
    driver.start()
    driver.attempt(THROTTLED, at=110, times=3)
    assert driver.estimate == pytest.approx(1)  # 11 attempts in 11 s


@pytest.mark.parametrize(
    ("usual", "takes", "timeout"),
    [(0.01, 0.19, False), (0.01, 0.21, True), (0.25, 0.75, False), (0.25, 0.76, True)],
)
def test_a_failure_after_200_ms_and_three_usual_latencies_is_a_timeout(usual, takes, timeout):
    driver = Driver()
    driver.attempt(SUCCESS, takes=usual)
    driver.attempt(TRANSIENT, takes=takes, times=3)
    assert (driver.params.concurrency == 1) == timeout
    assert bool(driver.estimate) != timeout


def timed_out(latency):
    """The last 3 of 10 attempts in flight time out after 2 s. The last success took `latency`."""
    driver = Driver()
    driver.attempt(SUCCESS, takes=0.125)
    driver.estimator.latency = latency
    samples = driver.start_many(10)
    for sample in samples[7:]:
        driver.end(sample, TRANSIENT, at=sample.start + 2)
    return driver


def test_timeouts_among_slow_successes_halve_the_concurrency():
    driver = timed_out(latency=1.125)
    assert driver.params.concurrency == 4
    assert driver.estimator.queueing.workers == 2
    driver.attempt(SUCCESS)
    assert driver.params.concurrency == 4


def test_timeouts_among_quick_successes_are_a_connection_limit():
    driver = timed_out(latency=1)
    assert driver.params.concurrency == 7
    assert driver.capacity.concurrency.confirmed


def test_one_timeout_over_a_confirmed_connection_limit_blocks():
    driver = served()
    driver.capacity.concurrency.confirmed = True
    driver.end(driver.start_many(6)[-1], TRANSIENT, at=101)
    assert (driver.params.concurrency, driver.held_until) == (5, 103)


def test_latency_that_rises_with_the_load_halves_the_concurrency():
    driver = Driver()
    driver.attempt(SUCCESS, takes=0.1)
    driver.start_many(7)
    driver.attempt(SUCCESS, takes=2, times=40)
    assert driver.params.concurrency == 4


def test_a_refusal_under_the_known_limit_is_tested_with_8_unpaced_attempts():
    driver = bursting(concurrency=20)
    driver.capacity.concurrency.search.value = 2
    assert (driver.params.rate, driver.params.concurrency) == (inf, 20)
    driver.start_many(7)
    assert driver.held_until is None
    driver.start()
    assert driver.held_until == pytest.approx(100.05)
    assert (driver.params.rate < 9, driver.params.concurrency) == (True, 2)


def test_a_burst_waits_four_round_trips_for_its_refusals():
    driver = bursting(takes=0.1)
    driver.start_many(8)
    assert driver.held_until == pytest.approx(100.5)


@pytest.mark.parametrize(("refused", "estimate"), [(0, 0), (4, 0), (5, 9), (8, 9)])
def test_a_cut_is_taken_back_if_half_of_the_burst_is_admitted(refused, estimate):
    driver = bursting()
    samples = driver.start_many(8)
    for sample in samples[:refused]:
        assert driver.end(sample, THROTTLED)
    driver.start(at=100.1)
    assert (driver.estimate, driver.held_until) == (estimate, None)


def test_a_burst_that_passes_makes_its_kind_of_failure_background():
    driver = bursting()
    driver.start_many(8)
    driver.start(at=100.1)
    assert driver.capacity.throttles.share > 0
    assert driver.capacity.errors.share == 0


def test_an_attempt_from_before_a_burst_does_not_count_in_it():
    driver = limited(rate=9)
    first, second = driver.start_many(2)
    driver.end(first, THROTTLED)
    driver.end(second, THROTTLED)
    assert driver.capacity.burst.failures == 0


def test_the_count_restarts_at_the_first_start_after_a_burst_that_passed():
    driver = bursting()
    driver.start_many(8)
    driver.start(at=101)
    assert (driver.capacity.rate.since, driver.capacity.rate.admitted) == (101, 10 + 8 + 1)


def test_the_count_restarts_at_the_first_response_after_a_burst_that_passed():
    driver = bursting()
    driver.end(driver.start_many(8)[0], SUCCESS, at=101)
    assert (driver.capacity.rate.since, driver.capacity.rate.admitted) == (101, 10 + 8)


def test_retry_after_ends_a_burst_and_blocks():
    driver = bursting()
    driver.attempt(Throttled(5))
    assert driver.held_until == 105
    assert not driver.capacity.burst


def test_refusals_in_a_burst_do_not_begin_a_run():
    driver = bursting()
    driver.attempt(THROTTLED, times=8)
    driver.attempt(THROTTLED)
    assert driver.estimator.run.length == 1

"""When the estimator blocks a service that refuses everything, probes it, and resumes."""

from math import inf

import pytest

from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT, Throttled
from tests.rig.estimator import Driver, blocked, limited, served


@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
def test_three_failures_in_a_row_block_until_the_next_start_is_due(verdict):
    driver = served()
    driver.attempt(verdict, times=2)
    assert driver.held_until is None
    driver.attempt(verdict)
    assert driver.held_until == pytest.approx(100 + 1 / driver.params.rate)


@pytest.mark.parametrize(
    ("verdict", "times", "blocks"),
    [(THROTTLED, 5, False), (THROTTLED, 6, True), (TRANSIENT, 3, True)],
)
def test_it_takes_six_in_a_row_of_a_failure_that_one_attempt_in_eight_has(verdict, times, blocks):
    driver = served()
    driver.capacity.throttles.share = 1 / 8
    driver.attempt(verdict, times=times)
    assert bool(driver.estimator.block) == blocks


def test_a_refusal_straight_after_a_cut_blocks_and_cuts_no_further():
    driver = limited()
    driver.attempt(THROTTLED)
    rate = driver.params.rate
    driver.attempt(THROTTLED, at=100.5)
    assert (driver.params.rate, driver.held_until) == (rate, 101.5)


def test_a_refusal_straight_after_a_cut_may_be_chance_if_some_attempts_always_fail():
    driver = limited()
    driver.attempt(THROTTLED)
    driver.capacity.throttles.share = 0.1
    driver.attempt(THROTTLED, at=100.5)
    assert driver.held_until is None


def test_retry_after_sets_the_time_of_the_probe():
    driver = served()
    driver.attempt(Throttled(30))
    assert driver.held_until == 130


@pytest.mark.parametrize(("measured", "next_probe"), [(False, 101.5), (True, 101)])
def test_the_wait_triples_with_each_probe_or_doubles_if_the_rate_is_measured(measured, next_probe):
    driver = blocked()
    driver.capacity.rate.measured = measured
    driver.attempt(THROTTLED, at=100.5)
    assert driver.held_until == next_probe


@pytest.mark.parametrize(("latency", "next_probe"), [(0.1, 150), (inf, 142)])
def test_probes_stay_2_s_apart_if_the_service_has_never_served(latency, next_probe):
    driver = blocked()
    driver.estimator.latency = latency
    driver.attempt(THROTTLED, at=140)
    assert driver.held_until == next_probe


@pytest.mark.parametrize(("takes", "rate"), [(0, 100), (0.001, 100), (0.1, 5)])
def test_probes_start_at_least_two_round_trips_apart(takes, rate):
    driver = blocked()
    driver.set_rate(100)
    driver.attempt(THROTTLED, at=101, takes=takes)
    assert driver.params.rate == pytest.approx(rate)


@pytest.mark.parametrize(("first", "then"), [(0.1, 0.09), (5, 0.18)])
def test_a_quick_refusal_lowers_the_round_trip_by_a_tenth_from_at_most_200_ms(first, then):
    driver = blocked()
    driver.attempt(THROTTLED, takes=first)
    driver.attempt(THROTTLED)
    assert driver.estimator.round_trip == pytest.approx(then)


@pytest.mark.parametrize("verdict", [SUCCESS, THROTTLED])
def test_an_attempt_from_before_the_block_is_no_probe(verdict):
    driver = served()
    first, last = driver.start_many(2)
    driver.end(first, Throttled(30))
    driver.end(last, verdict, at=100.1)
    assert driver.held_until == 130


def test_a_probe_that_succeeds_ends_the_block():
    driver = blocked()
    probe = driver.start(at=101)
    assert driver.held_until
    driver.end(probe, SUCCESS)
    assert driver.held_until is None


def test_the_fourth_probe_ends_the_block_if_none_has_been_refused():
    driver = blocked()
    driver.start_many(3, at=101)
    assert driver.held_until
    driver.start()
    assert driver.held_until is None


@pytest.mark.parametrize(("share", "cuts"), [(0, True), (0.1, False)])
def test_a_failure_after_an_admitted_probe_cuts_the_rate_unless_it_may_be_chance(share, cuts):
    driver = blocked()
    driver.capacity.errors.share = share
    driver.start(at=101)
    driver.attempt(TRANSIENT, at=102)
    assert not driver.estimator.block
    assert (driver.estimate < 10) == cuts


@pytest.mark.parametrize(("last_refusal", "estimate"), [(100.25, 10), (101, 0)])
def test_a_long_block_takes_back_the_cut_that_began_it(last_refusal, estimate):
    driver = blocked()
    rate = driver.params.rate
    driver.attempt(THROTTLED, at=last_refusal)
    driver.attempt(SUCCESS, at=101.25)
    assert (driver.estimate, driver.params.rate) == (estimate, rate)


@pytest.mark.parametrize(
    ("seconds", "refused_for", "admitted_after", "long"),
    [
        (0.2, 0.15, 0.3, True),  # 20 attempts in 0.5 s, so 6 in 0.15 s
        (2, 1, 8, False),  # 20 attempts in 10 s, so 2 in 1 s
    ],
)
def test_a_block_is_long_if_the_average_rate_would_have_admitted_over_four_attempts(
    seconds, refused_for, admitted_after, long
):
    driver = Driver()
    driver.succeed(20, rate=20 / seconds)
    since = driver.now
    driver.attempt(THROTTLED, times=3)
    driver.attempt(THROTTLED, at=since + refused_for)
    driver.attempt(SUCCESS, at=since + admitted_after)
    assert (driver.estimate == 0) == long


@pytest.mark.parametrize(("last_refusal", "blocked_for"), [(109.75, 9.75), (105, 9.5)])
def test_a_long_block_is_left_out_of_the_count_except_for_its_last_gap_up_to_half_a_second(
    last_refusal, blocked_for
):
    driver = blocked()
    driver.attempt(THROTTLED, at=last_refusal)
    driver.attempt(SUCCESS, at=110)
    assert driver.capacity.rate.blocked == blocked_for


def test_a_cut_for_retry_after_stays_after_the_pause_which_counts_towards_the_rate():
    driver = served()
    driver.attempt(Throttled(5))
    estimate = driver.estimate
    driver.attempt(SUCCESS, at=105)
    assert driver.estimate == estimate > 0
    assert driver.capacity.rate.since == 100


def test_a_connection_limit_found_from_timeouts_stays_after_a_long_block():
    driver = served()
    driver.capacity.concurrency.confirmed = True
    driver.end(driver.start_many(6)[-1], TRANSIENT, at=101)
    driver.attempt(TRANSIENT, at=110)
    driver.attempt(SUCCESS, at=111)
    assert driver.params.concurrency == 5


@pytest.mark.parametrize(("waited", "rate"), [(120, 10), (121, 200)])
def test_two_minutes_of_errors_are_an_outage_which_lifts_the_limit(waited, rate):
    driver = blocked(TRANSIENT)
    driver.set_rate(10)
    driver.attempt(TRANSIENT, at=100 + waited)
    assert driver.params.rate == rate
    assert bool(driver.held_until) == (rate == 10)


def test_an_outage_does_not_lower_a_rate_above_200():
    driver = blocked(TRANSIENT)
    driver.set_rate(400)
    driver.attempt(TRANSIENT, at=300)
    assert driver.params.rate == 400


def outage():
    """A service that has failed three attempts, and has never served one."""
    driver = Driver()
    driver.attempt(TRANSIENT, times=3)
    return driver


def test_errors_hold_nothing_back_in_an_outage():
    driver = outage()
    driver.start()
    assert not driver.attempt(TRANSIENT, times=5)
    assert (driver.params.rate, driver.held_until) == (200, None)


def test_429s_block_even_in_an_outage():
    driver = outage()
    driver.attempt(THROTTLED, times=3)
    assert driver.held_until


def test_a_success_ends_an_outage():
    driver = outage()
    driver.attempt(SUCCESS)
    assert driver.attempt(TRANSIENT, times=3)
    assert driver.held_until

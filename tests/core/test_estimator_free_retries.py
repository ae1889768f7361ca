"""Which failures the estimator puts down to our own load, so that their retries are free."""

import pytest

from letup.core.adaptive.window import WindowModel
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT, Throttled
from tests.rig.estimator import Driver, blocked, limited, served


def with_a_bad_call():
    """A service with a known limit, at which a retry has failed and a new call has succeeded."""
    driver = limited()
    driver.attempt(TRANSIENT, retry=True)
    driver.attempt(SUCCESS)
    return driver


@pytest.mark.parametrize(
    ("verdict", "times", "free"),
    [(THROTTLED, 1, True), (TRANSIENT, 1, False), (TRANSIENT, 2, True), (TRANSIENT, 3, True)],
)
def test_a_429_is_free_and_an_error_only_straight_after_another(verdict, times, free):
    assert served().attempt(verdict, times=times) == free


def test_two_errors_in_a_row_are_free_under_a_known_limit_even_if_some_attempts_always_fail():
    driver = limited()
    driver.capacity.errors.share = 0.1
    assert not driver.attempt(TRANSIENT)
    assert driver.attempt(TRANSIENT)


def test_two_errors_in_a_row_are_not_free_if_some_attempts_always_fail():
    driver = served()
    driver.capacity.errors.share = 0.1
    assert not driver.attempt(TRANSIENT, times=2)


@pytest.mark.parametrize("verdict", [THROTTLED, TRANSIENT])
@pytest.mark.parametrize("times", [2, 3])
@pytest.mark.parametrize("others", [0, 1])
def test_before_any_success_a_failure_is_free_only_with_others_in_flight(verdict, times, others):
    driver = Driver()
    driver.start_many(others)
    assert driver.attempt(verdict, times=times) == bool(others)


@pytest.mark.parametrize(
    ("verdict", "waited", "free"),
    [
        (THROTTLED, 299, True),
        (THROTTLED, 300, False),
        (TRANSIENT, 4.9, True),
        (TRANSIENT, 5, False),
    ],
)
def test_429s_are_free_for_5_minutes_and_errors_for_5_seconds(verdict, waited, free):
    assert blocked(verdict).attempt(verdict, at=100 + waited) == free


@pytest.mark.parametrize(
    ("confirmed", "waited", "free"), [(True, 199, True), (True, 200, False), (False, 5, False)]
)
def test_errors_are_free_for_two_periods_of_a_confirmed_window(confirmed, waited, free):
    driver = blocked(TRANSIENT)
    driver.estimator.window = WindowModel(10, period=100, confirmed=confirmed, opened=99)
    assert driver.attempt(TRANSIENT, at=100 + waited) == free
    assert driver.estimator.block


@pytest.mark.parametrize(("waited", "free"), [(39, True), (40, False)])
def test_errors_are_free_for_as_long_as_four_starts_take(waited, free):
    driver = blocked(TRANSIENT)
    driver.set_rate(0.1)
    assert driver.attempt(TRANSIENT, at=100 + waited) == free


@pytest.mark.parametrize(
    ("workers", "waited", "free"), [(4, 15, True), (4, 16, False), (0, 5, False)]
)
def test_timeouts_of_a_server_that_queues_are_free_for_eight_timeouts(workers, waited, free):
    driver = blocked(TRANSIENT)
    driver.estimator.queueing.workers = workers
    assert driver.attempt(TRANSIENT, at=100 + waited, takes=2) == free


@pytest.mark.parametrize(
    ("verdict", "others", "free"),
    [(THROTTLED, 1, True), (THROTTLED, 0, False), (TRANSIENT, 1, False)],
)
def test_a_call_that_always_fails_cuts_nothing_and_is_free_only_for_a_429_under_load(
    verdict, others, free
):
    driver = with_a_bad_call()
    driver.start_many(others)
    assert driver.attempt(verdict, retry=True) == free
    assert (driver.params.rate, driver.estimate) == (12, 10)


def test_retry_after_for_a_call_that_always_fails_pauses_nothing_and_drops_the_estimate():
    driver = with_a_bad_call()
    driver.attempt(Throttled(30), retry=True)
    assert driver.params == limited().params
    assert not driver.estimate


def test_a_service_that_refuses_only_each_first_attempt_has_no_limit():
    driver = Driver()
    driver.set_rate(12, estimate=10)
    driver.attempt(SUCCESS, retry=True, times=2)
    driver.attempt(THROTTLED, times=5)
    assert (driver.params.rate, driver.estimate, driver.held_until) == (12, 0, None)


def test_a_retry_that_was_in_flight_at_a_cut_is_not_taken_for_a_bad_call():
    driver = with_a_bad_call()
    first = driver.start()
    driver.attempt(SUCCESS)
    retry = driver.start(retry=True)
    driver.end(first, THROTTLED)
    assert driver.end(retry, THROTTLED)


def test_a_retry_that_is_a_probe_is_not_taken_for_a_bad_call():
    driver = with_a_bad_call()
    first = driver.start()
    driver.attempt(SUCCESS)
    driver.end(first, Throttled(1))
    assert driver.attempt(Throttled(30), at=101, retry=True)
    assert driver.held_until == 131

"""The limits that the estimator outputs, from the policy's ceilings and the response headers."""

from math import inf

import pytest

from letup.core.adaptive.sample import LimitParams
from letup.core.verdict import SUCCESS, THROTTLED, TRANSIENT, Bucket, Success, Throttled, Transient
from tests.rig.estimator import Driver, limited, served


def tokens(remaining):
    """A response that advertises a bucket of 100, which refills at 10 a second."""
    return Success(buckets=(Bucket("requests", 100, remaining, (100 - remaining) / 10),))


def test_with_no_settings_it_starts_at_200_a_second_and_limits_nothing_else():
    assert Driver().params == LimitParams(rate=200)


def test_it_starts_at_the_policys_ceilings_and_leaves_that_rate_to_the_policy():
    driver = Driver(rate=500, concurrency=8)
    assert driver.params == LimitParams(rate=inf, concurrency=8)


@pytest.mark.parametrize(("rate", "paced_at"), [(4999, 4999), (5000, inf)])
def test_pacing_ends_at_5000_a_second(rate, paced_at):
    driver = Driver()
    driver.set_rate(rate)
    assert driver.params.rate == paced_at


@pytest.mark.parametrize(("paced", "rises"), [(True, True), (False, False)])
def test_the_rate_rises_only_after_a_success_that_had_to_wait_for_it(paced, rises):
    driver = Driver()
    driver.attempt(SUCCESS, paced=paced)
    assert (driver.params.rate > 200) == rises


@pytest.mark.parametrize(
    ("connections", "queueing", "slots"), [(5.9, inf, 5), (7, 3.5, 3), (9.5, 12, 8)]
)
def test_the_concurrency_is_the_lowest_limit_rounded_down(connections, queueing, slots):
    driver = Driver(concurrency=8)
    driver.capacity.concurrency.search.value = connections
    driver.estimator.queueing.limit = queueing
    assert driver.params.concurrency == slots


def test_starts_may_not_come_early_once_the_bucket_proves_to_have_no_burst():
    driver = limited()
    assert not driver.params.no_burst
    driver.attempt(THROTTLED)  # after evenly spaced attempts, with no burst at the start
    assert driver.params.no_burst


def test_retry_after_pauses_every_call_and_a_shorter_one_does_not_end_the_pause():
    driver = served()
    first, second = driver.start_many(2)
    driver.end(first, Throttled(30), at=100.1)
    driver.end(second, Throttled(5))
    assert driver.params.paused_until == pytest.approx(130.1)


@pytest.mark.parametrize(("after", "paused_until"), [(60, 160), (61, -inf), (None, -inf)])
def test_only_a_retry_after_within_max_retry_after_pauses(after, paused_until):
    driver = served(max_retry_after=60)
    driver.attempt(Throttled(after))
    assert driver.params.paused_until == paused_until


def test_an_advertised_quota_is_spent_freely_and_then_awaited():
    driver = Driver()
    driver.attempt(Success(remaining=2, reset=30))
    driver.start()
    assert driver.params == LimitParams(rate=200, last_serial=3, resets_at=130)
    driver.start()
    assert driver.params.paused_until == 130


@pytest.mark.parametrize(("reset", "held_until"), [(60, 160), (61, None)])
def test_a_spent_quota_is_awaited_only_within_max_retry_after(reset, held_until):
    driver = Driver(max_retry_after=60)
    driver.attempt(Success(remaining=0, reset=reset))
    assert driver.held_until == held_until


def test_an_empty_advertised_bucket_sets_the_rate_to_its_refill_rate():
    driver = Driver()
    driver.attempt(tokens(0))
    assert driver.params.rate == pytest.approx(10)


def test_a_nearly_full_advertised_bucket_does_not_raise_the_rate():
    driver = Driver()
    driver.attempt(tokens(99))
    assert driver.params.rate == 200


def test_an_attempt_uses_a_token_of_an_advertised_bucket_unless_it_fails():
    driver = Driver()
    driver.attempt(TRANSIENT)
    driver.attempt(tokens(0))
    sample = driver.start()
    assert driver.params.rate == pytest.approx(5)  # the next start waits for two tokens
    driver.end(sample, TRANSIENT)
    assert driver.params.rate == pytest.approx(10)


def test_an_advertised_bucket_is_dropped_when_responses_no_longer_state_it():
    driver = Driver()
    driver.attempt(tokens(0))
    driver.attempt(SUCCESS, at=111)  # it was full again at 110
    assert not driver.estimator.buckets.models


@pytest.mark.parametrize(
    ("remaining", "verdict", "times", "slows_down"),
    [
        (10, Throttled(1), 5, False),
        (10, Transient(1), 5, False),
        (10, TRANSIENT, 4, False),
        (10, TRANSIENT, 5, True),
        (10, THROTTLED, 3, True),
        (90, Throttled(1), 1, True),
        (90, TRANSIENT, 3, True),
    ],
)
def test_a_low_advertised_bucket_explains_pauses_and_a_few_errors(
    remaining, verdict, times, slows_down
):
    driver = served()
    driver.attempt(tokens(remaining))
    driver.attempt(verdict, times=times)
    assert bool(driver.estimate) == slows_down


def test_a_low_advertised_bucket_does_not_explain_timeouts():
    driver = served()
    driver.attempt(tokens(10))
    driver.attempt(TRANSIENT, takes=1, times=3)
    assert driver.params.concurrency == 1

"""How the adaptive limit enforces the estimator's numbers, and which samples it records."""

from math import inf

import pytest

from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.sample import Sample
from letup.core.limits.limit import RETRY, Demand, Permit
from letup.core.verdict import THROTTLED, TRANSIENT, Bucket, Success, Throttled
from letup.simulation.servers.limiters import ServerBucket
from tests.core.test_adaptive_calls import Driver


def test_limits_are_kept_until_an_advertised_bucket_is_full():
    driver = Driver()
    driver.attempt(Success(buckets=(Bucket("tokens", 1000, 900, 10),)))
    assert not driver.limits.idle(9.9)
    assert driver.limits.idle(10)


@pytest.mark.parametrize("verdict", [Success(0, 200), Throttled(200)])
def test_limits_are_kept_until_a_pause_ends(verdict):
    driver = Driver()
    driver.attempt(verdict)
    assert not driver.limits.idle(199)
    assert driver.limits.idle(200)


def test_a_nested_attempt_does_not_wait_for_the_adaptive_concurrency():
    driver = Driver()
    driver.attempt(Success(0, 1))  # so one at a time, until the next period's figures come
    driver.start()
    assert driver.limits.ready_at(2) == inf
    assert driver.limits.ready_at(2, Demand(needs_slot=False)) == 2


def test_the_probes_of_a_service_that_refuses_everything_get_further_apart():
    driver = Driver()
    driver.attempt(THROTTLED, times=8)
    assert driver.now < 2  # a bucket's next token may be near
    driver.attempt(THROTTLED, times=4)
    assert driver.now > 60


def test_a_sample_records_the_conditions_in_which_an_attempt_started():
    driver = Driver()
    permits = [driver.start(Demand(needs_slot=False)), driver.start(), driver.start(RETRY)]
    assert [permit.records[driver.limits.adaptive] for permit in permits] == [
        Sample(1, 0, in_flight=1, first=True, paced=False),
        Sample(2, pytest.approx(0.06, abs=0.01), in_flight=1, first=True, paced=True),
        Sample(3, pytest.approx(0.12, abs=0.01), in_flight=2, first=False, paced=True),
    ]


def starts_in_ten_seconds(limit, lateness):
    """How many attempts start under a recalled limit, if every timer fires late."""
    driver, count = Driver(), 0
    driver.limits.adaptive.recall(limit)
    while driver.now < 10:
        answer = driver.limits.try_acquire(driver.now)
        if isinstance(answer, Permit):
            count += 1
        else:
            driver.now = answer + lateness
    return count


@pytest.mark.parametrize(("burst", "least", "most"), [(5, 0.99, 1.01), (1, 0.8, 0.95)])
def test_late_timers_cost_no_speed_unless_the_service_allows_no_burst(burst, least, most):
    limit = LearnedLimit("bucket", burst, burst / 20, None, burst, 0)
    assert least < starts_in_ten_seconds(limit, 0.004) / starts_in_ten_seconds(limit, 0) < most


def test_a_cut_of_the_rate_is_announced():
    driver = Driver()
    driver.against(ServerBucket(20, 5), 100)
    assert driver.changes[-1].rate == pytest.approx(20, rel=0.5)


@pytest.mark.parametrize(("others", "free"), [(0, False), (1, True)])
def test_a_503_before_any_success_has_a_free_retry_only_if_others_are_in_flight(others, free):
    driver = Driver()
    permits = [driver.start() for _ in range(1 + others)]
    driver.end(permits[-1], TRANSIENT)
    assert driver.end(driver.start(), TRANSIENT) == free

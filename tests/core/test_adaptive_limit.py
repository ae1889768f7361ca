"""How the adaptive limit enforces the estimator's numbers, and which samples it records."""

from math import inf

import pytest

from letup.core.adaptive.sample import Sample
from letup.core.limits.limit import RETRY, Demand
from letup.core.verdict import THROTTLED, Bucket, Success, Throttled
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


def test_nothing_starts_between_the_probes_of_a_service_that_refuses_everything():
    driver = Driver()
    driver.attempt(THROTTLED, times=8)
    assert driver.limits.ready_at(driver.now) == driver.limits.adaptive.estimator.block.next_probe


def test_a_sample_records_the_conditions_in_which_an_attempt_started():
    driver = Driver()
    permits = [driver.start(Demand(needs_slot=False)), driver.start(), driver.start(RETRY)]
    assert [permit.records[driver.limits.adaptive] for permit in permits] == [
        Sample(1, 0, in_flight=1, first=True, paced=False),
        Sample(2, 0.005, in_flight=1, first=True, paced=True),
        Sample(3, 0.01, in_flight=2, first=False, paced=True),
    ]


@pytest.mark.parametrize(
    ("waited", "no_burst", "now", "next_start"),
    [
        (True, False, 0.008, 0.010),
        (True, False, 1, 1),  # at most 5 ms is made up for
        (False, False, 0.008, 0.013),
        (True, True, 0.008, 0.013),
    ],
)
def test_a_waiter_that_wakes_late_does_not_delay_the_next_unless_the_service_allows_no_burst(
    waited, no_burst, now, next_start
):
    driver = Driver()  # it opens with one start every 5 ms
    driver.limits.adaptive.estimator.capacity.rate.no_burst = no_burst
    driver.start()
    if waited:
        assert driver.limits.try_acquire(0) == 0.005
    driver.limits.try_acquire(now)
    assert driver.limits.adaptive.next_start == pytest.approx(next_start)


@pytest.mark.parametrize(("now", "paced"), [(0.008, False), (0.010, True)])
def test_an_attempt_that_makes_up_for_a_late_one_counts_as_paced(now, paced):
    driver = Driver()
    driver.start()
    driver.limits.try_acquire(0)
    driver.limits.try_acquire(now)
    permit = driver.limits.try_acquire(0.010)
    assert permit.records[driver.limits.adaptive].paced == paced


def test_a_cut_of_the_rate_is_announced():
    driver = Driver()
    driver.against(ServerBucket(20, 5), 100)
    assert driver.changes[-1].rate == pytest.approx(20, rel=0.5)


@pytest.mark.parametrize(("others", "free"), [(0, False), (1, True)])
def test_a_429_before_any_success_has_a_free_retry_only_if_others_are_in_flight(others, free):
    driver = Driver()
    permits = [driver.start() for _ in range(1 + others)]
    assert driver.end(permits[-1], THROTTLED) == free

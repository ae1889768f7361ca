from itertools import pairwise
from math import inf

import pytest

from letup.batch.scheduling.health import GIVEN_UP_FOR, MAX_BEFORE_RESPONSE, STREAK, OriginHealth
from letup.core.limits.limit import FIRST, Permit


def start(health, now):
    permit = Permit(FIRST, now, 1)
    health.commit(permit)
    return permit


def fail(health, now, started=None, **how):
    return health.record_failure(start(health, now if started is None else started), now, **how)


def ready_at(health, in_flight=0):
    return health.check(FIRST, 0, in_flight)


def gone_down():
    health = OriginHealth(60)
    assert [fail(health, 0) for _ in range(STREAK)] == [False] * (STREAK - 1) + [True]
    return health


def probes(health):
    """The times of the probes, each of which fails at once, until the origin is given up."""
    times = []
    while health.given_up_until == -inf:
        times.append(ready_at(health))
        assert fail(health, times[-1])
    return times


def test_a_host_that_has_never_responded_gets_few_connections():
    health = OriginHealth(60)
    assert ready_at(health, MAX_BEFORE_RESPONSE - 1) == -inf
    assert ready_at(health, MAX_BEFORE_RESPONSE) == inf
    health.record_response(1)
    assert ready_at(health, 1000) == -inf


def test_failures_between_responses_are_no_outage():
    health = OriginHealth(1)
    for now in range(100):
        assert not any(fail(health, now) for _ in range(STREAK - 1))
        health.record_response(now)


def test_one_probe_goes_at_a_time_and_a_response_ends_the_outage():
    health = gone_down()
    assert ready_at(health) == 0.1
    start(health, 0.1)
    assert ready_at(health) > 3600
    health.record_response(1)
    assert ready_at(health) == -inf
    assert not fail(health, 1)


def test_probes_thin_out_and_the_last_is_at_the_end_of_the_patience():
    health = gone_down()
    times = probes(health)
    assert sum(time <= 5 for time in times) < 20
    assert all(b - a <= min(max(a / 5, 0.1), 5) + 1e-9 for a, b in pairwise(times))
    assert times[-1] == pytest.approx(60)
    assert health.given_up_until == pytest.approx(60 + GIVEN_UP_FOR)


def test_an_origin_that_was_given_up_costs_one_probe_later_and_may_come_back():
    health = gone_down()
    probes(health)
    fail(health, 500)
    assert health.given_up_until == 500 + GIVEN_UP_FOR
    health.record_response(600)
    assert health.given_up_until == -inf


def test_patience_runs_from_when_the_requests_began_but_not_from_before_a_response():
    hanging, responding = OriginHealth(60), OriginHealth(60)
    responding.record_response(50)
    for _ in range(STREAK):
        fail(hanging, 60, started=0)
        fail(responding, 60, started=0)
    assert (hanging.given_up_until > 60, responding.given_up_until > 60) == (True, False)


def test_a_broken_url_starts_no_outage_but_shares_in_one():
    health = OriginHealth(60)
    assert not any(fail(health, 0, own_fault=True) for _ in range(50))
    assert fail(gone_down(), 1, own_fault=True)


def test_requests_from_before_an_outage_do_not_start_another_after_it():
    health = OriginHealth(60)
    permits = [start(health, 0) for _ in range(3 * STREAK)]
    assert [health.record_failure(permit, 1) for permit in permits[:STREAK]][-1]
    health.record_response(2)
    assert not any(health.record_failure(permit, 3) for permit in permits[STREAK:])


def test_a_full_server_that_is_still_sending_is_waited_for():
    health = OriginHealth(60)
    for now in range(1000):
        health.record_sending(now)
        outage = fail(health, now, own_fault=True)
    assert outage
    assert health.given_up_until == -inf


def test_an_origin_that_only_throttles_gets_twice_the_patience_after_its_first_pause():
    health = gone_down()
    free = [health.record_throttled(now, pause=100) for now in range(220)]
    assert free == [False] * (STREAK - 1) + [True] * (221 - STREAK)
    assert (health.down, health.given_up_until) == (False, -inf)
    health.record_throttled(220)
    assert health.given_up_until == 220 + GIVEN_UP_FOR


def test_the_gap_between_probes_grows_with_the_length_of_the_outage():
    health = OriginHealth(60)
    for _ in range(STREAK):
        fail(health, 1010, started=1000)
    assert ready_at(health) == 1012


def test_a_429_starts_the_streak_of_failures_again():
    health = gone_down()
    health.record_throttled(1)
    assert [fail(health, 2) for _ in range(STREAK)] == [False] * (STREAK - 1) + [True]

from itertools import pairwise
from math import inf

import pytest

from letup import Policy, Transient
from letup.core.call import Call, Step
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import FIRST, Demand, Permit, Rejected
from letup.core.limits.network import Network
from letup.core.limits.patience import (
    GIVEN_UP_FOR,
    MAX_BEFORE_RESPONSE,
    STREAK,
    NotSent,
    Patience,
    ProxyFailed,
)
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, TRANSIENT, LoadSign, at_most

AN_OUTAGE = [False] * (STREAK - 1) + [True]


class Service:
    def __init__(self, seconds=60, *, among_others=False):
        self.network = Network()
        self.network.several_origins = among_others
        self.patience = Patience(Policy(), seconds, self.network)
        self.limits = AdmissionController(Policy(), patience=self.patience)

    def start(self, now, demand=FIRST):
        permit = self.limits.try_acquire(now, demand)
        assert isinstance(permit, Permit)
        return permit

    def end(self, permit, now, verdict=TRANSIENT):
        """Returns whether the failure is part of an outage."""
        self.limits.release(permit, verdict, now)
        return permit.outage

    def attempt(self, now, verdict=TRANSIENT, demand=FIRST):
        return self.end(self.start(now, demand), now, verdict)

    def probe_until_given_up(self, now=0, verdict=TRANSIENT, most=1000):
        times = []
        while len(times) < most:
            answer = self.limits.try_acquire(now)
            if isinstance(answer, Rejected):
                break
            if isinstance(answer, float):
                now = answer
            else:
                times.append(now)
                self.end(answer, now, verdict)
        return times


def gone_down():
    service = Service()
    assert [service.attempt(0) for _ in range(STREAK)] == AN_OUTAGE
    return service


def test_a_host_that_has_never_responded_gets_few_connections():
    service = Service()
    permits = [service.start(0) for _ in range(MAX_BEFORE_RESPONSE)]
    assert service.limits.try_acquire(0) == inf
    service.end(permits[0], 1, SUCCESS)
    assert all(service.start(1) for _ in range(100))


def test_failures_between_responses_are_no_outage():
    service = Service(1)
    for now in range(100):
        assert not any(service.attempt(now) for _ in range(STREAK - 1))
        service.attempt(now, SUCCESS)


def test_one_probe_goes_at_a_time_and_a_response_ends_the_outage():
    service = gone_down()
    assert service.limits.try_acquire(0) == 0.1
    probe = service.start(0.1)
    assert service.limits.try_acquire(1) == inf
    service.end(probe, 1, SUCCESS)
    assert not service.attempt(1)


def test_a_probe_that_is_cancelled_makes_way_for_another():
    service = gone_down()
    service.attempt(1, None)
    assert service.attempt(1)


def test_probes_thin_out_and_the_last_is_at_the_end_of_the_patience():
    service = gone_down()
    times = service.probe_until_given_up()
    assert sum(time <= 5 for time in times) < 20
    assert all(b - a <= min(max(a / 5, 0.1), 5) + 1e-9 for a, b in pairwise(times))
    assert times[-1] == pytest.approx(60)


def test_a_service_that_was_given_up_costs_one_probe_later_and_may_come_back():
    service = gone_down()
    service.probe_until_given_up()
    assert service.limits.try_acquire(61) == Rejected(GIVEN_UP_FOR - 1, outage=True)
    assert service.probe_until_given_up(500) == [500]
    service.attempt(600, SUCCESS)
    assert not service.attempt(600)


def test_a_service_that_is_abandoned_stays_so():
    service = Service()
    running = service.start(0)
    service.patience.abandon()
    service.end(running, 1, SUCCESS)
    assert isinstance(service.limits.try_acquire(1e6), Rejected)


@pytest.mark.parametrize("responds", [False, True])
def test_patience_runs_from_when_the_attempts_began_but_not_from_before_a_response(responds):
    service = Service()
    permits = [service.start(0) for _ in range(STREAK)]
    if responds:
        service.attempt(50, SUCCESS)
    for permit in permits:
        service.end(permit, 60)
    assert bool(service.limits.rejection(60)) is not responds


@pytest.mark.parametrize(
    ("served_since", "verdict", "outage"),
    [
        (False, TRANSIENT, True),
        (True, TRANSIENT, False),
        (False, at_most(LoadSign.NONE, TRANSIENT), False),
        (True, NotSent(), True),
    ],
)
def test_a_broken_url_starts_no_outage_but_shares_in_one(served_since, verdict, outage):
    service, retry = Service(), Demand(first=False, failing_since=1)
    service.attempt(2 if served_since else 0, SUCCESS)
    assert [service.attempt(3, verdict, retry) for _ in range(STREAK)][-1] is outage
    assert gone_down().attempt(1, verdict, retry)


def test_attempts_from_before_an_outage_do_not_start_another_after_it():
    service = Service()
    service.attempt(0, SUCCESS)
    permits = [service.start(0) for _ in range(3 * STREAK)]
    assert [service.end(permit, 1) for permit in permits[:STREAK]] == AN_OUTAGE
    service.attempt(2, SUCCESS)
    assert not any(service.end(permit, 3) for permit in permits[STREAK:])


def test_a_full_server_that_is_still_sending_is_waited_for():
    service = Service()
    service.patience.record_response(0)
    for now in range(1000):
        service.patience.record_sending(now)
        outage = service.attempt(now, demand=Demand(first=False, failing_since=-1))
    assert outage


def test_a_silent_host_gets_three_attempts_while_the_network_works():
    service = Service(None, among_others=True)
    service.network.record_up(0)
    assert len(service.probe_until_given_up(most=3)) == 3
    assert not service.limits.rejection(1.1)
    service.network.record_up(1.1)
    assert service.limits.rejection(1.1)


@pytest.mark.parametrize(
    ("seconds", "network_up", "verdict"),
    [(60, True, TRANSIENT), (None, False, TRANSIENT), (None, True, ProxyFailed())],
)
def test_a_silent_host_that_is_not_proved_dead_gets_all_the_patience(seconds, network_up, verdict):
    service = Service(seconds, among_others=True)
    if network_up:
        service.network.record_up(0)
        service.network.record_up(1000)
    assert service.probe_until_given_up(verdict=verdict)[-1] == pytest.approx(60)


def one_call(verdict, **settings):
    """Makes a call whose every attempt fails at once. Returns it, and when it gave up."""
    limits, call, now = Service(3600).limits, Call(Policy(**settings), 0), 0
    while not isinstance(answer := limits.try_acquire(now, call.demand), Rejected):
        if isinstance(answer, float):
            now = answer
            continue
        call.admitted(now)
        if call.end_attempt(limits, answer, verdict, now, lambda: 0.5) is Step.GIVE_UP:
            return call, now
        now += call.wait
    call.denied(answer)
    return call, now


def test_an_outage_uses_no_retries_so_a_call_lasts_as_long_as_the_patience():
    call, ended = one_call(TRANSIENT, retries=STREAK)
    assert (call.stop, ended) == (StopReason.OUTAGE, pytest.approx(3600))


@pytest.mark.parametrize(
    ("verdict", "settings", "stop"),
    [
        (TRANSIENT, {"retries": 0}, StopReason.RETRIES),
        (Transient(repeat=False), {}, StopReason.UNSAFE),
        (Transient(after=100), {"max_retry_after": 99}, StopReason.RETRY_AFTER),
        (Transient(after=10), {"deadline": 9}, StopReason.DEADLINE),
    ],
)
def test_an_outage_lifts_no_other_limit_of_the_policy(verdict, settings, stop):
    limits, call = gone_down().limits, Call(Policy(**settings), 1)
    call.end_attempt(limits, limits.try_acquire(1), verdict, 1, lambda: 0.5)
    assert call.stop is stop


def test_an_isolated_failure_is_no_outage():
    call, _ = one_call(Transient(isolated=True), retries=20)
    assert (call.stop, call.attempts) == (StopReason.RETRIES, 21)

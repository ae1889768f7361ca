from math import inf

import pytest

from letup import Policy, Throttled
from letup.core.limits.admission import AdmissionController
from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Limit, Permit, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, TRANSIENT, Bucket, Success
from tests.rig.periods import ONE_A_SECOND, SECOND


class Recorder(Limit):
    """A limit that allows everything, and records how each attempt ended."""

    def __init__(self):
        self.ended = []

    def release(self, permit, verdict, now, in_flight):
        self.ended.append((verdict, now, in_flight))


def test_without_limits_everyone_is_admitted_at_once():
    admission = AdmissionController(Policy())
    assert [admission.try_acquire(5).started for _ in range(100)] == [5] * 100
    assert (admission.in_flight, admission.rate, admission.ready_at(5)) == (100, None, 5)


def test_with_every_slot_taken_only_a_release_helps():
    admission = AdmissionController(Policy(concurrency=2))
    first, _, third = (admission.try_acquire(0) for _ in range(3))
    assert third == inf
    assert admission.release(first, TRANSIENT, 1) is False
    assert isinstance(admission.try_acquire(1), Permit)


def test_a_caller_that_finds_no_slot_is_not_charged_to_the_rate():
    admission = AdmissionController(Policy(concurrency=1, rate=2))
    first = admission.try_acquire(0)
    assert admission.try_acquire(9) == inf
    admission.release(first, SUCCESS, 9)
    admission.release(admission.try_acquire(9), SUCCESS, 9)
    assert (admission.try_acquire(9), admission.ready_at(9), admission.rate) == (9.53, 9.53, 2)


def test_time_spent_waiting_for_a_slot_is_not_made_up_as_lateness():
    admission = AdmissionController(Policy(concurrency=2, rate=ONE_A_SECOND), in_store=True)
    first = admission.try_acquire(0)
    assert admission.try_acquire(0) == 1
    admission.concurrency.slots = 1
    assert admission.try_acquire(1) == inf
    admission.release(first, SUCCESS, 5)
    admission.release(admission.try_acquire(5), SUCCESS, 5)
    assert admission.try_acquire(5) == 6


def test_a_cost_reaches_the_rate():
    admission = AdmissionController(Policy(rate=1, burst=5))
    admission.try_acquire(0, Demand(cost=5))
    assert admission.try_acquire(0, Demand(cost=3)) == pytest.approx(3 * SECOND, abs=0.06)


def test_a_shorter_pause_does_not_cut_a_longer_and_one_that_is_too_long_is_none():
    def pause(adaptive, *afters):
        admission = AdmissionController(Policy(adaptive=adaptive))
        for permit, after in [
            (admission.try_acquire(1000 * n), after) for n, after in enumerate(afters)
        ]:
            admission.release(permit, Throttled(after), 5000)
        return admission.paused_until - 5000

    assert [(pause(it, 7, 2), pause(it, 301)) for it in (True, False)] == [(7, -inf)] * 2


def test_first_attempts_earn_retries_and_free_ones_cost_nothing():
    admission = AdmissionController(Policy(budget={"reserve": 0, "ratio": 1}))
    admission.try_acquire(0)
    admission.try_acquire(0, Demand(first=False))
    assert admission.allow_retry(0, 1, free_retry=True) is None
    assert [admission.allow_retry(0, 1), admission.allow_retry(0, 1)] == [None, StopReason.BUDGET]


def test_admission_is_idle_only_when_forgetting_it_breaks_no_limit():
    admission = AdmissionController(Policy(rate=0.5))
    permit = admission.try_acquire(0)
    assert not admission.idle(99)
    admission.release(permit, SUCCESS, 1)
    assert [admission.idle(now) for now in (2.9, 3.1)] == [False, True]
    admission = AdmissionController(Policy(budget=True))
    admission.allow_retry(0, 1)
    assert [admission.idle(now) for now in (9, 10)] == [False, True]


def test_a_demand_that_needs_no_slot_takes_none_and_still_pays_the_rate():
    admission = AdmissionController(Policy(concurrency=1, rate=ONE_A_SECOND), in_store=True)
    admission.try_acquire(0)
    assert admission.try_acquire(0, Demand(needs_slot=False)) == 1
    admission.release(admission.try_acquire(1, Demand(needs_slot=False)), SUCCESS, 1)
    assert (admission.in_flight, admission.try_acquire(9)) == (1, inf)


def test_of_several_releases_the_first_verdict_counts_and_the_slot_is_freed_once():
    admission = AdmissionController(Policy(breaker={"failures": 2}))
    permit, other = admission.try_acquire(0), admission.try_acquire(0)
    admission.release(permit, TRANSIENT, 0, keep_slot=True)
    assert admission.in_flight == 2
    for _ in range(2):
        admission.release(permit, TRANSIENT, 0)
    assert (admission.in_flight, admission.rejection(0)) == (1, None)
    admission.release(other, TRANSIENT, 0)
    assert admission.rejection(0) is not None


def test_a_permit_counts_the_slots_in_use_with_its_own():
    admission = AdmissionController(Policy())
    demands = (Demand(), Demand(), Demand(needs_slot=False))
    assert [admission.try_acquire(0, demand).in_flight for demand in demands] == [1, 2, 2]


@pytest.mark.parametrize("keep_slot", [False, True])
def test_a_limit_is_given_the_verdict_the_time_and_the_count_of_other_attempts(keep_slot):
    recorder = Recorder()
    admission = AdmissionController(Policy(), extra=recorder)
    permits = [admission.try_acquire(0) for _ in range(3)]
    admission.release(permits[0], SUCCESS, 7, keep_slot)
    assert recorder.ended == [(SUCCESS, 7, 2)]


def test_a_peek_waits_as_any_demand_does_but_holds_and_costs_nothing():
    recorder = Recorder()
    admission = AdmissionController(Policy(concurrency=1, rate=1), extra=recorder)
    admission.release(admission.try_acquire(0, Demand(peek=True)), SUCCESS, 0)
    assert (admission.in_flight, recorder.ended) == (0, [])
    assert isinstance(admission.try_acquire(0), Permit)
    assert admission.try_acquire(0, Demand(peek=True)) == inf


@pytest.mark.parametrize(("concurrency", "limit"), [(3, 3), (None, inf)])
def test_the_limit_in_force_is_the_policys_concurrency(concurrency, limit):
    admission = AdmissionController(Policy(concurrency=concurrency))
    assert (admission.limit, admission.found_limit) == (limit, None)


@pytest.mark.parametrize(("pause", "cooldown", "until"), [(20, 10, 20), (5, 10, 10), (5, None, 5)])
def test_attempts_are_blocked_until_the_later_of_a_pause_and_a_cooldown(pause, cooldown, until):
    admission = AdmissionController(Policy(adaptive=True, breaker=cooldown is not None))
    admission.release(admission.try_acquire(0), Throttled(pause), 0)
    if cooldown:
        admission.breaker.override("open", cooldown)
    assert admission.blocked_until() == until


def test_an_open_breaker_answers_at_once_whatever_the_other_limits_say():
    admission = AdmissionController(Policy(rate="1/min", breaker={"failures": 1}))
    admission.release(admission.try_acquire(0), TRANSIENT, 0)
    assert (admission.ready_at(10), admission.try_acquire(10)) == (10, Rejected(20))


def test_a_retry_is_allowed_during_a_probe_which_may_succeed_at_any_time():
    admission = AdmissionController(Policy(breaker={"failures": 1}))
    admission.release(admission.try_acquire(0), TRANSIENT, 0)
    admission.try_acquire(30)
    assert admission.allow_retry(31, 1) is None


@pytest.mark.parametrize(("left", "credit"), [(False, LATENESS), (True, 0)])
def test_lateness_is_made_up_unless_the_last_waiter_left(left, credit):
    admission = AdmissionController(Policy(rate=ONE_A_SECOND, burst=2, budget=True))
    both = Demand(cost=2)
    admission.try_acquire(0, both)
    assert admission.try_acquire(0, both) == 2
    if left:
        admission.stop_waiting()
    admission.try_acquire(5, both)
    assert admission.try_acquire(5, both) == pytest.approx(7 - credit)


@pytest.mark.parametrize(("left", "paced"), [(False, True), (True, False)])
def test_an_attempt_waited_for_the_adaptive_rate_unless_the_last_waiter_left(left, paced):
    admission = AdmissionController(Policy(adaptive=True))
    admission.try_acquire(0)
    due = admission.try_acquire(0)
    if left:
        admission.stop_waiting()
    assert admission.try_acquire(due).records[admission.adaptive].paced == paced


def test_an_attempt_that_waited_for_a_pause_did_not_wait_for_the_adaptive_rate():
    admission = AdmissionController(Policy(adaptive=True))
    admission.release(admission.try_acquire(0), Throttled(60), 0)
    assert admission.try_acquire(0) == 60
    assert not admission.try_acquire(60).records[admission.adaptive].paced


def test_a_limit_that_the_adaptive_limit_finds_is_reported():
    changes = []
    admission = AdmissionController(Policy(adaptive=True), changes.append)
    nearly_empty = Bucket("requests", limit=60, remaining=1, full_in=59)
    admission.release(admission.try_acquire(0), Success(buckets=(nearly_empty,)), 0)
    assert admission.found_limit == "about 60 requests a minute, as its headers say"
    assert [change.found_limit for change in changes] == [admission.found_limit]

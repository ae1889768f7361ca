from math import inf

import pytest

from letup import Policy, Throttled, Transient
from letup.core.call import Call, Step
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import SHED, Demand, Limit, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, TRANSIENT


class Overloaded(Limit):
    """A limit that puts every failure down to our own load."""

    def release(self, permit, verdict, now, in_flight):
        permit.overload = True


def attempts(verdicts, extra=None, **settings):
    """Makes one attempt for each verdict, and returns the call and its steps."""
    policy = Policy(**{"initial": 1, "jitter": "none", **settings})
    admission, call, steps = AdmissionController(policy, extra=extra), Call(policy, 0), []
    for verdict in verdicts:
        permit = admission.try_acquire(0, call.demand)
        call.admitted(0)
        steps.append(call.end_attempt(admission, permit, verdict, 0, float))
    assert admission.in_flight == 0
    return call, steps


@pytest.mark.parametrize("last", [SUCCESS, None])
def test_a_call_backs_off_after_each_failure_and_ends_at_anything_else(last):
    call, steps = attempts([TRANSIENT, TRANSIENT, last])
    assert steps == [Step.BACKOFF, Step.BACKOFF, Step.DONE]
    assert (call.attempts, call.wait, call.demand.first) == (3, 2, False)


@pytest.mark.parametrize(
    ("settings", "stop", "retried"),
    [
        ({"retries": 0}, StopReason.RETRIES, False),
        ({"deadline": 1}, StopReason.DEADLINE, False),
        ({"budget": {"reserve": 0, "ratio": 0}}, StopReason.BUDGET, True),
        ({"breaker": {"failures": 1}}, StopReason.BREAKER, True),
    ],
)
def test_a_call_that_gives_up_says_why_and_whether_an_outer_guard_may_retry(
    settings, stop, retried
):
    call, steps = attempts([TRANSIENT], **settings)
    assert (steps, call.stop, call.blocks_outer_retry) == ([Step.GIVE_UP], stop, retried)


def test_a_denied_demand_ends_the_call():
    stops = [Call(Policy(), 0).denied(answer) for answer in (None, Rejected(1), SHED)]
    assert stops == [StopReason.DEADLINE, StopReason.BREAKER, StopReason.QUEUE_FULL]


def test_an_attempt_that_times_out_before_the_deadline_is_retried():
    call = Call(Policy(timeout=2, deadline=10), 100)
    call.admitted(101)
    assert call.expires == 103
    assert call.end_attempt(None, None, call.timed_out(), 103, float) is Step.BACKOFF


@pytest.mark.parametrize(
    ("own", "started", "outer", "verdict"),
    [
        (10, 105, 200, TRANSIENT),
        (10, 105.1, 200, None),
        (10, 100, 109, None),
        (None, 100, 110, None),
    ],
)
def test_only_an_attempt_that_had_half_of_the_guards_own_deadline_counts_as_failed(
    own, started, outer, verdict
):
    call = Call(Policy(deadline=own), 100, outer)
    call.admitted(started)
    assert call.timed_out() == verdict
    assert call.end_attempt(None, None, verdict, call.expires, float) is Step.GIVE_UP


@pytest.mark.parametrize(
    ("own", "outer", "deadline"), [(10, inf, 110), (10, 105, 105), (None, 105, 105)]
)
def test_the_deadline_is_the_earlier_of_the_policys_and_the_callers(own, outer, deadline):
    assert Call(Policy(deadline=own), 100, outer).deadline == deadline


@pytest.mark.parametrize(("started", "expires"), [(107, 109), (109, 110)])
def test_an_attempt_ends_at_its_timeout_or_at_the_deadline(started, expires):
    call = Call(Policy(timeout=2, deadline=10), 100)
    call.admitted(started)
    assert call.expires == expires


def test_restarting_the_timeout_is_not_another_attempt():
    call = Call(Policy(timeout=2), 0)
    for now in (0, 1, 2):
        call.admitted(now)
    call.restart_timeout(3)
    assert (call.expires, call.attempts) == (5, 3)


def test_a_retry_keeps_the_cost_and_the_priority_of_the_first_attempt():
    call = Call(Policy(), 0)
    call.demand = Demand(cost=3, priority=1)
    call.end_attempt(None, None, TRANSIENT, 0, float)
    assert call.demand == Demand(first=False, cost=3, priority=1, failing_since=0)


def test_the_backoff_is_drawn_with_the_given_random_numbers():
    call = Call(Policy(initial=8, jitter="full"), 0)
    call.end_attempt(None, None, TRANSIENT, 0, lambda: 0.25)
    assert call.wait == 2


def test_a_reset_starts_the_count_of_retries_and_the_backoff_again():
    call, _ = attempts([TRANSIENT] * 2, retries=2)
    call.reset()
    assert (call.end_attempt(None, None, TRANSIENT, 0, float), call.wait) == (Step.BACKOFF, 1)


def test_a_free_retry_costs_neither_a_retry_nor_the_budget():
    no_budget = {"reserve": 0, "ratio": 0}
    _, steps = attempts([Throttled()] * 3, Overloaded(), retries=1, budget=no_budget)
    assert steps == [Step.BACKOFF] * 3


@pytest.mark.parametrize(("isolated", "step"), [(True, Step.BACKOFF), (False, Step.GIVE_UP)])
def test_an_isolated_failure_is_retried_and_does_not_open_the_breaker(isolated, step):
    assert attempts([Transient(isolated=isolated)], breaker={"failures": 1})[1] == [step]


def test_a_call_whose_backoff_outlasts_the_cooldown_is_retried():
    assert attempts([TRANSIENT], breaker={"failures": 1, "cooldown": 1})[1] == [Step.BACKOFF]


def test_an_outer_guard_does_not_retry_a_call_that_was_retried_already():
    call, _ = attempts([TRANSIENT] * 2, retries=1)
    assert (call.stop, call.blocks_outer_retry) == (StopReason.RETRIES, True)

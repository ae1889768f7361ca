from math import inf

import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.concurrency import TurnLimit
from letup.core.limits.limit import Demand, Permit
from letup.core.verdict import SUCCESS


def turn_limit():
    return AdmissionController(Policy(), extra=TurnLimit())


def admits(admission, **demand):
    return isinstance(admission.try_acquire(0, Demand(**demand)), Permit)


def test_after_the_slots_are_lowered_nobody_starts_until_enough_attempts_have_ended():
    admission = AdmissionController(Policy(concurrency=2))
    first, second = admission.try_acquire(0), admission.try_acquire(0)
    admission.concurrency.slots = 1
    admission.release(first, SUCCESS, 0)
    assert admission.try_acquire(0) == inf
    admission.release(second, SUCCESS, 0)
    assert admits(admission)


@pytest.mark.parametrize(
    ("priorities", "admitted"),
    [
        ([0, 0], [True, False]),
        ([1, 0], [True, False]),
        ([0, 2, 1, 3], [True, True, False, True]),
        ([0, 1, 2, 3, 4], [True, True, True, True, False]),
    ],
)
def test_only_a_higher_priority_gets_another_turn_and_four_at_most(priorities, admitted):
    admission = turn_limit()
    assert [admits(admission, priority=priority) for priority in priorities] == admitted


def test_the_priority_of_an_attempt_that_has_ended_no_longer_counts():
    admission = turn_limit()
    admission.try_acquire(0)
    admission.release(admission.try_acquire(0, Demand(priority=9)), SUCCESS, 0)
    assert [admits(admission, priority=priority) for priority in (0, 1)] == [False, True]


def test_a_demand_that_needs_no_slot_needs_no_turn():
    admission = turn_limit()
    assert [admits(admission, needs_slot=it) for it in (True, False, True)] == [True, True, False]

import tracemalloc

import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Demand, Permit
from letup.core.verdict import SUCCESS, TRANSIENT
from tests.rig.periods import MINUTE, SECOND


def with_quotas(**quotas):
    return AdmissionController(Policy(quotas={"tokens": "120/min", **quotas}))


def acquire(admission, now, **amounts):
    return admission.try_acquire(now, Demand(amounts=amounts))


def spend(admission, now, **amounts):
    """Makes an attempt that ends at once, and returns its permit."""
    admission.release(permit := acquire(admission, now, **amounts), SUCCESS, now)
    return permit


def left(admission, *times):
    return [admission.quotas.levels(now)["tokens"] for now in times]


def test_what_is_spent_comes_back_whole_after_the_period():
    admission = with_quotas()
    spend(admission, 10, tokens=100)
    assert left(admission, 10, 70, 71) == [20, 20, 120]
    assert [admission.idle(now) for now in (70, 71)] == [False, True]


@pytest.mark.parametrize(
    ("tokens", "ready_at"), [(20, 30), (21, MINUTE), (80, MINUTE), (81, 30 + MINUTE)]
)
def test_an_attempt_waits_until_there_is_room_for_its_estimate(tokens, ready_at):
    admission = with_quotas()
    spend(admission, 0, tokens=60)
    spend(admission, 30, tokens=40)
    assert admission.ready_at(30, Demand(amounts={"tokens": tokens})) == ready_at


def test_an_estimate_above_the_amount_waits_for_an_empty_window_and_counts_for_longer():
    admission = with_quotas()
    spend(admission, 0, tokens=20)
    assert acquire(admission, 0, tokens=240) == MINUTE
    spend(admission, 100, tokens=240)
    assert acquire(admission, 100, tokens=1) == 100 + 2 * MINUTE


def test_an_attempt_costs_one_request_and_nothing_else_unless_it_says_so():
    admission = with_quotas(requests="10/min")
    admission.try_acquire(0)
    assert admission.quotas.levels(0) == {"requests": 9, "tokens": 120}
    acquire(admission, 0, requests=3, tokens=20, images=1)
    assert admission.quotas.levels(0) == {"requests": 6, "tokens": 100}


@pytest.mark.parametrize(("tokens", "ready_at"), [(20, SECOND), (21, MINUTE)])
def test_an_attempt_waits_for_the_slowest_quota(tokens, ready_at):
    admission = with_quotas(requests="2/s")
    for _ in range(2):
        spend(admission, 0, tokens=50)
    assert acquire(admission, 0, tokens=tokens) == ready_at


def test_fractions_fill_a_quota_exactly():
    admission = with_quotas(dollars="0.3/day")
    assert [type(acquire(admission, 0, dollars=0.1)) for _ in range(4)] == [Permit] * 3 + [float]


@pytest.mark.parametrize(("real", "level"), [(30, 90), (150, -30)])
def test_the_real_cost_replaces_the_estimate_once(real, level):
    admission = with_quotas()
    permit = acquire(admission, 0, tokens=100)
    for _ in range(2):
        admission.adjust(permit, {"tokens": real, "images": 1}, 0)
        assert admission.quotas.levels(0) == {"tokens": level}


def test_a_cost_above_the_estimate_counts_from_when_it_is_known_and_can_be_taken_back():
    admission = with_quotas()
    permit = spend(admission, 0, tokens=10)
    admission.adjust(permit, {"tokens": 50}, 40)
    assert left(admission, 40, 61, 101) == [70, 80, 120]
    admission.adjust(permit, {"tokens": 4}, 41)
    assert left(admission, 41, 61) == [116, 120]


def test_a_refund_that_comes_after_the_period_frees_nothing_of_later_attempts():
    admission = with_quotas()
    slow = spend(admission, 0, tokens=100)
    spend(admission, 70, tokens=120)
    admission.adjust(slow, {"tokens": 0}, 71)
    assert left(admission, 71) == [0]


def test_a_permit_from_another_controller_changes_no_quota():
    admission = with_quotas()
    admission.adjust(acquire(with_quotas(), 0, tokens=10), {"tokens": 50}, 0)
    assert admission.quotas.levels(0) == {"tokens": 120}


def test_what_is_spent_can_be_carried_to_a_changed_quota():
    first, second = with_quotas(requests="5/s"), with_quotas(tokens="150/min")
    for now in (0, 30):
        spend(first, now, tokens=50)
    second.quotas.apply(first.quotas.entries(31), 31)
    assert left(second, 31, 61, 91) == [50, 100, 150]


@pytest.mark.parametrize(("ends", "counts_from"), [(0.04, 0), (0.85, 0.8), (1.9, 1.85), (2.9, 2)])
def test_a_first_attempt_counts_from_its_end(ends, counts_from):
    admission = AdmissionController(Policy(quotas={"requests": "1/s"}))
    first = admission.try_acquire(0)
    assert admission.try_acquire(ends) == 2 + SECOND
    admission.release(first, SUCCESS, ends)
    assert admission.try_acquire(ends) == pytest.approx(counts_from + SECOND)


@pytest.mark.parametrize(
    ("verdict", "start", "late"), [(SUCCESS, 2, 0), (TRANSIENT, 2, 0.45), (SUCCESS, 100, 0.45)]
)
def test_a_later_attempt_counts_from_its_start_if_it_finds_a_connection(verdict, start, late):
    admission = AdmissionController(Policy(quotas={"requests": "1/s"}))
    admission.release(admission.try_acquire(0), verdict, 0)
    admission.release(admission.try_acquire(start), SUCCESS, start + 0.5)
    assert admission.try_acquire(start + 0.5) == pytest.approx(start + late + SECOND)


def test_memory_does_not_grow_with_the_amount():
    admission = AdmissionController(Policy(quotas={"requests": "1000000/day"}))
    tracemalloc.start()
    try:
        for second in range(0, 86_400, 10):
            spend(admission, float(second))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert admission.quotas.levels(86_400) == {"requests": 1_000_000 - 8_640}
    assert held < 40_000

from math import inf

import pytest

from letup import Policy
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import FIRST, SHED, Demand, Permit, Rejected
from letup.core.limits.wait_queue import MAX_OVERTAKES, STALL, WaitQueue
from letup.core.verdict import SUCCESS, TRANSIENT
from tests.rig.periods import MINUTE, ONE_A_SECOND


class Caller:
    def __init__(self, queue, loop=None, demand=FIRST, deadline=inf):
        self.queue, self.loop, self.demand, self.deadline = queue, loop, demand, deadline
        self.poll(0)

    def wake(self):
        self.wakes += 1

    def poll(self, now):
        self.wakes = 0
        self.answer = self.queue.poll(self, self.demand, self.deadline, now)
        if not isinstance(self.answer, float):
            self.queue.leave(self, now, self.admitted and self.queue.claim(self.answer))
        return self.answer

    def release(self, now, verdict=SUCCESS):
        owner = self.queue.end(self.answer)
        self.queue.admission.release(self.answer, verdict, now, keep_slot=True)
        if owner is not None:
            self.queue.admission.release(owner, None, now)
        self.queue.notify(now)

    @property
    def woken(self):
        return self.wakes > 0

    @property
    def admitted(self):
        return isinstance(self.answer, Permit)


def queue_for(**settings):
    """As in a store, so that no start counts as late."""
    return WaitQueue(AdmissionController(Policy(**settings), in_store=True))


def with_priority(queue, priority):
    return Caller(queue, demand=Demand(priority=priority))


def nested_in(outer, **fields):
    return Caller(outer.queue, demand=Demand(parent=outer.answer, **fields))


def served(holder, waiters):
    """The order in which the waiters get the one slot, if each releases it at once."""
    order = []
    for _ in waiters:
        holder.release(0)
        holder = next(it for it in waiters if it.woken and isinstance(it.poll(0), Permit))
        order.append(holder)
    return order


def test_each_release_wakes_one_waiter_in_order_of_arrival():
    queue = queue_for(concurrency=2)
    first, second, *waiters = (Caller(queue) for _ in range(5))
    first.release(1)
    assert [waiter.woken for waiter in waiters] == [True, False, False]
    second.release(1)
    assert [waiter.woken for waiter in waiters] == [True, True, False]


def test_a_waiter_that_runs_before_the_one_ahead_is_woken_again_in_its_turn():
    queue = queue_for(concurrency=2)
    first, second, ahead, behind = (Caller(queue) for _ in range(4))
    first.release(1)
    second.release(1)
    assert behind.poll(1) == inf
    assert isinstance(ahead.poll(1), Permit)
    assert behind.woken
    assert isinstance(behind.poll(1), Permit)


def test_a_woken_waiter_that_leaves_passes_its_turn_on():
    queue = queue_for(concurrency=1)
    holder, cancelled, behind = (Caller(queue) for _ in range(3))
    holder.release(1)
    queue.leave(cancelled, 1)
    queue.leave(cancelled, 1)
    assert behind.woken
    assert isinstance(behind.poll(1), Permit)


def test_leaving_twice_after_a_permit_is_harmless():
    queue = queue_for(concurrency=1)
    holder, low, high = (with_priority(queue, it) for it in (0, 0, 1))
    queue.leave(holder, 0, admitted=True)
    assert served(holder, [low, high]) == [high, low]


def test_only_the_front_has_a_timer_for_the_rate():
    queue = queue_for(rate=ONE_A_SECOND)
    _, front, behind = (Caller(queue) for _ in range(3))
    assert (front.answer, behind.answer) == (1, inf)
    front.poll(1)
    assert (behind.woken, behind.poll(1)) == (True, 2)


def test_a_waiter_that_would_miss_its_deadline_is_answered_at_once():
    queue = queue_for(rate=ONE_A_SECOND)
    Caller(queue)
    assert Caller(queue, deadline=0.5).answer is None
    assert not queue.demands


def test_waiters_are_rejected_when_the_breaker_opens():
    queue = queue_for(concurrency=1, breaker={"failures": 1})
    holder, waiter = Caller(queue), Caller(queue)
    holder.release(0, TRANSIENT)
    assert (waiter.woken, waiter.poll(0), Caller(queue).answer) == (True, *[Rejected(30)] * 2)


def test_a_demand_that_needs_no_slot_goes_first_only_while_no_slot_is_free():
    full, free = (
        queue_for(concurrency=1, rate=ONE_A_SECOND),
        queue_for(concurrency=2, rate=ONE_A_SECOND),
    )
    for queue, answer in ((full, 1), (free, inf)):
        Caller(queue)
        Caller(queue)
        assert Caller(queue, demand=Demand(needs_slot=False)).answer == answer


def test_demands_that_need_no_slot_go_in_turn_and_then_the_others_do():
    queue = queue_for(concurrency=1, rate=ONE_A_SECOND)
    holder, waiter = Caller(queue), Caller(queue)
    first, second = (Caller(queue, demand=Demand(needs_slot=False)) for _ in range(2))
    assert isinstance(first.poll(1), Permit)
    assert (second.woken, second.poll(1)) == (True, 2)
    assert isinstance(second.poll(2), Permit)
    holder.release(3)
    assert waiter.woken


def test_priority_holds_among_demands_that_need_no_slot():
    queue = queue_for(concurrency=1, rate=ONE_A_SECOND)
    Caller(queue)
    _, high = (Caller(queue, demand=Demand(needs_slot=False, priority=it)) for it in (0, 1))
    assert (queue.front, high.answer) == (high, 1)


@pytest.mark.parametrize("other_loop", [None, "running"])
def test_the_tasks_of_a_stalled_loop_lose_their_places(other_loop):
    queue = queue_for(rate=ONE_A_SECOND)
    _, *stalled = (Caller(queue, "stalled") for _ in range(3))
    other = Caller(queue, other_loop)
    assert (other.answer, other.poll(1)) == (STALL, 1 + STALL)
    assert isinstance(other.poll(1 + STALL), Permit)
    assert all(task.woken for task in stalled)
    assert [task.poll(2) for task in stalled] == [pytest.approx(2 + STALL, abs=0.01), inf]


def test_a_higher_priority_goes_first_and_equals_go_in_order_of_arrival():
    queue = queue_for(concurrency=1)
    holder, low, high, later, middle = (with_priority(queue, it) for it in (0, 0, 2, 2, 1))
    assert list(queue.in_order()) == [high, later, middle, low]
    holder.release(0)
    assert [it.woken for it in (low, high, later, middle)] == [False, True, False, False]


def test_the_oldest_waiter_is_overtaken_only_so_many_times_and_then_the_next_oldest():
    queue = queue_for(concurrency=1)
    holder, *low = (Caller(queue) for _ in range(3))
    high = [with_priority(queue, 1) for _ in range(3 * MAX_OVERTAKES)]
    order = served(holder, low + high)
    assert [order.index(waiter) for waiter in low] == [MAX_OVERTAKES, 2 * MAX_OVERTAKES + 1]


def test_waiters_that_are_cancelled_or_only_peek_overtake_nobody():
    queue = queue_for(concurrency=1)
    holder, low = Caller(queue), Caller(queue)
    queue.leave(with_priority(queue, 1), 0)
    peek = Caller(queue, demand=Demand(priority=1, peek=True))
    high = [with_priority(queue, 1) for _ in range(2 * MAX_OVERTAKES)]
    order = served(holder, [low, peek, *high])
    assert order[: MAX_OVERTAKES + 2] == [peek, *high[:MAX_OVERTAKES], low]


def test_the_count_of_overtakes_starts_at_zero_in_a_new_queue():
    queue = queue_for(rate=ONE_A_SECOND)
    queue.admission.try_acquire(0)
    low, high = Caller(queue), [with_priority(queue, 1) for _ in range(MAX_OVERTAKES)]
    for now, waiter in enumerate(high, start=1):
        assert isinstance(waiter.poll(now), Permit)
    assert low.woken


def test_a_waiter_that_is_overtaken_gives_up_its_timer():
    queue = queue_for(rate=ONE_A_SECOND)
    assert queue.front is None
    _, low, high = (with_priority(queue, it) for it in (0, 0, 1))
    assert (queue.front, high.answer, low.poll(0)) == (high, 1, inf)


def test_a_cheap_demand_does_not_pass_an_expensive_one():
    queue = queue_for(rate=ONE_A_SECOND, burst=5)
    _, expensive, cheap = (Caller(queue, demand=Demand(cost=cost)) for cost in (4, 5, 1))
    assert (expensive.answer, cheap.answer) == (4, inf)


def test_the_newest_waiters_of_the_lowest_priority_are_shed():
    queue = queue_for(concurrency=1)
    _, oldest, older, newer, high = (with_priority(queue, it) for it in (0, 0, 0, 0, 1))
    queue.shed(None, 0)
    queue.shed(4, 0)
    assert len(queue.demands) == 4
    queue.shed(2, 0)
    assert list(queue.in_order()) == [high, oldest]
    assert [(it.woken, it.poll(0)) for it in (older, newer)] == [(True, SHED)] * 2


def test_a_waiter_that_was_shed_may_join_again_after_it_has_left():
    queue = queue_for(concurrency=1)
    _, waiter = Caller(queue), Caller(queue)
    queue.shed(0, 0)
    assert [waiter.poll(0), waiter.poll(0)] == [SHED, inf]


def test_a_waiter_that_is_not_sheddable_is_neither_counted_nor_shed():
    queue = queue_for(concurrency=1)
    _, older, newer = (Caller(queue) for _ in range(3))
    item = Caller(queue, demand=Demand(sheddable=False))
    queue.shed(1, 0)
    assert (list(queue.in_order()), newer.poll(0)) == ([older, item], SHED)
    queue.leave(item, 0)
    queue.shed(0, 0)
    assert older.poll(0) == SHED


def test_when_the_front_is_shed_the_next_waiter_takes_over_its_timer():
    queue = queue_for(rate=ONE_A_SECOND)
    Caller(queue), Caller(queue)
    item = Caller(queue, demand=Demand(sheddable=False))
    queue.shed(0, 0)
    assert (item.woken, item.poll(0)) == (True, 1)


def test_a_waiter_that_joins_again_keeps_its_place():
    queue = queue_for(concurrency=1)
    _, first, second = (Caller(queue) for _ in range(3))
    queue.join(first, FIRST)
    assert list(queue.in_order()) == [first, second]


def test_a_release_does_not_wake_a_front_that_waits_for_the_rate():
    queue = queue_for(rate=ONE_A_SECOND, burst=5)
    holder, front, behind = (Caller(queue, demand=Demand(cost=5)) for _ in range(3))
    holder.release(2)
    assert (front.woken, behind.woken) == (False, False)


def test_more_releases_than_waiters_wake_nobody_twice():
    queue = queue_for(concurrency=3)
    *holders, first, second = (Caller(queue) for _ in range(5))
    for holder in holders:
        holder.release(1)
    assert (first.wakes, second.wakes) == (1, 1)


def test_a_refund_wakes_the_front_before_its_timer():
    queue = WaitQueue(AdmissionController(Policy(quotas={"tokens": "60/min"})))
    holder, front = (Caller(queue, demand=Demand(amounts={"tokens": 50})) for _ in range(2))
    assert front.answer >= MINUTE
    queue.admission.adjust(holder.answer, {"tokens": 10}, 1)
    queue.notify(1)
    assert (front.woken, type(front.poll(1))) == (True, Permit)


def test_a_deadline_is_judged_by_the_waiters_own_cost():
    queue = queue_for(rate=ONE_A_SECOND, burst=5)
    Caller(queue, demand=Demand(cost=5))
    answers = [Caller(queue, demand=Demand(cost=cost), deadline=3).answer for cost in (4, 2)]
    assert answers == [None, pytest.approx(2, abs=0.06)]


def test_after_the_last_waiter_is_cancelled_the_next_gets_no_credit_for_lateness():
    queue = queue_for(rate=ONE_A_SECOND)
    _, waiter = Caller(queue), Caller(queue)
    queue.leave(waiter, 0)
    waiter.poll(5)
    assert waiter.poll(5) == 6


def test_only_the_first_waiter_of_each_loop_checks_for_a_stall():
    queue = queue_for(concurrency=1)
    _, _, first, second = (Caller(queue, loop) for loop in ("one", "one", "other", "other"))
    assert (first.answer, second.answer) == (STALL, inf)
    queue.leave(first, 0)
    assert (second.woken, second.poll(0)) == (True, STALL)


def test_nobody_checks_for_a_stall_once_a_single_loop_is_left():
    queue = queue_for(concurrency=1)
    _, front, other, behind = (Caller(queue, loop) for loop in ("one", "one", "other", "one"))
    queue.leave(other, 0)
    queue.leave(front, 0)
    assert not behind.woken


@pytest.mark.parametrize(("front_loop", "other_loop"), [(None, "other"), ("same", "same")])
def test_a_late_thread_or_a_late_task_of_a_running_loop_keeps_its_place(front_loop, other_loop):
    queue = queue_for(rate=ONE_A_SECOND)
    _, front, other = Caller(queue), Caller(queue, front_loop), Caller(queue, other_loop)
    other.poll(5)
    assert list(queue.in_order()) == [front, other]


def test_a_parent_lends_its_slot_to_one_nested_waiter_at_a_time():
    outer = Caller(queue := queue_for(concurrency=1))
    stranger, first, second = Caller(queue), nested_in(outer), nested_in(outer)
    assert (stranger.admitted, first.admitted, second.admitted) == (False, True, False)
    first.release(1)
    assert second.woken
    assert isinstance(second.poll(1), Permit)
    second.release(2)
    assert stranger.poll(2) == inf
    outer.release(3)
    assert isinstance(stranger.poll(3), Permit)


def test_a_nested_waiter_takes_a_free_slot_only_if_its_parents_is_lent():
    outer = Caller(queue := queue_for(concurrency=2))
    assert (nested_in(outer).admitted, queue.admission.in_flight) == (True, 1)
    assert (nested_in(outer).admitted, queue.admission.in_flight) == (True, 2)


def test_a_slot_stays_taken_until_its_owner_and_its_borrowers_have_ended():
    outer = Caller(queue := queue_for(concurrency=1))
    inner = nested_in(outer)
    innermost = nested_in(inner)
    for caller in (outer, inner, outer):
        caller.release(1)
        assert queue.admission.in_flight == 1
    innermost.release(2)
    assert queue.admission.in_flight == 0


def test_the_waiters_of_a_parent_that_ends_wait_for_the_next_one_out():
    outer = Caller(queue_for(concurrency=1, rate=ONE_A_SECOND))
    inner = nested_in(outer)
    inner.poll(1)
    orphan = nested_in(inner)
    inner.release(1)
    assert isinstance(orphan.poll(2), Permit)
    assert orphan.answer.demand.parent is outer.answer


def test_a_waiter_that_was_offered_a_slot_needs_its_own_once_the_parent_has_ended():
    outer = Caller(queue := queue_for(concurrency=1, rate=ONE_A_SECOND))
    inner = nested_in(outer)
    outer.release(0.5)
    assert isinstance(inner.poll(1), Permit)
    assert queue.admission.in_flight == 1


def test_a_nested_waiter_that_leaves_or_only_peeks_passes_the_slot_on():
    outer = Caller(queue := queue_for(concurrency=1, rate=ONE_A_SECOND))
    leaving, peeking, last = nested_in(outer), nested_in(outer, peek=True), nested_in(outer)
    queue.leave(leaving, 0)
    assert all(isinstance(it.poll(1), Permit) for it in (peeking, last))


def test_a_slot_is_lent_with_no_charge_only_if_nobody_has_it_or_waits_for_it():
    outer = Caller(queue := queue_for(concurrency=1, rate=ONE_A_SECOND))
    prepaid = queue.lend(outer.answer)
    assert (prepaid is not None, queue.lend(outer.answer)) == (True, None)
    waiter = nested_in(outer)
    assert (queue.end(prepaid), queue.lend(outer.answer)) == (None, None)
    queue.leave(waiter, 0)
    outer.release(0)
    assert queue.lend(outer.answer) is None


def test_a_permit_for_a_parents_slot_is_refused_if_the_parent_ended_before_it_came():
    outer = Caller(queue := queue_for(concurrency=1))
    late = Permit(Demand(needs_slot=False, parent=outer.answer), 0, 1)
    outer.release(0)
    assert not queue.claim(late)

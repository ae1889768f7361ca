"""The queue of callers that wait for a permit: by priority, then in order of arrival.

Only the waiter at the front may take a permit, and it takes it itself once it is running. So the
rate and the breaker are checked at the moment the attempt starts, one timer serves the whole queue,
and a waiter that is cancelled after its wake-up has nothing to give back. A driver does this:

    try:
        while isinstance(answer := queue.poll(waiter, demand, deadline, now()), float):
            sleep until `answer` or the deadline, or until the waiter is woken
    finally:
        queue.leave(waiter, now(), admitted)

It calls `notify` after each release, and it provides any lock that it needs. To bound the queue, it
calls `shed` when a poll says to wait.

A nested attempt has a demand with a `parent` permit. If it queued as others do, outer attempts
could hold every slot and wait for it for ever. So a parent lends its slot to one nested attempt at
a time, and the others wait for that slot or a free one. A driver that has nested attempts calls
`claim` with each permit before its waiter leaves, and `end` before it frees a slot.
"""

from collections import OrderedDict
from collections.abc import Iterator
from math import inf
from typing import Generic, Protocol, TypeVar

from letup.core.limits.limit import FIRST, SHED, Demand, Permit, Rejected

AnyPermit = TypeVar("AnyPermit", covariant=True)

STALL = 0.25
"""A task that is this many seconds late for its turn is on a stopped or blocked event loop."""

MAX_OVERTAKES = 32
"""The waiter that has waited longest goes next once this many have gone before it."""

NEXT = 2**31
"""The priority of a caller that has had its wait, and holds a permit while it asks for another."""


class Waiter(Protocol):
    """One waiting caller."""

    @property
    def loop(self) -> object:
        """The event loop that must run for it to wake; `None` if it needs none."""

    def wake(self) -> None:
        """Makes it poll again soon. It must not poll from within this call."""


class Admission(Protocol[AnyPermit]):
    """The source of permits. See `AdmissionController` for what each method does."""

    def try_acquire(self, now: float, demand: Demand) -> AnyPermit | Rejected | float: ...

    def ready_at(self, now: float, demand: Demand) -> float: ...

    def rejection(self, now: float) -> Rejected | None: ...

    def would_miss_deadline(self, now: float, deadline: float, demand: Demand) -> bool: ...

    def stop_waiting(self) -> None: ...

    @property
    def retry_priority(self) -> int: ...


class WaitQueue(Generic[AnyPermit]):
    """Hands out the permits of `admission` by priority, then in order of arrival.

    Nobody passes the front for being cheaper, so small demands cannot starve a large one.

    There are three exceptions. So that no priority starves, the oldest waiter is overtaken only
    `MAX_OVERTAKES` times. While no slot is free, a demand that needs none goes first, because the
    attempts that hold the slots may be waiting for it. And the tasks of an event loop that has
    stalled lose their places, so that other loops and threads go on.
    """

    def __init__(self, admission: Admission[AnyPermit]) -> None:
        self.admission = admission
        self.demands: OrderedDict[Waiter, Demand] = OrderedDict()
        self.front: Waiter | None = None
        self._front_due = inf  # when the front polls next, unless it is woken
        self._not_woken: OrderedDict[Waiter, None] = OrderedDict()
        self._slotless: OrderedDict[Waiter, None] = OrderedDict()
        self._by_loop: dict[object, OrderedDict[Waiter, None]] = {}
        self._by_priority: dict[int, OrderedDict[Waiter, None]] = {}
        self._by_parent: dict[Permit, OrderedDict[Waiter, None]] = {}
        self._borrowers: dict[Permit, Permit] = {}  # by the parent whose slot they have
        self._overtakes = 0
        self._unsheddable: set[Waiter] = set()
        self._shed: set[Waiter] = set()  # removed, but yet to poll

    def poll(
        self, waiter: Waiter, demand: Demand, deadline: float, now: float
    ) -> AnyPermit | Rejected | float | None:
        """Joins the queue, and takes a permit if it is this waiter's turn.

        Returns a permit, a rejection, `None` if no permit can come before the deadline, or the
        time at which to poll again unless woken earlier.
        """
        if waiter not in self.demands:
            if waiter in self._shed:
                return SHED
            if rejected := self.admission.rejection(now):
                return rejected
            self.join(waiter, demand)
        demand = self.demands[waiter]
        if deadline < inf and self.admission.would_miss_deadline(now, deadline, demand):
            return None
        self._drop_stalled_loop(waiter, now)
        if self.find_front(now) is not waiter:
            # The first waiter of each loop looks out for another loop that stalls at the front.
            watches = len(self._by_loop) > 1 and next(iter(self._by_loop[waiter.loop])) is waiter
            return now + STALL if watches else inf
        # No call follows the grant, since a KeyboardInterrupt raised in one would lose the permit.
        match answer := self.admission.try_acquire(now, demand):
            case float():
                self._front_due = answer
        return answer

    def leave(self, waiter: Waiter, now: float, admitted: bool = False) -> None:
        """Removes a waiter, whatever its answer was. Leaving twice is harmless."""
        self._shed.discard(waiter)
        if len(self._by_priority) == 1 or next(iter(self.demands), None) is waiter:
            self._overtakes = 0
        elif admitted and not self.demands.get(waiter, FIRST).peek:
            self._overtakes += 1
        self._remove(waiter)
        if self.demands:
            self._wake_front(now)
        elif not admitted:
            self.admission.stop_waiting()

    def notify(self, now: float) -> None:
        """Wakes one more waiter, after a release or any other change that may let one start."""
        if self.demands and not self._wake_front(now) and self._front_due <= now:
            # The front is waking already. Waking the next too lets both start in one loop cycle.
            self._wake(next(iter(self._not_woken), None))

    def join(self, waiter: Waiter, demand: Demand) -> None:
        """Adds a waiter without polling. One that is already in the queue keeps its place."""
        if (
            not demand.first
            and waiter not in self.demands
            and (gain := self.admission.retry_priority)
        ):
            demand = demand._replace(priority=demand.priority + gain)
        self._by_loop.setdefault(waiter.loop, OrderedDict())[waiter] = None
        self.demands[waiter] = demand
        self._not_woken[waiter] = None
        if not demand.needs_slot:
            self._slotless[waiter] = None
        if not demand.sheddable:
            self._unsheddable.add(waiter)
        if (level := self._by_priority.get(demand.priority)) is None:
            level = self._by_priority[demand.priority] = OrderedDict()
        level[waiter] = None
        if demand.parent is not None:
            self._wait_for_parent(waiter)

    def claim(self, permit: Permit) -> bool:
        """Records a granted permit. False if it counts on a parent's slot that has gone since."""
        demand, parent = permit.demand, permit.demand.parent
        if parent is None or demand.needs_slot or demand.peek:
            return True
        return not parent.ended and self._borrowers.setdefault(parent, permit) is permit

    def lend(self, parent: Permit) -> Permit | None:
        """Gives a permit that has the parent's slot and is charged to no limit, if that is free."""
        if parent.ended or parent in self._borrowers or parent in self._by_parent:
            return None
        permit = Permit(Demand(needs_slot=False, parent=parent), parent.started, parent.in_flight)
        permit.reported = True
        self._borrowers[parent] = permit  # no call follows, as in `poll`
        return permit

    def end(self, permit: Permit) -> Permit | None:
        """Ends an attempt, and returns the permit whose slot is to be freed. It may be repeated.

        A slot stays taken until its owner and the attempts that borrowed it have all ended, and
        none of them is `held`.
        """
        permit.ended = True
        if not (self._borrowers or self._by_parent or permit.demand.parent or permit.held):
            return permit
        if permit in self._by_parent:
            for waiter in self._by_parent[permit]:
                self._wait_for_parent(waiter)
            del self._by_parent[permit]
        while permit.ended and not permit.held and permit not in self._borrowers:
            if (parent := permit.demand.parent) is None or permit.demand.needs_slot:
                return permit
            if self._borrowers.get(parent) is permit:
                del self._borrowers[parent]
            self._offer_slot(parent)
            permit = parent
        return None

    def shed(self, max_waiting: int | None, now: float) -> None:
        """Wakes the waiters beyond `max_waiting` to get `SHED`: the newest of the lowest first."""
        while max_waiting is not None and len(self.demands) - len(self._unsheddable) > max_waiting:
            levels = (
                reversed(self._by_priority[priority]) for priority in sorted(self._by_priority)
            )
            last = next(it for level in levels for it in level if it not in self._unsheddable)
            self.leave(last, now)
            self._shed.add(last)
            last.wake()

    def in_order(self) -> Iterator[Waiter]:
        """The waiters by priority, then in order of arrival."""
        for priority in sorted(self._by_priority, reverse=True):
            yield from self._by_priority[priority]

    def _wait_for_parent(self, waiter: Waiter) -> None:
        """Queues a nested waiter for the slot of the innermost attempt that still runs."""
        demand = self.demands[waiter]
        parent = demand.parent
        while parent is not None and parent.ended:
            parent = parent.demand.parent
        self.demands[waiter] = demand._replace(parent=parent, needs_slot=True)
        self._slotless.pop(waiter, None)
        if parent is not None:
            self._by_parent.setdefault(parent, OrderedDict())[waiter] = None
            self._offer_slot(parent)

    def _offer_slot(self, parent: Permit) -> None:
        """If the parent's slot is not lent, its first nested waiter needs no other."""
        if (nested := self._by_parent.get(parent)) and parent not in self._borrowers:
            first = next(iter(nested))
            self.demands[first] = self.demands[first]._replace(needs_slot=False)
            self._slotless[first] = None

    def _remove(self, waiter: Waiter) -> None:
        self._not_woken.pop(waiter, None)
        self._slotless.pop(waiter, None)
        self._unsheddable.discard(waiter)
        if (demand := self.demands.get(waiter)) is not None:
            if (level := self._by_priority.get(demand.priority)) is not None:
                level.pop(waiter, None)
                if not level:
                    del self._by_priority[demand.priority]
            if (parent := demand.parent) in self._by_parent:
                self._by_parent[parent].pop(waiter, None)
                if not self._by_parent[parent]:
                    del self._by_parent[parent]
                self._offer_slot(parent)
            del self.demands[waiter]
        if waiter is self.front:
            self.front, self._front_due = None, inf
        if (same_loop := self._by_loop.get(waiter.loop)) is not None:
            same_loop.pop(waiter, None)
            if not same_loop:
                del self._by_loop[waiter.loop]
            elif len(self._by_loop) > 1:
                next(iter(same_loop)).wake()  # it may have to start looking out for a stall

    def find_front(self, now: float) -> Waiter:
        """The waiter whose turn it is, which is not always the first `in_order`."""
        by_priority = len(self._by_priority) > 1 and self._overtakes < MAX_OVERTAKES
        front = next(self.in_order() if by_priority else iter(self.demands))
        if self._slotless and self.admission.ready_at(now, self.demands[front]) == inf:
            front = next(iter(self._slotless))
        if front is not self.front:
            self.front, self._front_due = front, inf
        return front

    def _wake_front(self, now: float) -> bool:
        """Wakes the front if it could start before it means to poll, and says whether it did."""
        front = self.find_front(now)
        due = self._front_due
        if due <= now or self.admission.ready_at(now, self.demands[front]) >= due:
            return False
        self._wake(front)
        self._front_due = now
        return True

    def _wake(self, waiter: Waiter | None) -> None:
        if waiter is not None:
            waiter.wake()
            self._not_woken.pop(waiter, None)

    def _drop_stalled_loop(self, waiter: Waiter, now: float) -> None:
        """Its tasks are woken, so that they join the queue again if the loop ever resumes."""
        if self.front is None or now < self._front_due + STALL:
            return
        if (loop := self.front.loop) is not None and loop is not waiter.loop:
            for stalled in list(self._by_loop[loop]):
                stalled.wake()
                self._remove(stalled)
            self._wake_front(now)

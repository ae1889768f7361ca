"""What local and shared limiters have in common: callers wait for an admission in one queue."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from math import inf
from typing import Any, Generic, Protocol, TypeVar

from letup.core.limits.limit import Amounts, Demand, Permit, Rejected
from letup.core.limits.wait_queue import Admission, WaitQueue
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.runtime.backends.clocks import Clock
from letup.runtime.limiters.backend import raise_if_loop_running


class Limits(Admission[Permit], Protocol):
    """An `Admission` that also takes permits back, as `AdmissionController` does."""

    policy: Policy

    def release(
        self, permit: Permit, verdict: Verdict, now: float, keep_slot: bool = False
    ) -> bool: ...

    def record_sent(self, permit: Permit, now: float) -> None: ...

    def adjust(self, permit: Permit, real: Amounts, now: float) -> None: ...


AnyLimits = TypeVar("AnyLimits", bound=Limits)


class QueuedLimiter(Generic[AnyLimits]):
    """The part of a `LimiterBackend` that waits. Any mix of threads and event loops may share it.

    A signal handler can raise at almost any point, so a method that takes a permit releases it
    again if it is interrupted before it returns.

    A subclass provides a re-entrant `lock`, since the garbage collector may close an abandoned
    attempt at any point. It adds the admission's events to `_changes`, for `on_change`.
    """

    lock: AbstractContextManager[object]

    def __init__(
        self, admission: AnyLimits, clock: Clock, on_change: Callable[[Any], object]
    ) -> None:
        self.admission, self.clock, self._on_change = admission, clock, on_change
        self.queue: WaitQueue[Permit] = WaitQueue(admission)
        self.serves_tasks = False
        self._changes: list[object] = []

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> Permit | Rejected | None:
        queue, clock, waiter, answer = self.queue, self.clock, backend.waiter(self.clock), None
        try:
            while True:
                with self.lock:
                    answer = queue.poll(waiter, demand, deadline, clock.time())
                    if not isinstance(answer, float):
                        admitted = isinstance(answer, Permit) and queue.claim(answer)
                        queue.leave(waiter, clock.time(), admitted)
                        break
                    self._shed(demand, clock.time())
                    timed = queue.front is waiter and answer < inf
                if backend.blocking and self.serves_tasks and not timed:
                    raise_if_loop_running()
                sleeps = timed and answer < deadline
                await waiter.wait(min(answer, deadline), "sleep" if sleeps else "queue limit")
            if self._changes:
                self._emit_changes()
            return answer
        except BaseException:
            with self.lock:
                queue.leave(waiter, clock.time())
            if isinstance(answer, Permit):
                self.release_nowait(answer, None)
            raise

    def lend(self, parent: Permit) -> Permit | None:
        permit = None
        try:
            with self.lock:
                permit = self.queue.lend(parent)
        except BaseException:
            if permit is not None:
                self.release_nowait(permit, None)
            raise
        return permit

    def record_sent(self, permit: Permit) -> None:
        with self.lock:
            self.admission.record_sent(permit, self.clock.time())

    def adjust(self, permit: Permit, real: Amounts) -> None:
        if self.admission.policy.quotas:
            with self.lock:
                self.admission.adjust(permit, real, self.clock.time())
                self.queue.notify(self.clock.time())

    def release_nowait(self, permit: Permit, verdict: Verdict, keep_slot: bool = False) -> bool:
        with self.lock:
            now = self.clock.time()
            owner = None if keep_slot else self.queue.end(permit)
            free_retry = self.admission.release(permit, verdict, now, owner is not permit)
            if owner is not permit and owner is not None:
                self.admission.release(owner, None, now)
            if self.queue.demands:
                self.queue.notify(now)
        if self._changes:
            self._emit_changes()
        return free_retry

    def _shed(self, demand: Demand, now: float) -> None:
        """Bounds the queue, in which this demand has to wait."""
        self.queue.shed(self.admission.policy.max_waiting, now)

    def _emit_changes(self) -> None:
        """Calls the listener outside the lock, so that it may use the guard."""
        with self.lock:
            changes = self._changes.copy()
            self._changes.clear()
        for change in changes:
            self._on_change(change)

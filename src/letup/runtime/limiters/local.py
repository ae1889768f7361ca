"""The limits of one process: admission and its wait queue, behind a lock."""

import threading
from collections.abc import Callable
from math import inf

from letup.core.limits.admission import AdmissionController, Change
from letup.core.limits.breaker import BreakerAction
from letup.core.limits.limit import Amounts, Demand, Limit, Permit, Rejected, ignore
from letup.core.limits.wait_queue import WaitQueue
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.runtime.backends.clocks import Clock
from letup.runtime.limiters.backend import LimiterSnapshot, raise_if_loop_running


class LocalLimiter:
    """A `LimiterBackend` that any mix of threads and event loops may share.

    A signal handler can raise at almost any point, so a method that takes a permit releases it
    again if it is interrupted before it returns.
    """

    def __init__(
        self,
        policy: Policy,
        clock: Clock,
        on_change: Callable[[Change], object] = ignore,
        extra: Limit | None = None,
    ) -> None:
        self.clock = clock
        self._on_change = on_change
        self._changes: list[Change] = []
        self.admission = AdmissionController(policy, self._changes.append, extra)
        self.queue: WaitQueue[Permit] = WaitQueue(self.admission)
        # Re-entrant, since the garbage collector may close an abandoned attempt at any point.
        self.lock = threading.RLock()
        self.serves_tasks = False

    def try_acquire(self, backend: Backend, demand: Demand) -> Permit | None:
        if not backend.blocking:
            self.serves_tasks = True
        answer = None
        try:
            with self.lock:
                if not self.queue.demands:
                    answer = self.admission.try_acquire(self.clock.time(), demand)
            if self._changes:
                self._emit_changes()
            return answer if isinstance(answer, Permit) else None
        except BaseException:
            if isinstance(answer, Permit):
                self.release_nowait(answer, None)
            raise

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
                    queue.shed(self.admission.policy.max_waiting, clock.time())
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

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> Permit | None:
        return self.try_acquire(backend, demand)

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

    def adjust(self, permit: Permit, real: Amounts) -> None:
        if self.admission.quotas is not None:
            with self.lock:
                self.admission.quotas.adjust(permit, real, self.clock.time())
                self.queue.notify(self.clock.time())

    def override_breaker(self, action: BreakerAction, seconds: float) -> None:
        assert self.admission.breaker is not None
        with self.lock:
            self.admission.breaker.override(action, self.clock.time() + seconds)
            self.queue.notify(self.clock.time())
        self._emit_changes()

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

    async def release(
        self, backend: Backend, permit: Permit, verdict: Verdict, keep_slot: bool = False
    ) -> bool:
        return self.release_nowait(permit, verdict, keep_slot)

    async def allow_retry(
        self, backend: Backend, wait: float, free_retry: bool
    ) -> StopReason | None:
        with self.lock:
            return self.admission.allow_retry(self.clock.time(), wait, free_retry)

    def snapshot(self) -> LimiterSnapshot:
        with self.lock:
            admission, now = self.admission, self.clock.time()
            return LimiterSnapshot(
                waiting=len(self.queue.demands),
                breaker=admission.breaker.state if admission.breaker else None,
                concurrency=None if admission.limit == inf else int(admission.limit),
                rate=admission.rate,
                found_limit=admission.found_limit,
                paused=max(admission.paused_until - now, 0.0),
                idle=not self.queue.demands and admission.idle(now),
                quotas=admission.quotas.levels(now) if admission.quotas else None,
            )

    def _emit_changes(self) -> None:
        """Listeners run outside the lock, so that they may use the guard."""
        with self.lock:
            changes = self._changes.copy()
            self._changes.clear()
        for change in changes:
            self._on_change(change)

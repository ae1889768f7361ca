"""The limits of one process: admission and its wait queue, behind a lock."""

import threading
from collections.abc import Callable

from letup.core.limits.admission import AdmissionController, Change
from letup.core.limits.breaker import BreakerAction
from letup.core.limits.limit import Demand, Limit, Permit, ignore
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.runtime.backends.clocks import Clock
from letup.runtime.limiters.backend import LimiterSnapshot
from letup.runtime.limiters.queued import QueuedLimiter


class LocalLimiter(QueuedLimiter[AdmissionController]):
    """The `LimiterBackend` of limits that are kept in this process."""

    lock: "threading.RLock"

    def __init__(
        self,
        policy: Policy,
        clock: Clock,
        on_change: Callable[[Change], object] = ignore,
        extra: Limit | None = None,
    ) -> None:
        changes: list[object] = []
        super().__init__(AdmissionController(policy, changes.append, extra), clock, on_change)
        self._changes, self.lock = changes, threading.RLock()

    def try_acquire(self, backend: Backend, demand: Demand) -> Permit | None:
        if not (self.serves_tasks or backend.blocking):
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

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> Permit | None:
        return self.try_acquire(backend, demand)

    def override_breaker(self, action: BreakerAction, seconds: float) -> None:
        assert self.admission.breaker is not None
        with self.lock:
            self.admission.breaker.override(action, self.clock.time() + seconds)
            self.queue.notify(self.clock.time())
        self._emit_changes()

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
            return LimiterSnapshot.of(self.admission, self.clock.time(), len(self.queue.demands))

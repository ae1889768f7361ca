"""A guard's shared limits, for any mix of threads and event loops."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from contextvars import Context
from math import inf
from time import perf_counter
from weakref import WeakSet

from letup.core.limits.admission import Change
from letup.core.limits.breaker import BreakerAction
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.errors import StoreError
from letup.runtime.backends.base import Backend, run_sync
from letup.runtime.backends.clocks import Clock
from letup.runtime.backends.threads import THREADS
from letup.runtime.limiters.backend import LimiterSnapshot, OnChange, StoreChange
from letup.runtime.limiters.queued import QueuedLimiter
from letup.store.config import SharedConfig
from letup.store.connection.connection import StoreConnection
from letup.store.connection.threads import NoThread
from letup.store.limiter.admission import SharedAdmission
from letup.store.limiter.permit import Pending, SharedPermit
from letup.store.storage import BreakerOverride

_CLOCK = Clock()
_ROUND_TRIP = 0.1
"""The seconds for which a caller that will not queue waits for the store's answer."""
_EMIT_AFTER = 0.05
"""The seconds after which events that no caller has emitted go to a background thread."""


class SharedLimiter(QueuedLimiter[SharedAdmission]):
    """The `LimiterBackend` of all this process's guards with one name, policy and store.

    Callers wait in the same queue as under local limits, and keep their places through an outage.
    """

    def __init__(self, connect: Callable[[], StoreConnection], config: SharedConfig) -> None:
        self._connect, self._config = connect, config
        self._listeners: WeakSet[OnChange] = WeakSet()
        self.join()

    def join(self) -> None:
        """Starts as a new member of the fleet, as a forked child must."""
        self._alone: Demand | None = None  # that of the thread in `try_acquire`
        admission = SharedAdmission(
            self._connect(), self._config, self._upcoming, self._notify, self._add_change, True
        )
        super().__init__(admission, _CLOCK, self._tell_listeners)

    @property
    def lock(self) -> AbstractContextManager[object]:  # type: ignore[override]
        return self.admission.lock

    def add_listener(self, listener: OnChange) -> None:
        with self.lock:
            self._listeners.add(listener)

    def try_acquire(self, backend: Backend, demand: Demand) -> Permit | None:
        """Lets a thread that is alone ask a local store itself, at half the cost of waiting."""
        if not backend.blocking:
            return None
        with self.lock:
            if self.queue.demands or self._alone is not None:
                return None
            try:
                self._alone = demand
                permit = self.admission.try_acquire_here(perf_counter(), demand)
            finally:
                self._alone = None
        self.admission.events.warn()  # such a permit holds no slot, so this may raise
        return permit

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> Permit | Rejected | None:
        self.admission.connection.storage.check_caller(backend)
        self.serves_tasks |= not backend.blocking
        answer = None
        try:
            answer = await super().acquire(backend, demand, deadline)
            with self.lock:
                if not self.queue.demands:  # a caller that gave up may have left its permit
                    self.admission.stop_waiting()
            self.admission.events.warn()
            return answer
        except BaseException:
            if isinstance(answer, Permit):
                self.release_nowait(answer, None)
            self._emit_changes()
            raise

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> Permit | None:
        now = perf_counter()
        if self.admission.must_wait(now, demand):
            return None
        with suppress(StoreError):
            answer = await self.acquire(backend, demand, now + _ROUND_TRIP)
            return answer if isinstance(answer, Permit) else None
        return None

    async def release(
        self, backend: Backend, permit: Permit, verdict: Verdict, keep_slot: bool = False
    ) -> bool:
        overload = self.release_nowait(permit, verdict, keep_slot)
        if isinstance(permit, SharedPermit):
            return (await self._answered(backend, permit.report)).overload
        return overload

    async def allow_retry(
        self, backend: Backend, wait: float, free_retry: bool
    ) -> StopReason | None:
        return (await self._answered(backend, self.admission.check_retry(wait, free_retry))).stop

    def override_breaker(self, action: BreakerAction, seconds: float) -> None:
        self.admission.connection.storage.check_caller(THREADS)
        pending = self.admission.override_breaker(BreakerOverride(action, seconds))
        # An empty context has no cancel token, which would end the wait early.
        Context().run(run_sync, self._answered(THREADS, pending))
        with self.lock:
            self.queue.notify(perf_counter())
        self.admission.raise_if_lost()
        self.admission.events.warn()

    def snapshot(self) -> LimiterSnapshot:
        with self.lock:
            limits, waiting = self.admission.snapshot(perf_counter()), len(self.queue.demands)
            return limits._replace(waiting=waiting, idle=limits.idle and not waiting)

    def _shed(self, demand: Demand, now: float) -> None:
        """Sheds only callers that wait for the limits. All of them queue for their round trip."""
        most = self._config.policy.max_waiting
        if most is not None and self.admission.must_wait(now, demand):
            self.queue.shed(most + self.admission.untaken, now)

    async def _answered(self, backend: Backend, pending: Pending) -> Pending:
        waiter = backend.waiter(self.clock)
        pending.wake = waiter.wake
        while not pending.done:
            await waiter.wait(inf, "sleep")
        self._emit_changes()
        return pending

    def _upcoming(self) -> Iterator[Demand]:
        queue = self.queue
        if self._alone is not None:
            yield self._alone
        if queue.front is not None:
            yield queue.demands[queue.front]
        yield from (queue.demands[it] for it in queue.in_order() if it is not queue.front)

    def _notify(self) -> None:
        """Has the front of the queue poll again, if only to learn that its wait is pointless."""
        queue, now = self.queue, perf_counter()
        queue.notify(now)
        if queue.front is not None:
            queue.front.wake()
            self._shed(queue.demands[queue.front], now)

    def _add_change(self, change: Change | StoreChange) -> None:
        self._changes.append(change)
        with suppress(NoThread):
            events = self.admission.connection.threads.events
            events.call(self._emit_changes, perf_counter() + _EMIT_AFTER)

    def _tell_listeners(self, change: Change | StoreChange) -> None:
        with self.lock:
            listeners = list(self._listeners)
        for listener in listeners:
            listener(change)

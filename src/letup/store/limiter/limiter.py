"""A guard's shared limits, for any mix of threads and event loops.

Callers wait in the same `WaitQueue` as under local limits. When the one at the front finds that a
permit may be available, the I/O thread requests permits for it and for those behind it. Pending
releases and retries go in the same round trip. So a process costs the server the same however many
of its callers wait.
"""

import asyncio
import sys
import threading
from _thread import RLock
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from math import inf
from time import perf_counter
from typing import Any, Generic, Never, TypeVar
from weakref import WeakSet

from letup.core.limits.admission import Change
from letup.core.limits.breaker import BreakerAction
from letup.core.limits.limit import Amounts, Demand, Permit, Rejected
from letup.core.limits.wait_queue import Waiter, WaitQueue
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.errors import StoreError
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.runtime.backends.detect import running_loop
from letup.runtime.backends.threads import THREADS
from letup.runtime.limiters.backend import (
    LimiterSnapshot,
    OnChange,
    StoreChange,
    raise_if_loop_running,
)
from letup.store.config import StoreConfig
from letup.store.connection.connection import Connection
from letup.store.connection.failures import NoThread
from letup.store.limiter.prefetch import SparePermits
from letup.store.limiter.remote_admission import RemoteAdmission
from letup.store.limiter.session import Session
from letup.store.limiter.threadless import ThreadlessFallback
from letup.store.protocol import (
    UNTIL_CLOSED,
    Adjustment,
    BreakerOverride,
    Release,
    Reply,
    Retry,
    SharedPermit,
)

# A script blocks the whole server while it runs, so one request is kept small.
_MAX_DEMANDS = 64
_MAX_RELEASES = 1000

_ROUND_TRIP = 0.1
"""The seconds for which a caller that will not queue waits for the server's answer."""

Item = TypeVar("Item")
Body = TypeVar("Body", Release, Retry)


@dataclass(slots=True)
class _Pending(Generic[Body]):
    """A release or a retry for the next round trip.

    Attributes:
        loop: The event loop of the caller, or None for a thread.
        waiter: Woken when the reply has come, if the caller waits for it.
        stop: The reason, if a retry is not allowed.
    """

    body: Body
    loop: object
    waiter: Waiter | None = None
    done: bool = False
    stop: StopReason | None = None


class RedisLimiter:
    """The `LimiterBackend` of all this process's guards with one name, policy and store.

    Args:
        reopen: Returns the limiter that replaces this one in a forked child.

    Attributes:
        forked: True in a forked child, where this limiter's slots and sockets are the parent's.
            Only calls that were under way at the fork still use it.
    """

    def __init__(
        self,
        config: StoreConfig,
        connection: Connection,
        name: str,
        policy: Policy,
        reopen: Callable[[], "RedisLimiter"],
    ) -> None:
        self.forked = self._sending = self._serves_tasks = False
        self._connection, self._policy, self._reopen = connection, policy, reopen
        self._session = Session(config, connection, name, policy, self._on_update, True)
        self._admission = RemoteAdmission(self._session, self._send_soon)
        self._threadless = ThreadlessFallback(
            config, name, policy, self._session, self._emit_events
        )
        self._queue: WaitQueue[Never] = WaitQueue(self._admission)
        rate_alone = not (self._session.sends_releases or policy.budget or policy.quotas)
        self._spare = SparePermits(policy.rate if policy.rate and rate_alone else 0)
        self._answers: dict[Waiter, SharedPermit | Rejected | StoreError] = {}
        self._releases: deque[_Pending[Release]] = deque()
        self._retries: deque[_Pending[Retry]] = deque()
        self._adjustments: deque[Adjustment] = deque()
        self._listeners: WeakSet[OnChange] = WeakSet()
        # Re-entrant, since the garbage collector may close an abandoned attempt at any point.
        # It is shared between OS threads, so it must not be the lock that gevent patches in.
        self._lock = RLock()
        self._listeners_lock = threading.RLock()

    def add_listener(self, listener: OnChange) -> None:
        with self._listeners_lock:
            self._listeners.add(listener)

    def try_acquire(self, backend: Backend, demand: Demand) -> SharedPermit | None:
        if self.forked or sys.is_finalizing():  # the I/O thread may have ended with the lock held
            return None
        self._connection.transport.accept(backend)
        with self._lock:
            granted = not self._queue.demands and self._spare.take(perf_counter())
        return SharedPermit(demand, self._session.member, {}) if granted else None

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> SharedPermit | Permit | Rejected | None:
        if self.forked:
            return await self._reopen().acquire(backend, demand, deadline)
        self._connection.transport.accept(backend)
        self._serves_tasks |= not backend.blocking
        try:
            queue, waiter = self._queue, self._connection.io.waiter(backend)
        except NoThread as failure:
            return await self._threadless.fall_back(failure).acquire(backend, demand, deadline)
        answer: SharedPermit | Rejected | StoreError | None = None
        try:
            while True:
                with self._lock:
                    if (answer := self._answers.pop(waiter, None)) is not None:
                        break
                    until = queue.poll(waiter, demand, deadline, perf_counter())
                    if not isinstance(until, float):
                        queue.leave(waiter, perf_counter())
                        answer = until
                        break
                    self._shed(demand)
                    behind_others = queue.front is not waiter or self._session.parked
                if backend.blocking and self._serves_tasks and behind_others:
                    raise_if_loop_running()
                await waiter.wait(min(until, deadline), "sleep")
            self._emit_events()
            self._session.events.warn()
            if isinstance(answer, StoreError):
                raise answer
            return answer
        except BaseException:
            with self._lock:
                queue.leave(waiter, perf_counter())
                answer = self._answers.pop(waiter, answer)
            if isinstance(answer, SharedPermit):
                self._give_back(answer)
            elif self._admission.requested:
                self._send_soon()  # an interrupt may have come before the I/O thread was woken
            raise

    async def acquire_if_free(
        self, backend: Backend, demand: Demand
    ) -> SharedPermit | Permit | None:
        if self._is_threadless():
            return self._threadless.limiter.try_acquire(backend, demand)
        if not self.forked and self._must_wait(demand):
            return None
        with suppress(StoreError):
            answer = await self.acquire(backend, demand, perf_counter() + _ROUND_TRIP)
            return answer if isinstance(answer, SharedPermit | Permit) else None
        return None

    def lend(self, parent: Permit) -> Permit | None:
        if _is_local(parent):
            return self._threadless.limiter.lend(parent)
        with self._lock:
            return self._queue.lend(parent)

    def adjust(self, permit: SharedPermit | Permit, real: Amounts) -> None:
        limiter = self._reopen() if self.forked else self
        if not isinstance(permit, SharedPermit):
            self._threadless.limiter.adjust(permit, real)
        elif permit.charged and permit.member == limiter._session.member:
            limiter._adjustments.append(Adjustment(permit, real))
            limiter._send_soon()

    def override_breaker(self, action: BreakerAction, seconds: float) -> None:
        self._connection.transport.accept(THREADS)
        override = BreakerOverride(action, min(seconds, UNTIL_CLOSED))
        try:
            self._connection.io.run(self._session.override_breaker(override))
        except NoThread as failure:
            self._threadless.fall_back(failure).override_breaker(action, seconds)
            return
        with self._lock:
            self._queue.notify(perf_counter())
        self._emit_events()

    def release_nowait(
        self, permit: SharedPermit | Permit, verdict: Verdict, keep_slot: bool = False
    ) -> None:
        if _is_local(permit):
            self._threadless.limiter.release_nowait(permit, verdict, keep_slot)
            return
        keep_slot = keep_slot or not self._end(permit)
        if isinstance(permit, SharedPermit) and (limiter := self._limiter_to_notify(permit)):
            limiter._releases.append(_Pending(Release(permit, verdict, keep_slot), running_loop()))
            limiter._send_soon()

    async def release(
        self,
        backend: Backend,
        permit: SharedPermit | Permit,
        verdict: Verdict,
        keep_slot: bool = False,
    ) -> bool:
        if not isinstance(permit, SharedPermit):
            return self._threadless.limiter.release_nowait(permit, verdict, keep_slot)
        keep_slot = keep_slot or not self._end(permit)
        if limiter := self._limiter_to_notify(permit):
            with suppress(NoThread):  # the slot is freed when the lease ends
                await limiter._submit(
                    backend, limiter._releases, Release(permit, verdict, keep_slot)
                )
        return permit.free_retry

    async def allow_retry(
        self, backend: Backend, wait: float, free_retry: bool
    ) -> StopReason | None:
        if not self._session.checks_retries:
            return None
        limiter = self._reopen() if self.forked else self
        try:
            return await limiter._submit(backend, limiter._retries, Retry(wait, free_retry))
        except NoThread:
            return await limiter._threadless.limiter.allow_retry(backend, wait, free_retry)

    def snapshot(self) -> LimiterSnapshot:
        if self._is_threadless():
            return self._threadless.limiter.snapshot()
        session, last = self._session, self._session.last
        return LimiterSnapshot(
            waiting=len(self._queue.demands),
            breaker=last.breaker,
            concurrency=None if last.concurrency == inf else int(last.concurrency),
            rate=last.rate or self._policy.rate,
            found_limit=last.found_limit,
            paused=max(session.last_at + last.paused - perf_counter(), 0.0),
            idle=not self._queue.demands and session.idle(),
            quotas=last.quotas,
        )

    def _end(self, permit: Permit) -> bool:
        """Tells the queue that an attempt is over. Returns whether its own slot is to be freed."""
        if self.forked or sys.is_finalizing():
            return True
        with self._lock:
            owner = self._queue.end(permit)
            if owner is not permit:
                self._queue.notify(perf_counter())
        if owner is not permit and owner is not None:
            self.release_nowait(owner, None)
        return owner is permit

    def _is_threadless(self) -> bool:
        return self._threadless.used and not self._connection.io.running

    def _must_wait(self, demand: Demand) -> bool:
        """Whether the server's last reply shows that the demand cannot be granted now."""
        return perf_counter() < self._session.ready_at(demand)

    def _shed(self, demand: Demand) -> None:
        """Every caller queues for its round trip, and that alone is no reason to shed it."""
        if self._policy.max_waiting is not None and self._must_wait(demand):
            self._queue.shed(self._policy.max_waiting, perf_counter())

    def _give_back(self, permit: SharedPermit) -> None:
        """Releases and refunds a permit whose caller has stopped waiting for it."""
        self.adjust(permit, dict.fromkeys(permit.charged, 0))
        self.release_nowait(permit, None)

    def _limiter_to_notify(self, permit: SharedPermit) -> "RedisLimiter | None":
        """None if the server needs no release, or if the permit is the parent process's."""
        limiter = self._reopen() if self.forked else self
        session = limiter._session
        return limiter if session.sends_releases and permit.member == session.member else None

    async def _submit(
        self, backend: Backend, pending: deque[_Pending[Body]], body: Body
    ) -> StopReason | None:
        """Adds to the next round trip, and waits for its reply."""
        waiter = self._connection.io.waiter(backend)
        pending.append(item := _Pending(body, waiter.loop, waiter))
        self._send_soon()
        while not item.done:
            await waiter.wait(inf, "sleep")
        self._emit_events()
        return item.stop

    def _send_soon(self) -> None:
        self._connection.io.call(self._start_sender)

    def _emit_events(self) -> None:
        self._session.events.emit(self._emit_change)

    def _emit_change(self, change: Change | StoreChange) -> None:
        with self._listeners_lock:
            listeners = list(self._listeners)
        for listener in listeners:
            listener(change)

    # The methods below run on the I/O thread.

    def _start_sender(self) -> None:
        if not self._sending:
            self._sending = True
            # A release that is not sent before the exit would hold its slot for a whole lease.
            self._connection.io.spawn(self._send_pending(), delays_exit=True)

    async def _send_pending(self) -> None:
        try:
            while True:
                if (
                    self._releases
                    or self._retries
                    or self._adjustments
                    or self._admission.requested
                ):
                    await self._round_trip()
                elif self._session.position and not self._queue.demands:
                    await self._session.leave_queue()
                    self._on_update()
                else:
                    return
        finally:
            self._sending = False

    async def _round_trip(self) -> None:
        releases, retries = _take(self._releases), _take(self._retries)
        with self._lock:
            demands, spare = self._next_demands(releases), self._spare.wanted(perf_counter())
        reply, permits = await self._session.round_trip(
            [item.body for item in releases],
            [item.body for item in retries],
            [*demands.values()],
            spare,
            _take(self._adjustments),
        )
        for retry, stop in zip(retries, reply.stops, strict=True):
            retry.stop = StopReason[stop] if stop else None
        with self._lock:
            woken = self._answer(list(demands), reply, permits) if demands else []
            self._queue.notify(perf_counter())
        finished: list[_Pending[Any]] = [*releases, *retries]
        for item in finished:
            item.done = True
            woken += [item.waiter] if item.waiter else []
        for waiter in woken:
            waiter.wake()
        if not woken:
            self._emit_in_background()

    def _next_demands(self, releases: list[_Pending[Release]]) -> dict[Waiter, Demand]:
        """The waiters to request permits for, in order.

        A permit would be wasted on a task whose event loop has stopped. So it is requested only
        for threads, and for tasks of a loop that has just polled or released.
        """
        queue, front = self._queue, self._queue.front
        loops = {item.loop for item in releases} | {None}
        if front and self._admission.requested:
            loops.add(front.loop)
        elif not (releases and self._session.parked):  # else the freed slot can be reused at once
            front = None
        if front is None or front.loop not in loops:
            self._admission.requested = False
            return {}
        running = takewhile(lambda waiter: waiter.loop in loops, queue.in_order())
        return {it: queue.demands[it] for it in (front, *islice(running, _MAX_DEMANDS))}

    def _answer(
        self, waiters: list[Waiter], reply: Reply, permits: list[SharedPermit]
    ) -> list[Waiter]:
        """Gives out a reply's permits or its denial, and returns the waiters that got one."""
        queue = self._queue
        answers: dict[Waiter, SharedPermit | Rejected | StoreError] = {}
        for waiter, permit in zip(waiters, permits, strict=False):
            if waiter in queue.demands and queue.claim(permit):
                answers[waiter] = permit
            else:
                self._give_back(permit)
        if len(permits) < len(waiters):
            for waiter in queue.demands:
                if (denial := self._session.denial(reply)) is None:
                    break
                answers.setdefault(waiter, denial)
        for waiter in answers:
            queue.leave(waiter, perf_counter(), admitted=True)
        self._answers.update(answers)
        if queue.front is not None:
            self._shed(queue.demands[queue.front])
        self._spare.refill(reply.spare, perf_counter())
        self._admission.requested = False
        if queue.front is not None:
            queue.front.wake()  # the reply may show that its wait is pointless
        return list(answers)

    def _on_update(self) -> None:
        with self._lock:
            self._queue.notify(perf_counter())
        self._emit_in_background()

    def _emit_in_background(self) -> None:
        if self._session.events.changes:
            asyncio.get_running_loop().run_in_executor(None, self._emit_events)


def _is_local(permit: Permit) -> bool:
    """Whether the permit, or the one whose slot it has, is the threadless fallback's."""
    while type(permit) is Permit and permit.demand.parent and not permit.demand.needs_slot:
        permit = permit.demand.parent
    return not isinstance(permit, SharedPermit)


def _take(pending: deque[Item]) -> list[Item]:
    return [pending.popleft() for _ in range(min(len(pending), _MAX_RELEASES))] if pending else []

"""A concurrency limit and a rate limit on their own, without retries."""

import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from threading import get_ident
from types import FrameType
from weakref import WeakSet

from letup.copies.copies import Copies
from letup.core.limits.limit import FIRST, Demand, Permit
from letup.errors import DeadlineExceeded, bad_value
from letup.policy import Policy
from letup.policy.units import Rate, number
from letup.policy.validation import count
from letup.runtime.backends import clocks
from letup.runtime.backends.base import Backend, run_sync
from letup.runtime.backends.detect import async_backend
from letup.runtime.backends.threads import THREADS
from letup.runtime.deadlocks.graph import HolderFields, Runner
from letup.runtime.deadlocks.watch import this_runner, watched_acquire
from letup.runtime.limiters.local import LocalLimiter
from letup.runtime.scope import nearest_deadline

Start = tuple[LocalLimiter, Permit]

_blocks: ContextVar[tuple[Start, ...]] = ContextVar("letup.rate_limiter_blocks", default=())
"""The blocks of rate limiters that the running code is in."""

_Block = tuple[Permit, Runner, "_Block | None"]
"""A `Limiter`'s block, and the one around it in the same frame. A slot from `acquire` has none."""

_ASYNC = object()
"""Tells `__exit__` that `__aexit__` is between it and the frame of the block."""


class Limiter:
    """Limits how many callers are inside a block at once, first come first served.

    It replaces `asyncio.BoundedSemaphore`, but belongs to no event loop: tasks of asyncio or trio
    use `async with`, threads use `with`, and all of them share the one limit. A forked child and a
    pickled copy have the same limit, with every slot free.

    Args:
        n: The number of slots.

    Raises:
        PolicyError: `n` is not a whole number of 1 or more.

    Example:
        >>> limiter = Limiter(2)
        >>> with limiter:
        ...     limiter.in_flight
        1
    """

    def __init__(self, n: int) -> None:
        self._reset(count("limit", n, least=1), held_at_fork=0)
        _limiters.add(self)

    @property
    def limit(self) -> int:
        """The number of slots."""
        return int(self._local.admission.limit)

    @property
    def in_flight(self) -> int:
        """The slots that are held, or are about to go to a waiter."""
        with self._local.lock:
            held = self._local.admission.in_flight
            return max(held, min(held + len(self._local.queue.demands), self.limit))

    @property
    def waiting(self) -> int:
        """The callers for whom no slot is free."""
        with self._local.lock:
            return self._local.admission.in_flight + len(self._local.queue.demands) - self.in_flight

    def locked(self) -> bool:
        """Returns True if no slot is free for a new caller."""
        return self.in_flight >= self.limit

    def resize(self, n: int) -> None:
        """Changes the limit. Lowering it interrupts nobody: it applies as slots are released.

        Args:
            n: The new number of slots.

        Raises:
            PolicyError: `n` is not a whole number of 1 or more.
        """
        slots, local = count("limit", n, least=1), self._local
        with local.lock:
            local.admission.concurrency.slots = slots
            local.queue.notify(local.clock.time())

    async def acquire(self) -> bool:
        """Waits for a slot. Give it back with `release`, in a `finally`.

        Returns:
            True, as a semaphore does.

        Raises:
            DeadlineExceeded: An enclosing `letup.deadline` ran out first.
        """
        await self._take_slot(async_backend())
        return True

    def release(self) -> None:
        """Frees a slot.

        Raises:
            ValueError: No slot is held.
        """
        self.__exit__()

    async def __aenter__(self) -> None:
        frame, loop = sys._getframe(1), async_backend()
        runner = this_runner(loop)
        permit = self._try_acquire(loop) or await self._take_slot(loop)
        self._entered[frame] = permit, runner, self._entered.get(frame)

    async def __aexit__(self, *_: object) -> None:
        self.__exit__(_ASYNC)

    def __enter__(self) -> None:
        frame, runner = sys._getframe(1), get_ident()
        permit = self._try_acquire(THREADS) or run_sync(self._take_slot(THREADS))
        try:
            self._entered[frame] = permit, runner, self._entered.get(frame)
        except BaseException:
            self.release()
            raise

    def __exit__(self, kind: object = None, *_: object) -> None:
        # The slot is freed before any call is made, since an interrupt could be raised in one.
        local = self._local
        with local.lock:
            if local.admission.in_flight:
                local.admission.in_flight -= 1
            elif self._held_at_fork:
                self._held_at_fork -= 1
            else:
                raise ValueError("Limiter released more often than it was acquired")
            try:
                frame = sys._getframe(2 if kind is _ASYNC else 1)
                if (block := self._entered.pop(frame, None)) is None:
                    self._entered.clear()  # it is not known whose slot this was
                elif block[2] is not None:
                    self._entered[frame] = block[2]
                if local.queue.demands:
                    local.queue.notify(local.clock.time())
            except BaseException:
                self._entered.clear()
                local.queue.notify(local.clock.time())
                raise

    def __reduce__(self) -> tuple[type["Limiter"], tuple[int]]:
        return type(self), (self.limit,)

    def __repr__(self) -> str:
        return f"<Limiter {self.in_flight} of {self.limit} in flight, {self.waiting} waiting>"

    def _try_acquire(self, backend: Backend) -> Permit | None:
        self._local.clock = clocks.current  # slots outlast `virtual_time`: only the clock changes
        return self._local.try_acquire(backend, FIRST)

    async def _take_slot(self, backend: Backend) -> Permit:
        deadline, local = nearest_deadline(), self._local
        answer = self._try_acquire(backend) or await watched_acquire(
            local, backend, FIRST, deadline, "a Limiter", own=self._holders
        )
        if not isinstance(answer, Permit):
            raise _too_late(deadline, "a slot")
        return answer

    def _holders(self) -> Iterator[HolderFields]:
        block: _Block | None
        with self._local.lock:
            entered = self._entered.copy()
        for frame, block in entered.items():
            while block is not None:
                permit, runner, block = block
                yield self._local, permit, runner, None, frame

    def _reset(self, slots: int, held_at_fork: int) -> None:
        self._local = LocalLimiter(Policy(concurrency=slots), clocks.current)
        self._local.serves_tasks = True
        self._held_at_fork = held_at_fork
        self._entered: dict[FrameType, _Block] = {}


class RateLimiter:
    """Spaces starts evenly, first come first served.

    Threads and tasks of asyncio or trio all share the one rate, and so do the copies that a fork, a
    pickle or a process pool makes on this machine.

    Args:
        rate: Starts per second, or text such as `"600/min"`.
        burst: How many starts may go together after a quiet time.

    Raises:
        PolicyError: The rate or the burst is not valid.

    Example:
        >>> limiter = RateLimiter("100/s")
        >>> for page in range(3):
        ...     limiter.wait()
    """

    def __init__(self, rate: Rate, burst: int = 1) -> None:
        policy = self._policy = Policy(rate=rate, burst=burst)
        if policy.rate is None:
            raise bad_value("rate", rate, "give a rate such as 100/s")
        copies = Copies([policy])
        self._locals = copies.states(None, _new_rate, (policy, copies))

    async def acquire(self, cost: float = 1) -> None:
        """Suspends the task until it may start. `async with` does the same, at a cost of 1.

        Args:
            cost: How many starts to take, as for a limit on tokens or bytes.

        Raises:
            PolicyError: `cost` is larger than the burst.
            DeadlineExceeded: The wait would outlast an enclosing `letup.deadline`.
        """
        _end(await self._acquire(async_backend(), cost))

    def wait(self, cost: float = 1) -> None:
        """Blocks the thread until it may start. `with` does the same, at a cost of 1.

        Args:
            cost: How many starts to take, as for a limit on tokens or bytes.

        Raises:
            PolicyError: `cost` is larger than the burst.
            DeadlineExceeded: The wait would outlast an enclosing `letup.deadline`.
        """
        _end(run_sync(self._acquire(THREADS, cost)))

    async def __aenter__(self) -> None:
        _blocks.set((*_blocks.get(), await self._acquire(async_backend(), 1)))

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __enter__(self) -> None:
        _blocks.set((*_blocks.get(), run_sync(self._acquire(THREADS, 1))))

    def __exit__(self, *_: object) -> None:
        if blocks := _blocks.get():  # there are none if the block is left from another context
            _blocks.set(blocks[:-1])
            _end(blocks[-1])

    def __repr__(self) -> str:
        return f"<RateLimiter {self._policy.rate:g}/s, burst {self._policy.burst}>"

    async def _acquire(self, backend: Backend, cost: float) -> Start:
        demand = FIRST if cost == 1 else Demand(cost=number("cost", cost))
        if demand.cost > (burst := self._policy.burst):
            fix = f"that is more than burst={burst}, so the call could never start; raise burst"
            raise bad_value("cost", cost, fix)
        local = self._locals.get()
        permit = local.try_acquire(backend, demand)
        return local, permit or await _wait(local, backend, demand)


def _new_rate(settings: tuple[Policy, Copies], clock: clocks.Clock) -> LocalLimiter:
    policy, copies = settings
    copies.add(local := LocalLimiter(policy, clock), "rate")
    return local


def _end(start: Start) -> None:
    """Tells the rate that a request has arrived by now, however slow its connection was."""
    local, permit = start
    local.release_nowait(permit, None)


async def _wait(local: LocalLimiter, backend: Backend, demand: Demand) -> Permit:
    deadline = nearest_deadline()
    if not isinstance(permit := await local.acquire(backend, demand, deadline), Permit):
        raise _too_late(deadline, "the rate limit")
    return permit


def _too_late(deadline: float, what: str) -> DeadlineExceeded:
    error = DeadlineExceeded(f"the deadline leaves no time to wait for {what}")
    error._expired = deadline
    return error


_limiters: WeakSet[Limiter] = WeakSet()


def _after_fork() -> None:
    """Frees every slot in a forked child, which may still leave a block that it is in."""
    for limiter in _limiters:
        limiter._reset(limiter.limit, limiter._held_at_fork + limiter._local.admission.in_flight)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""A clock that jumps to the next of letup's waits whenever nothing else is running.

It jumps only for a sleep. A time limit is there in case real work hangs, so it fires when the clock
is moved past it, or when as much real time has gone by. Nor does the clock jump past the timeout
of an attempt that is busy with real work, since such work takes no virtual time.
"""

import heapq
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count
from math import inf
from time import perf_counter

from letup.policy.units import Duration, duration
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.clocks import Callback, Clock, Purpose, Timer, TimerLoop
from letup.runtime.backends.detect import async_backend
from letup.runtime.backends.threads import THREADS
from letup.runtime.scope import Scope, enclosing

_QUIET_TIME = 0.002
"""The real seconds that other threads get between jumps, as they cannot be seen to be idle."""


class _VirtualTimer:
    """A virtual timer, with the scopes of the code that set it."""

    def __init__(self, clock: "VirtualClock", purpose: Purpose, callback: Callback) -> None:
        self.clock, self.purpose, self.callback = clock, purpose, callback
        self.scopes = enclosing()
        self.fired = self.cancelled = False
        self.in_real_time: Timer | None = None

    def cancel(self) -> None:
        self.clock._remove(self)
        if self.in_real_time is not None:
            self.in_real_time.cancel()


class VirtualClock(Clock):
    """The clock that `virtual_time` gives, for a test to read and to move.

    Attributes:
        waits: The seconds of every backoff so far, in order.

    Example:
        >>> with virtual_time() as clock:
        ...     clock.sleep("1h")
        >>> clock.now
        3600.0
    """

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.virtual = True
        self.time = lambda: self._now
        began = self.unix_time()
        self.unix_time = lambda: began + self._now
        self.waits: list[float] = []
        self._now = 0.0
        self._timers: list[tuple[float, int, _VirtualTimer]] = []
        self._order = count()
        self._sleepers = self._waking = 0
        self._waits_inside: Counter[Scope] = Counter()
        self._watched: set[TimerLoop] = set()
        self._unrelated_threads = set(threading.enumerate()) - {threading.current_thread()}
        self._last_activity = perf_counter()

    @property
    def now(self) -> float:
        """The virtual seconds since the block began."""
        return self._now

    def advance(self, seconds: Duration) -> None:
        """Moves the time on at once, as if that much work had been done.

        Args:
            seconds: A number, a timedelta, or text such as `"5min"`.
        """
        with self.lock:
            self._move_to(self._now + duration("seconds", seconds))

    def sleep(self, seconds: Duration) -> None:
        """Simulates slow work in a thread. Unlike with `advance`, several sleeps can overlap.

        Args:
            seconds: A number, a timedelta, or text such as `"5min"`.
        """
        run_sync(THREADS.sleep(duration("seconds", seconds), self))

    async def asleep(self, seconds: Duration) -> None:
        """Simulates slow work in a task of asyncio or trio. Several sleeps can overlap.

        Args:
            seconds: A number, a timedelta, or text such as `"5min"`.
        """
        await async_backend().sleep(duration("seconds", seconds), self)

    def record_backoff(self, seconds: float) -> None:
        self.waits.append(seconds)

    def block(self, signal: "threading.Lock", until: float, purpose: Purpose) -> None:
        def wake() -> None:
            with suppress(RuntimeError):  # woken already
                signal.release()

        self._unrelated_threads.discard(threading.current_thread())
        timer = self._add(until, purpose, wake)
        try:
            if purpose == "sleep":
                while not signal.acquire(timeout=0 if self._jump() else _QUIET_TIME):
                    pass
            elif not signal.acquire(timeout=min(max(until - self._now, 0), threading.TIMEOUT_MAX)):
                self._run_out(until)
        finally:
            timer.cancel()

    def timer(self, loop: TimerLoop, when: float, callback: Callback, purpose: Purpose) -> Timer:
        def fire() -> None:
            loop.call_threadsafe(lambda: timer.cancelled or callback())

        timer = self._add(when, purpose, fire)
        if purpose != "sleep":
            if when < inf:
                timer.in_real_time = loop.call_later(when - self._now, partial(self._run_out, when))
        elif loop not in self._watched:
            self._watched.add(loop)
            self._watch(loop)
        return timer

    def _watch(self, loop: TimerLoop) -> None:
        """Jumps each time that the loop is idle, for as long as anything sleeps."""

        def on_idle() -> None:
            if not self._sleepers:
                self._watched.discard(loop)
            elif self._jump():
                self._watch(loop)
            else:
                loop.call_later(_QUIET_TIME, partial(self._watch, loop))

        loop.call_when_idle(on_idle)

    def _add(self, when: float, purpose: Purpose, callback: Callback) -> _VirtualTimer:
        timer = _VirtualTimer(self, purpose, callback)
        with self.lock:
            self._count(timer, +1)
            if when < inf:
                heapq.heappush(self._timers, (when, next(self._order), timer))
            self._move_to(self._now)
        return timer

    def _remove(self, timer: _VirtualTimer) -> None:
        with self.lock:
            if not timer.cancelled:
                timer.cancelled = True
                self._waking -= timer.fired
                self._count(timer, -1)

    def _count(self, timer: _VirtualTimer, change: int) -> None:
        if timer.purpose == "timeout":
            return
        self._last_activity = perf_counter()
        self._sleepers += change * (timer.purpose == "sleep")
        for scope in timer.scopes:
            self._waits_inside[scope] += change
            if not self._waits_inside[scope]:
                del self._waits_inside[scope]

    def _jump(self) -> bool:
        """Moves to the next timer, if other threads are idle and no real work would be cut off."""
        with self.lock:
            while self._timers and self._timers[0][2].cancelled:
                heapq.heappop(self._timers)
            if not self._timers or not self._threads_are_idle():
                return False
            when, _, timer = self._timers[0]
            if timer.purpose == "timeout" and timer.scopes[0] not in self._waits_inside:
                return False
            self._move_to(when)
            return True

    def _threads_are_idle(self) -> bool:
        others = set(threading.enumerate()) - self._unrelated_threads - {threading.current_thread()}
        quiet = perf_counter() - self._last_activity
        # A timer that has fired may belong to a blocked loop, so the wait for it is bounded too.
        return not others or quiet >= _QUIET_TIME * (100 if self._waking else 1)

    def _run_out(self, when: float) -> None:
        with self.lock:
            self._move_to(max(when, self._now))

    def _move_to(self, when: float) -> None:
        self._now = when
        while self._timers and self._timers[0][0] <= when:
            _, _, timer = heapq.heappop(self._timers)
            if not timer.cancelled:
                timer.fired = True
                self._waking += 1
                self._last_activity = perf_counter()
                timer.callback()

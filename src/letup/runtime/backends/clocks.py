"""The runtime's source of time and randomness, and state that belongs to one clock.

`current` is replaced inside `virtual_time` and in a forked child. Guards then start afresh.
"""

import os
import sys
import threading
from collections.abc import Callable
from math import inf
from random import Random
from time import perf_counter, sleep, time
from typing import Any, Generic, Literal, Protocol, TypeVar
from weakref import WeakSet

Callback = Callable[[], object]
Purpose = Literal["sleep", "queue limit", "timeout"]
"""Why a timer is set. A sleep is meant to run out; the others are in case nothing else happens."""

_LONGEST_TIMER = 86_400.0  # every platform accepts this; a longer wait is made in several parts


class Timer(Protocol):
    """A callback that is set for a time."""

    def cancel(self) -> None: ...


class TimerLoop(Protocol):
    """What a clock needs from an event loop."""

    def call_later(self, delay: float, callback: Callback) -> Timer: ...

    def call_threadsafe(self, callback: Callback) -> None:
        """Calls back on the loop, from any thread. It does nothing if the loop has ended."""

    def call_when_idle(self, callback: Callback) -> None:
        """Calls back once no task is ready to run."""


class Clock:
    """Real time. It is `perf_counter` because `monotonic` has 16 ms steps on Windows."""

    def __init__(self, seed: int | None = None) -> None:
        self.virtual = False
        self.time: Callable[[], float] = perf_counter
        self.unix_time: Callable[[], float] = time
        """For times that are saved, and must mean the same to another process."""
        self.draw = Random(seed).random
        self.lock = threading.RLock()
        self.retired = False

    def block(self, signal: "threading.Lock", until: float, purpose: Purpose) -> None:
        """Blocks this thread until `signal` is released or the time comes. It may end early."""
        seconds = min(max(until - self.time(), 0), _LONGEST_TIMER)
        if purpose == "sleep" and sys.is_finalizing():  # Python 3.15 then refuses to wait on a lock
            sleep(seconds)
        else:
            signal.acquire(timeout=seconds)

    def timer(
        self, loop: TimerLoop, when: float, callback: Callback, purpose: Purpose
    ) -> Timer | None:
        """Calls back on `loop` at the time `when`."""
        return None if when == inf else loop.call_later(when - self.time(), callback)

    def record_backoff(self, seconds: float) -> None:
        """Records that a backoff begins. Only a virtual clock keeps the record."""


current = Clock()


class Timed(Protocol):
    """State that is valid under one clock."""

    clock: Clock


State = TypeVar("State", bound=Timed)


class PerClock(Generic[State]):
    """Holds a state for each clock in use. `latest` is the last one handed out."""

    __slots__ = ("__weakref__", "_known", "_make", "latest")

    def __init__(self, make: Callable[[Clock], State]) -> None:
        self._make = make
        self.latest = make(current)
        self._known = [self.latest]

    def get(self) -> State:
        state, clock = self.latest, current
        if state.clock is clock:
            return state
        with clock.lock:
            self._known = [known for known in self._known if not known.clock.retired]
            for state in self._known:
                if state.clock is clock:
                    break
            else:
                state = self._make(clock)
                self._known.append(state)
            self.latest = state
            return state


_lock_owners: WeakSet[Any] = WeakSet()


def renew_lock_after_fork(owner: Any) -> None:
    """Gives `owner` a new `_lock` in a forked child, which lacks the thread that may hold it."""
    _lock_owners.add(owner)


def _after_fork() -> None:
    """Gives a child a new clock, so that it has none of its parent's slots or random draws."""
    global current
    current.retired = True
    current = Clock()
    for owner in _lock_owners:
        owner._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

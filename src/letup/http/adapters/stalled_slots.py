"""Frees the slots of streamed responses that nobody reads, when other requests wait for them.

A dropped response frees its slot when Python frees it. In a reference cycle, as after a `break` out
of a model SDK's stream, that takes the garbage collector, which an idle program never runs. So a
response keeps its slot only for as long as it is being read. It stays readable afterwards.
"""

import threading
import time
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from letup.runtime.backends.clocks import Clock, PerClock
from letup.runtime.state import GuardState

STALL_SECONDS = 5.0
"""How long a response may go unread while requests wait."""
CHECKS = 10
"""How often a response is looked at in that time."""


@dataclass
class HeldSlot:
    """The slot of one response.

    Attributes:
        free: The response's finalizer, which frees the slot.
        bytes_read: Gives how much of a response has been read, or `None` during a read.
        unread_for: How many checks in a row have found it at `position`.
    """

    state: GuardState
    free: "weakref.finalize[Any, Any]"
    bytes_read: Callable[[Any], int | None]
    position: int | None = None
    unread_for: int = 0

    def check(self) -> None:
        """Frees the slot, with a warning, if the response has stalled and a request waits."""
        if (alive := self.free.peek()) is None:
            return
        before, self.position = self.position, self.bytes_read(alive[0])
        is_read = self.position is None or self.position != before
        self.unread_for = 0 if is_read else self.unread_for + 1
        if self.unread_for >= CHECKS and self.state.snapshot().waiting:
            _warn(self.state.config.name or "a guard")
            self.free()


class StallWatcher:
    """Checks the slots that responses hold. Its thread runs while there are any."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._slots: list[HeldSlot] = []

    def watch(self, slot: HeldSlot) -> None:
        """Checks a slot from now on, until it is free."""
        with self.clock.lock, suppress(RuntimeError):  # no thread can start during shutdown
            if not self._slots:
                threading.Thread(target=self._run, name="letup-stalls", daemon=True).start()
            self._slots.append(slot)

    def check(self) -> bool:
        """Checks every slot, and returns whether any is still held."""
        for slot in self._slots.copy():
            slot.check()
        with self.clock.lock:
            self._slots = [slot for slot in self._slots if slot.free.alive]
            return bool(self._slots)

    def _run(self) -> None:
        while True:
            time.sleep(STALL_SECONDS / CHECKS)
            if not self.check():
                return


def _warn(name: str) -> None:
    with suppress(RuntimeWarning):  # under a filter that raises it, the thread must still go on
        warnings.warn(
            f"letup: a streamed response of {name} has not been read from for {STALL_SECONDS:g} s, "
            "so its slot goes to a request that was waiting. If it was dropped without being "
            "closed, read it in a `with` or `async with` block.",
            RuntimeWarning,
            stacklevel=1,
        )


stall_watchers = PerClock(StallWatcher)

"""Warns when requests are stuck behind streamed responses that hold their slots.

A dropped response frees its slot when Python frees it. In a reference cycle, as after a `break` out
of a model SDK's stream, that takes the garbage collector, which an idle program never runs.
"""

import threading
import time
import warnings
import weakref
from contextlib import suppress
from typing import Any

from letup.runtime.backends.clocks import Clock, PerClock
from letup.runtime.state import GuardState

STALL_SECONDS = 10.0
"""How long requests must wait with nothing read, before the warning."""


class StallWatcher:
    """Checks that the responses which hold slots are being read. Its thread runs while any does."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._slots: list[tuple[GuardState, weakref.finalize[Any, Any]]] = []
        self._before: dict[GuardState, dict[object, int]] = {}
        """For each guard that had calls waiting, the bytes received under each of its slots."""

    def watch(self, state: GuardState, slot: "weakref.finalize[Any, Any]") -> None:
        """Watches a response for as long as `slot`, the finalizer that frees its slot, is alive."""
        with self.clock.lock, suppress(RuntimeError):  # no thread can start during shutdown
            if not self._slots:
                threading.Thread(target=self._run, name="letup-stalls", daemon=True).start()
            self._slots.append((state, slot))

    def check(self) -> bool:
        """Warns of each guard that is as stuck as at the last check. Returns whether to go on."""
        with self.clock.lock:
            held = [(state, slot, info[0]) for state, slot in self._slots if (info := slot.peek())]
            self._slots = [(state, slot) for state, slot, _ in held]
        received: dict[GuardState, dict[object, int]] = {}
        for state, slot, response in held:
            received.setdefault(state, {})[slot] = _bytes_received(response)
        now = {state: sizes for state, sizes in received.items() if state.snapshot().waiting}
        for state in now:
            if now[state] == self._before.get(state):
                _warn(state.config.name or "a guard")
        self._before = now
        return bool(held)

    def _run(self) -> None:
        time.sleep(STALL_SECONDS)
        while self.check():
            time.sleep(STALL_SECONDS)


def _bytes_received(response: Any) -> int:
    if hasattr(response, "num_bytes_downloaded"):  # httpx
        return int(response.num_bytes_downloaded)
    return int(response.raw.tell() if hasattr(response, "raw") else response.content.total_bytes)


def _warn(name: str) -> None:
    with suppress(RuntimeWarning):  # under a filter that raises it, the thread must still go on
        warnings.warn(
            f"letup: requests to {name} are waiting for slots that streamed responses hold, and "
            f"none of those has been read from for {STALL_SECONDS:g} s. One that was dropped "
            "without being closed keeps its slot: read each in a `with` or `async with` block.",
            RuntimeWarning,
            stacklevel=1,
        )


stall_watchers = PerClock(StallWatcher)

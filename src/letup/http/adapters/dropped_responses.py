"""Frees the slots of streamed responses that were dropped without being closed.

A `break` out of a model SDK's stream leaves its response in a reference cycle. Python collects
cycles only as a program allocates, so one whose calls all wait for those slots would never go on.
"""

import gc
import threading
import time
import warnings
from contextlib import suppress

from letup.runtime.backends.clocks import Clock, PerClock
from letup.runtime.state import GuardState
from letup.runtime.telemetry.counters import read

_SHORTEST_WAIT, _LONGEST_WAIT = 0.25, 30.0


class Collector:
    """Collects garbage while a guard's calls wait and none of its attempts ends.

    Its thread runs only while a slot is held. Each collection that frees none doubles the wait.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._ended: dict[GuardState, int | None] = {}  # each guard's count at the last check
        self._wait = _SHORTEST_WAIT

    def watch(self, state: GuardState) -> None:
        """Call this when a response begins to hold a slot of the guard."""
        with self.clock.lock, suppress(RuntimeError):  # no thread can start during shutdown
            if not self._ended:
                threading.Thread(target=self._run, name="letup-collector", daemon=True).start()
            self._ended.setdefault(state, None)

    def _run(self) -> None:
        while True:
            time.sleep(self._wait)
            with self.clock.lock:
                before = self._ended
                now = {it: read(it.counters.ended) for it in before if it.counters.in_flight()}
                self._ended = dict(now)
            if not now:
                return
            if stuck := [it for it in now if now[it] == before[it] and it.snapshot().waiting]:
                gc.collect()
                if any(read(it.counters.ended) > now[it] for it in stuck):
                    self._wait = _SHORTEST_WAIT
                    _warn()
                else:
                    self._wait = min(2 * self._wait, _LONGEST_WAIT)


def _warn() -> None:
    with suppress(RuntimeWarning):  # under a filter that raises it, the thread must still go on
        warnings.warn(
            "letup: a streamed response was dropped without being closed, and other requests had "
            "to wait for its slot. Read it in a `with` or `async with` block.",
            RuntimeWarning,
            stacklevel=1,
        )


collectors = PerClock(Collector)

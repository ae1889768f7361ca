"""A guard's counters."""

import threading
from itertools import count
from typing import NamedTuple


class Counts(NamedTuple):
    """The values of the `Counters` at one moment."""

    first: int
    """Calls that did not wait, each with its first attempt."""
    calls: int
    attempts: int
    retries: int
    held: int
    """Slots that outlast their attempt. Freeing one counts as `ended`."""
    ended: int
    prepaid: int
    """Nested calls and their attempts that are counted as the outer one."""
    hedges: int
    failures: int
    throttled: int
    gave_up: int

    @property
    def in_flight(self) -> int:
        """The attempts that are running, or whose result still holds its slot."""
        return max(self.first + self.attempts + self.held - self.ended, 0)


class Counters:
    """Counts calls and attempts with no lock: `next(counter)` is atomic, even without the GIL."""

    def __init__(self) -> None:
        self.first, self.calls, self.attempts, self.retries = count(), count(), count(), count()
        self.held, self.ended, self.prepaid, self.hedges = count(), count(), count(), count()
        self.failures, self.throttled, self.gave_up = count(), count(), count()
        self._all = [count(), *(getattr(self, name) for name in Counts._fields)]
        self._lock = threading.RLock()

    def read(self) -> Counts:
        """Gives the values. Reading advances every counter, so the first one counts the reads."""
        with self._lock:
            reads, *values = map(next, self._all)
        return Counts(*(value - reads for value in values))

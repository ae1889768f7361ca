"""Passes rows from the thread that reads the list to the thread that makes the requests."""

from collections import deque
from collections.abc import Iterable
from typing import Generic

from letup.batch.row import AnyRow
from letup.runtime.backends.thread_signal import ThreadSignal

POLL_INTERVAL = 0.2
"""On Windows, Ctrl-C cannot interrupt a wait with no timeout."""

_BATCH_WEIGHT = 500_000


class InputQueue(Generic[AnyRow]):
    """A bounded queue between two threads.

    `complete` is set when no more rows will come. `closed` is set to stop the run.
    """

    def __init__(self) -> None:
        self.complete = self.closed = False
        self._rows: deque[AnyRow] = deque()
        self._changed, self._drained = ThreadSignal(), ThreadSignal()

    def fill(self, rows: Iterable[AnyRow]) -> None:
        """Adds rows, and blocks whenever it is a batch ahead of the consumer."""
        weight, queued = 0, self._rows
        for row in rows:
            queued.append(row)
            if len(queued) == 1:
                self._changed.set()
            if (weight := weight + row.weight) > _BATCH_WEIGHT:
                weight = 0
                while queued and not self.closed:
                    self._drained.wait(POLL_INTERVAL)
            if self.closed:
                return
        self.complete = True
        self._changed.set()

    def take(self, most: int) -> list[AnyRow]:
        queued = self._rows
        rows = [queued.popleft() for _ in range(min(most, len(queued)))]
        if rows and not queued:
            self._drained.set()
        return rows

    def exhausted(self) -> bool:
        return self.complete and not self._rows

    def all_counted(self) -> bool:
        """Whether the run's count of rows is final."""
        return self.exhausted()

    def wait(self, seconds: float) -> None:
        """Sleeps for `seconds`, or until a row arrives or `notify` is called."""
        self._changed.wait(seconds)

    def notify(self) -> None:
        self._changed.set()

    def close(self) -> None:
        self.closed = True
        self._changed.set()
        self._drained.set()

"""Queues rows for each origin: in memory up to a bound, and on disk beyond it.

This lets a batch read past a slow origin's rows, and start the origins further down the
list. The overflow goes to an unnamed temporary database, since rows may hold passwords.
"""

import pickle
from collections import deque
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic

from letup.batch.row import AnyRow
from letup.database import temporary_database


class RowQueue:
    """One origin's `length` rows: those `in_memory`, followed by those that were spilled."""

    __slots__ = ("in_memory", "length", "origin")

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.in_memory: deque[Any] = deque()
        self.length = 0


class SpillQueue(Generic[AnyRow]):
    """The storage behind every origin's `RowQueue`. About `memory` bytes of rows stay in memory.

    Rows go to disk in batches. All origins' open batches share one small buffer, so the more
    origins spill, the smaller are the batches that they read back.
    """

    def __init__(self, row_type: type[AnyRow], memory: int) -> None:
        self._row_type = row_type
        self._values = attrgetter(*(field.name for field in fields(row_type)))
        self._memory, self._buffer_size = memory, memory // 50
        self.length = 0
        self._weight = self._buffered = self._serial = 0
        self._batches: dict[str, list[AnyRow]] = {}
        self._spilling: set[str] = set()
        self._spill = temporary_database(
            "rows (origin, serial, batch, PRIMARY KEY (origin, serial))", cache_megabytes=1
        )

    def put(self, queue: RowQueue, row: AnyRow) -> None:
        self.length += 1
        queue.length += 1
        if self._weight < self._memory and queue.origin not in self._spilling:
            queue.in_memory.append(row)
            self._weight += row.weight
            return
        self._spilling.add(queue.origin)
        self._batches.setdefault(queue.origin, []).append(row)
        self._buffered += row.weight
        if self._buffered > self._buffer_size:
            self._write_batches()

    def _write_batches(self) -> None:
        batches = []
        for origin, rows in self._batches.items():
            # A list that is sorted by origin must not leave each of them a large batch to read.
            size = max(len(rows) // len(self._spilling) * len(self._batches), 8)
            for start in range(0, len(rows), size):
                self._serial += 1
                batch = list(map(self._values, rows[start : start + size]))
                batches.append((origin, self._serial, pickle.dumps(batch)))
        self._spill.executemany("INSERT INTO rows VALUES (?, ?, ?)", batches)
        self._batches, self._buffered = {}, 0

    def take(self, queue: RowQueue, *, farthest: bool = False) -> AnyRow:
        """Removes the next row, or the last one in memory. The queue must not be empty."""
        if not queue.in_memory:
            self._refill(queue)
        row: AnyRow = queue.in_memory.pop() if farthest else queue.in_memory.popleft()
        self._weight -= row.weight
        self.length -= 1
        queue.length -= 1
        return row

    def peek(self, queue: RowQueue, *, farthest: bool = False) -> AnyRow:
        """The row that `take` would remove."""
        if not queue.in_memory:
            self._refill(queue)
        row: AnyRow = queue.in_memory[-1 if farthest else 0]
        return row

    def _refill(self, queue: RowQueue) -> None:
        statement = "SELECT serial, batch FROM rows WHERE origin = ? ORDER BY serial LIMIT 1"
        if stored := self._spill.execute(statement, (queue.origin,)).fetchone():
            statement = "DELETE FROM rows WHERE origin = ? AND serial = ?"
            self._spill.execute(statement, (queue.origin, stored[0]))
            rows = [self._row_type(*values) for values in pickle.loads(stored[1])]
        else:
            rows = self._batches.pop(queue.origin)
        queue.in_memory.extend(rows)
        self._weight += sum(row.weight for row in rows)
        if len(rows) == queue.length:
            self._spilling.remove(queue.origin)

    def close(self) -> None:
        self._spill.close()

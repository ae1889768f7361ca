"""Holds disk space for the answers in flight, so that a full disk loses none of them.

The file is filled with zeros before requests start. If the journal cannot be written, results
overwrite the zeros, one on each line, and the next run moves them into the journal. A line is the
JSON array `[id, state, status, cause, detail]`, a tab, and the result's fields.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from letup.send.result import Result, State

_LEAST_EACH = 16_384
_MOST = 256_000_000
_ZEROS = bytes(65_536)


class Reserve:
    """The reserve of one journal. Only the process that holds the journal's lock may open it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()
        self._file = path.open("r+b", buffering=0)
        self._size, self._each = 0, _LEAST_EACH
        self._used = path.stat().st_size  # until `clear`, it may hold an earlier run's results

    def saved(self) -> Iterator[tuple[int, Result]]:
        """The results that an earlier run left here, each with its request's id."""
        with self._path.open("rb") as file:
            while file.peek(1)[:1] == b"[" and (line := file.readline()).endswith(b"\n"):
                head, _, fields = line[:-1].partition(b"\t")
                request_id, state, status, cause, detail = json.loads(head)
                yield request_id, Result(State(state), status, cause, detail, fields or None)

    def clear(self) -> None:
        self._file.truncate(0)
        if self._used:  # a power cut must not bring the old results back
            os.fsync(self._file.fileno())
        self._size = self._used = 0

    def note_size(self, size: int) -> None:
        """Takes the size of a result, as a guide to those that will follow."""
        if 2 * size > self._each:
            self._each = 2 * size

    def grow(self, requests: int) -> None:
        """Makes room for this many results. Raises `OSError` if the disk is full."""
        while self._size < min(requests * self._each, _MOST):
            self._file.seek(self._size)
            self._size += self._file.write(_ZEROS)

    def save(self, request_id: int, result: Result) -> bool:
        """Returns whether the result had room."""
        head = json.dumps([request_id, *result[:-1]]).encode()
        line = b"%b\t%b\n" % (head, result.fields or b"")
        try:
            self._file.seek(self._used)
            whole = self._file.write(line) == len(line)
        except OSError:
            return False
        if whole:  # a part of a line has no line end, so it is never read
            self._used += len(line)
        return whole

    def close(self) -> None:
        self._file.close()
        if not self._used:
            self._path.unlink(missing_ok=True)

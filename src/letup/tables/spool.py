"""Keeps a table's rows in a temporary file, to read them again in order."""

import pickle
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

_BATCH_ROWS = 16


class RowSpool:
    """The cells of each row, with its line. Its methods raise `OSError` if the disk is full."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 - `close` closes it
        self._batch: list[tuple[int, Sequence[object]]] = []

    def add(self, line: int, cells: Sequence[object]) -> None:
        self._batch.append((line, cells))
        if len(self._batch) == _BATCH_ROWS:
            pickle.dump(self._batch, self._file)
            self._batch = []

    def __iter__(self) -> Iterator[tuple[int, Sequence[object]]]:
        self._file.seek(0)
        while self._file.peek(1):
            yield from pickle.load(self._file)
        yield from self._batch

    def close(self) -> None:
        self._file.close()

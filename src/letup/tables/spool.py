"""Keeps a table's rows in a temporary file, to read them again in order."""

import pickle
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile


class RowSpool:
    """The cells of each row, with its line. Its methods raise `OSError` if the disk is full."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 - `close` closes it

    def add(self, line: int, cells: Sequence[object]) -> None:
        pickle.dump((line, cells), self._file)

    def __iter__(self) -> Iterator[tuple[int, Sequence[object]]]:
        self._file.seek(0)
        while self._file.peek(1):
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()

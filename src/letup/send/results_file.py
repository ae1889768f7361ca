"""Writes the results file, which holds only whole lines that are also in the journal."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


class ResultsFile:
    """The file that the user reads. Its methods raise `OSError` if the disk is full."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._written: tuple[int, int] | None = None

    def was_edited(self) -> bool:
        """Whether someone else has written to the file since `replace`."""
        return self._written != self._size_and_time()

    def _size_and_time(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def replace(self, lines: Iterable[bytes]) -> None:
        """Gives the file these lines in one step, or leaves it as it was."""
        draft = self._path.with_name(f"{self._path.name}.journal-draft")
        try:
            with draft.open("wb") as file:
                with suppress(OSError):  # there may be no file yet
                    shutil.copymode(self._path, draft)
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
            self._written = self._size_and_time()
        finally:
            draft.unlink(missing_ok=True)

    def append(self, lines: list[bytes]) -> None:
        with self._path.open("ab", buffering=0) as file:
            edited = file.tell() > 0 and self.was_edited()  # a deleted file has nothing to lose
            size, rest = file.tell(), memoryview(b"".join(lines))
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(size)
                raise
        self._written = None if edited else self._size_and_time()

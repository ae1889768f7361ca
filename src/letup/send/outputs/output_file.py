"""Writes a file of results in whole steps, and notices if someone else writes to it."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from letup.send.results_check import digest_of


class OutputFile:
    """The file that the user reads. Only edits made after this object are noticed.

    Its methods raise `OSError` if the disk is full.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known = self._size_and_time()

    def was_edited(self) -> bool:
        """Whether someone else has written to it. A deleted file has nothing to lose."""
        now = self._size_and_time()
        return now != self._known and now[0] > 0

    def _size_and_time(self) -> tuple[int, int]:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_size, status.st_mtime_ns
        return 0, 0

    def replace(
        self, write: Callable[[IO[bytes]], object], record: Callable[[bytes], object] | None = None
    ) -> None:
        """Gives it what `write` writes, or leaves it as it was. `record` first gets the hash."""
        draft = self.path.with_name(f"{self.path.name}.journal-draft")
        try:
            with draft.open("wb") as file:
                with suppress(OSError):  # there may be no file yet
                    shutil.copymode(self.path, draft)
                write(file)
                file.flush()
                os.fsync(file.fileno())
            if record:
                record(digest_of(draft))
            draft.replace(self.path)
            self._known = self._size_and_time()
        finally:
            draft.unlink(missing_ok=True)

    def append(self, content: bytes) -> None:
        """Adds all of the content, or none."""
        edited = self.was_edited()
        with self.path.open("ab", buffering=0) as file:
            size, rest = file.tell(), memoryview(content)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(size)
                raise
        self._known = (0, 0) if edited else self._size_and_time()

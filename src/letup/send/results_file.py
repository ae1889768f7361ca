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
        finally:
            draft.unlink(missing_ok=True)

    def append(self, lines: list[bytes]) -> None:
        with self._path.open("ab", buffering=0) as file:
            size, rest = file.tell(), memoryview(b"".join(lines))
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(size)
                raise

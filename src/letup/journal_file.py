"""The file under the journal of `letup send` or of a map, which must never forget in silence.

After a crash, SQLite's latest commits are only in the `-wal` file. A journal that is copied without
that file would open as an older one. So the journal has a flag that is set in the main file, and
cleared by the first commit in the `-wal` file. Only the two together, or a main file that was
closed in order, show it as clear.
"""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from letup import database
from letup.errors import InputError

_WAL_SIZE = 4_000_000
_LEAST_EACH = 16_384
_MOST_RESERVED = 256_000_000
_ZEROS = bytes(65_536)


class JournalFile:
    """A SQLite file that one run has to itself, until it is closed. Each commit waits for the disk.

    Args:
        path: The file. It is created if it is missing.
        file_format: What it must hold.
        check: Reads an existing file before anything is written to it, and raises to refuse it.

    Raises:
        InputError: The file is in use, empty, of another kind, or parted from its `-wal` file.
        StoreError, OSError: The disk is full.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        file_format: database.Format,
        check: Callable[[sqlite3.Connection], object] | None = None,
    ) -> None:
        self.path, self._format = Path(path), file_format
        real = os.path.realpath(path)
        self._wal = Path(f"{real}-wal")
        # While this file exists, an empty journal is one whose creation was cut short.
        unfinished = Path(f"{real}-new")
        if not self.path.exists():
            with suppress(OSError):  # SQLite then says what is wrong with the folder
                unfinished.touch()
        is_new = unfinished.exists()
        with ExitStack() as stack:
            self.db = self._connect(is_new, check)
            stack.callback(self.db.close)
            self.reserve = Reserve(Path(f"{real}-reserve"))
            stack.callback(self.reserve.close)
            if is_new:
                self.reserve.clear()  # of a journal that was deleted
            with self.explained():
                self.db.execute("PRAGMA wal_autocheckpoint = 0")
                self.db.execute(f"PRAGMA journal_size_limit = {_WAL_SIZE}")
                self.db.execute("CREATE TABLE IF NOT EXISTS wal_flag AS SELECT 0 AS is_set")
                self._checkpoint()
            unfinished.unlink(missing_ok=True)
            self._on_close = stack.pop_all()

    def close(self) -> None:
        self._on_close.close()

    def defer_syncs(self) -> None:
        """From now on a commit survives the process at once, but a power cut only after `sync`."""
        self.db.execute("PRAGMA synchronous = NORMAL")
        self._wal_file = self._on_close.enter_context(self._wal.open("r+b", buffering=0))

    def sync(self) -> None:
        """Waits until the commits so far are on disk. Another thread may commit meanwhile."""
        _sync(self._wal_file.fileno())

    def explained(self) -> AbstractContextManager[None]:
        """Turns SQLite's errors into an `InputError` or a `StoreError`."""
        return database.explained(self.path, self._format)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits all of the block's changes, or raises and commits none."""
        with self.explained():
            if self._wal.stat().st_size > _WAL_SIZE:
                self._checkpoint()
            with database.transaction(self.db):
                yield self.db

    def _checkpoint(self) -> None:
        self.db.execute("UPDATE wal_flag SET is_set = 1")
        self.db.execute("PRAGMA main.wal_checkpoint(RESTART)")
        self.db.execute("UPDATE wal_flag SET is_set = 0")

    def _connect(
        self, is_new: bool, check: Callable[[sqlite3.Connection], object] | None
    ) -> sqlite3.Connection:
        has_wal = self._wal.exists() and self._wal.stat().st_size > 0

        def check_all(db: sqlite3.Connection) -> None:
            if not has_wal and _flag_is_set(db):
                raise InputError(
                    f"{self.path} lacks its latest records, which a run that was killed left in "
                    f"{self._wal.name}: put that file beside it"
                )
            if check:
                check(db)

        try:
            if not is_new and self.path.is_file() and not self.path.stat().st_size:
                raise database.EmptyFile  # SQLite would first delete the `-wal` file
            return database.connect(
                self.path, self._format, exclusive=True, create=is_new, timeout=1, check=check_all
            )
        except database.EmptyFile:
            raise InputError(
                f"{self.path} is empty, and no longer says what was done: restore it, with any "
                f"{self._wal.name}, or delete it to do everything again"
            ) from None
        except database.LockedFile:
            raise InputError(f"{self.path} is in use by another run") from None


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where `fsync` stops at the drive's cache
        import fcntl

        with suppress(OSError):  # a network file system may not have it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _flag_is_set(db: sqlite3.Connection) -> bool:
    has_flag = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'wal_flag'").fetchone()
    return bool(has_flag and db.execute("SELECT is_set FROM wal_flag").fetchone()[0])


class Reserve:
    """Holds disk space for the results in flight, so that a full disk loses none of them.

    The file is filled with zeros before work starts. If the journal cannot be written, records
    overwrite the zeros, one on each line, and the next run moves them into the journal.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()
        self._file = path.open("r+b", buffering=0)
        self._size, self._each = 0, _LEAST_EACH
        self._used = path.stat().st_size  # until `clear`, it may hold an earlier run's records

    def saved(self) -> Iterator[bytes]:
        """The records that an earlier run left here."""
        with self._path.open("rb") as file:
            while file.peek(1)[:1] != b"\0" and (line := file.readline()).endswith(b"\n"):
                yield line[:-1]

    def clear(self) -> None:
        self._file.truncate(0)
        if self._used:  # a power cut must not bring the old records back
            _sync(self._file.fileno())
        self._size = self._used = 0

    def note_size(self, size: int) -> None:
        """Takes the size of a record, as a guide to those that will follow."""
        if 2 * size > self._each:
            self._each = 2 * size

    def grow(self, records: int) -> None:
        """Makes room for this many records. Raises `OSError` if the disk is full."""
        while self._size < min(records * self._each, _MOST_RESERVED):
            self._file.seek(self._size)
            self._size += self._file.write(_ZEROS)

    def save(self, record: bytes) -> bool:
        """Writes a record that has no line break in it, and returns whether it is on disk."""
        line = record + b"\n"
        try:
            self._file.seek(self._used)
            if self._file.write(line) < len(line):
                return False  # a part of a line has no line end, so it is never read
            _sync(self._file.fileno())
        except OSError:
            return False
        self._used += len(line)
        return True

    def close(self) -> None:
        self._file.close()
        if not self._used:
            self._path.unlink(missing_ok=True)

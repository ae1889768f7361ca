"""Opens the SQLite files that letup keeps for users, and explains what goes wrong with them.

A file's header says what it holds: `application_id` is its kind, and `user_version` its format.
"""

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack
from urllib.parse import quote

from letup.errors import InputError, StoreError

Result = TypeVar("Result")

_HEADER = """
SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_master)
FROM pragma_application_id, pragma_user_version
"""


class EmptyFile(InputError):
    """The file exists but holds nothing, and is not to be created."""


class InvalidFile(InputError):
    """The file is damaged, or is not of the expected kind."""


class LockedFile(StoreError):
    """Another connection holds the file's lock."""


@dataclass(frozen=True)
class Format:
    """One kind of file.

    Attributes:
        kind: What messages call the file, such as "job queue".
        application_id: Four ASCII characters that no other kind uses.
        version: The format that this release writes. It refuses a later one.
        schema: The statements that fill a new file.
        migrations: One function for each earlier format, from 1 on, that turns it into the next.
        vacuum: Whether to rewrite the file after a migration, so that what it removed is gone.
        marked_from: The first format that has the `application_id`. Earlier ones have none.
        page_size: The bytes in each page of a new file.
        private: Whether it holds secrets, so that a new file is closed to other users.
    """

    kind: str
    application_id: bytes
    version: int
    schema: tuple[str, ...]
    migrations: tuple[Callable[[sqlite3.Connection], object], ...] = ()
    vacuum: bool = False
    marked_from: int = 1
    page_size: int = 4096
    private: bool = False


def connect(
    path: str | os.PathLike[str],
    file_format: Format,
    *,
    fsync: bool = True,
    exclusive: bool = False,
    create: bool = True,
    timeout: float = 30.0,
    check: Callable[[sqlite3.Connection], object] | None = None,
) -> sqlite3.Connection:
    """Opens a file in WAL mode. It creates one that is missing or empty, and migrates an old one.

    The connection commits each statement, unless it is in a `transaction`. Any thread may use
    it, one at a time.

    Args:
        path: The file.
        file_format: What it must hold. Any other file is left as it is.
        fsync: Whether a commit waits for the disk. Without that, it survives the end of the
            process, but not a power cut.
        exclusive: Whether to lock out other connections until this one is closed.
        create: Whether a missing or empty file is created, or is an error.
        timeout: The most seconds that a statement waits for another connection's lock.
        check: Reads an existing file before anything is written to it, and raises to refuse it.

    Raises:
        InputError: The file is of another kind or a later format, or cannot be opened.
        StoreError: The disk is full, or the file stayed locked.
    """
    file = _checked_path(path, file_format, create)
    if create and file_format.private:
        _create_private(file)
    with explained(path, file_format):
        db = sqlite3.connect(file, timeout=timeout, isolation_level=None, check_same_thread=False)
        try:
            db.execute(f"PRAGMA locking_mode = {'EXCLUSIVE' if exclusive else 'NORMAL'}")
            db.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'NORMAL'}")
            db.execute(f"PRAGMA fullfsync = {fsync:d}")  # macOS does not reach the disk without it
            version = _version(db, path, file_format)
            if not version and not create:
                raise EmptyFile(f"{path} is not a letup {file_format.kind}")
            if version and check:
                check(db)
            db.execute(f"PRAGMA page_size = {file_format.page_size}")  # only a new file takes it
            _use_wal(db, timeout)
            if version < file_format.version or exclusive:
                with transaction(db):  # another process may have been first
                    _upgrade(db, _version(db, path, file_format), file_format)
            if 0 < version < file_format.version and file_format.vacuum:
                db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        except BaseException:
            db.close()
            raise
    return db


def read_only(path: str | os.PathLike[str], file_format: Format, query: str) -> list[Any]:
    """Returns the rows of a query, and creates and changes no file. An empty file has no rows.

    It cannot migrate, so the query must suit every format. It raises as `connect` does.
    """
    file = _checked_path(path, file_format, create=False).resolve()
    # With no log, nobody has the file open. SQLite would make one, and a reader cannot delete it.
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "mode=ro&immutable=1"
    uri = f"file://{quote(os.fsencode('/' + file.as_posix().removeprefix('/')))}?{mode}"
    with explained(path, file_format), closing(sqlite3.connect(uri, uri=True)) as db:
        return db.execute(query).fetchall() if _version(db, path, file_format) else []


def _checked_path(path: str | os.PathLike[str], file_format: Format, create: bool) -> Path:
    file = Path(path).absolute()  # so that SQLite takes no name for a URI or ":memory:"
    if file.is_dir():
        raise InputError(f"{path} is a folder, not a {file_format.kind}")
    if not file.parent.is_dir():
        raise InputError(f"cannot open {path}: its folder does not exist")
    if not create and not file.exists():
        raise InputError(f"cannot open {path}: no such file")
    return file


_creating = threading.RLock()


def _create_private(file: Path) -> None:
    """Creates a missing file with SQLite's own mode, less the permission of others.

    SQLite gives the log and the index the file's mode. Closing a file drops all of a process's
    locks on it, so no other thread may connect meanwhile.
    """
    with _creating, suppress(OSError):  # it exists, or SQLite will say what is wrong
        Path(os.path.realpath(file)).touch(0o640, exist_ok=False)


_Inode = tuple[int, int] | None


class _ConnectOptions(TypedDict, total=False):
    fsync: bool
    create: bool
    timeout: float


class SharedConnection:
    """A connection for an object that threads share, and that a forked process may inherit.

    `use` lends it to one thread, and explains SQLite's errors. It is closed before
    each fork and opened again on use: a child inherits SQLite's record of its file locks but not
    the locks, and its writes could then be lost. The arguments are those of `connect`.

    SQLite goes on writing to a file that was deleted, moved or replaced, where no other process
    finds it. So `use` then raises `StoreError`, until the file is back or `close` is called.
    A `replaceable` file is instead made anew whenever it is missing, and is first opened on use.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        file_format: Format,
        *,
        replaceable: bool = False,
        **options: Unpack[_ConnectOptions],
    ) -> None:
        self._path, self._format, self._options = Path(path).absolute(), file_format, options
        self._replaceable = replaceable
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._inodes: dict[str, _Inode] = {}  # of the file, and of its log while that is open
        with _fork_lock:
            _shared.add(self)
        if not replaceable:
            with self._lock:
                self._connect(path)

    @contextmanager
    def use(self) -> Iterator[sqlite3.Connection]:
        with self._lock, explained(self._path, self._format):
            yield self._current()

    def transact(self, work: Callable[[sqlite3.Connection], Result], write: bool = True) -> Result:
        """Runs `work` in one transaction, which has the file's lock if it may `write`.

        A signal handler that raises can leave a generator's `with` block open, and so the file
        locked. It cannot do that here.
        """
        try:
            with self._lock:
                db = self._current()
                if db.in_transaction:  # this is a signal handler, or a finalizer
                    raise LockedFile(f"{self._path} is locked by the code that was interrupted")
                with db:
                    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    return work(db)
        except sqlite3.Error:
            with explained(self._path, self._format):
                raise

    def close(self) -> None:
        """Closes the file. The next `use` opens whichever file then has its path."""
        with self._lock:
            self._disconnect()
            self._inodes = {}

    def _current(self) -> sqlite3.Connection:
        if gone := self._gone():
            self._disconnect()
            if not self._replaceable:
                raise StoreError(f"{gone} was deleted, moved or replaced while it was in use")
        return self._db or self._connect(self._path)

    def _connect(self, path: str | os.PathLike[str]) -> sqlite3.Connection:
        file = os.path.realpath(self._path)
        self._log = f"{file}-wal"
        if self._replaceable:
            with suppress(OSError):  # `connect` explains it
                _start_afresh(Path(file))
        if _size(self._log) and not _size(file):  # SQLite would delete the log, with its commits
            raise InputError(
                f"{path} is missing or empty, but its latest changes are in {self._log}: "
                "put the file back, or delete that log to start afresh"
            )
        db = connect(path, self._format, **self._options)
        inodes = {name: _inode(name) for name in (str(self._path), self._log, f"{file}-shm")}
        self._db, self._inodes = db, inodes
        return db

    def _gone(self) -> str | None:
        for name, inode in self._inodes.items():
            if _inode(name) != inode:
                return name
        return None

    def _disconnect(self) -> None:
        if self._db is None:
            return
        if self._gone() and _inode(self._log) in (None, self._inodes[self._log]):
            # The latest commits are only in the log. A moved file would lack them, and a file that
            # takes its place would be damaged by them.
            with suppress(sqlite3.Error):
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._db.close()
        self._db, self._inodes = None, {str(self._path): self._inodes[str(self._path)]}


def _start_afresh(file: Path) -> None:
    """Creates a file that is missing, without the log and the index that a deleted one has left.

    Other processes may still have those open. The folder's lock lets only one process delete them,
    so that it cannot be the new file's that go. Windows deletes no file that is open.
    """
    if file.exists():
        return
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, folder := os.open(file.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        if not file.exists():
            for suffix in ("-wal", "-shm"):
                Path(f"{file}{suffix}").unlink(missing_ok=True)
            file.touch(exist_ok=False)


def _inode(name: str) -> _Inode:
    """What identifies a file, or None if it is missing. Only a log may be empty."""
    try:
        status = os.stat(name)  # noqa: PTH116 (a `Path` is slow for a check that each use makes)
    except TimeoutError:  # a signal handler's, which says nothing of the file
        raise
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_size or name.endswith("-wal") else None


def _size(name: str) -> int:
    try:
        return Path(name).stat().st_size
    except OSError:
        return 0


def temporary_database(table: str, cache_megabytes: int) -> sqlite3.Connection:
    """Opens a database of one table, which spills from memory to an unnamed temporary file."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(
        f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{cache_megabytes * 1000};"
        f"CREATE TABLE {table} WITHOUT ROWID"
    )
    return database


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock, and commits all of the block's changes or none."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def explained(path: str | os.PathLike[str], file_format: Format) -> Iterator[None]:
    """Turns SQLite's errors about the file into the `InputError` or `StoreError` of `connect`."""
    try:
        yield
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                raise _wrong_kind(path, file_format) from None
            case sqlite3.SQLITE_CORRUPT:
                raise InvalidFile(f"{path} is damaged: {error}") from error
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                raise InputError(f"cannot write {path} or its folder: {error}") from error
            case sqlite3.SQLITE_BUSY:
                raise LockedFile(f"{path} is locked by another process") from error
            case sqlite3.SQLITE_FULL:
                raise StoreError(f"cannot write {path}: the disk is full") from error
            case sqlite3.SQLITE_IOERR:
                cause = "the disk is full or failing, or a quota is reached"
                raise StoreError(f"cannot write {path}: {cause}") from error
        raise


def _version(db: sqlite3.Connection, path: str | os.PathLike[str], file_format: Format) -> int:
    """Returns the file's format, or 0 if it is empty. Refuses one that this release cannot use."""
    application_id, version, has_tables = db.execute(_HEADER).fetchone()
    if not (application_id or version or has_tables):
        return 0
    unmarked = not application_id and 0 < version < file_format.marked_from
    if application_id != int.from_bytes(file_format.application_id) and not unmarked:
        raise _wrong_kind(path, file_format)
    if version > file_format.version:
        raise InputError(f"{path} was written by a newer letup (format {version}): upgrade")
    return int(version)


def _wrong_kind(path: str | os.PathLike[str], file_format: Format) -> InvalidFile:
    return InvalidFile(f"{path} is not a letup {file_format.kind}")


def _use_wal(db: sqlite3.Connection, timeout: float) -> None:
    # When two processes switch a new file at once, SQLite fails one of them without waiting.
    give_up = time.monotonic() + timeout
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.005)


def _upgrade(db: sqlite3.Connection, version: int, file_format: Format) -> None:
    """Fills an empty file, or migrates one of an earlier format."""
    if version == file_format.version:
        return
    if version:
        for migrate in file_format.migrations[version - 1 :]:
            migrate(db)
    else:
        for statement in file_format.schema:
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {int.from_bytes(file_format.application_id)}")
    db.execute(f"PRAGMA user_version = {file_format.version}")


_shared: weakref.WeakSet[SharedConnection] = weakref.WeakSet()
_fork_lock = threading.RLock()
_locked_for_fork: list[SharedConnection] = []
_forking_thread: int | None = None


def close_for_fork() -> None:
    """Closes every `SharedConnection` until this thread has forked. It may be repeated.

    A hook that imports this module before a fork must call it, as Python has by then listed the
    hooks that it will run.
    """
    global _forking_thread
    if _forking_thread == threading.get_ident():
        return
    _fork_lock.acquire()
    _forking_thread = threading.get_ident()
    for shared in _shared:
        shared._lock.acquire()
        _locked_for_fork.append(shared)
        shared._disconnect()


def _unlock_after_fork() -> None:
    global _forking_thread
    if _forking_thread != threading.get_ident():  # another thread imported this module meanwhile
        return
    _forking_thread = None
    while _locked_for_fork:
        _locked_for_fork.pop()._lock.release()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=close_for_fork,
        after_in_parent=_unlock_after_fork,
        after_in_child=_unlock_after_fork,
    )

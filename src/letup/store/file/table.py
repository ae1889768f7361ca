"""The file's one table, which has a row for each guard."""

import json
import sqlite3
import time
from collections.abc import Callable
from hashlib import sha256
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from letup import database
from letup.core.adaptive.learned import LearnedLimit
from letup.errors import InputError
from letup.store.file.clock import Reading
from letup.store.storage import TIMEOUT

Result = TypeVar("Result")

_TABLE = """
CREATE TABLE guards (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL,
    boot TEXT NOT NULL,
    uptime REAL NOT NULL,
    unix_time REAL NOT NULL,
    time REAL NOT NULL,
    expires REAL NOT NULL,
    state TEXT NOT NULL,
    slices BLOB NOT NULL,
    estimator TEXT NOT NULL
)
"""
# A row with one full window then fits in a page, and a transaction writes only that page.
FORMAT = database.Format("store of limits", b"luSL", 1, (_TABLE,), page_size=8192)

KEPT_FOR = 600.0
"""The seconds after it was last needed at which a row expires, but for its `lasting_record`."""

_GIVE_UP_AFTER = 0.9 * TIMEOUT
"""The longest wait for the lock. It ends in time for the error to name its cause."""
_BRIEF_WAIT = 0.02
_OVERDUE = 0.25
"""The seconds after which a waiter tries often again, so that newcomers cannot starve it."""
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.001, 0.01
_SWEPT_ROWS = 8


class GuardRow(NamedTuple):
    """One guard, as its last transaction left it. `time` and `expires` are by its own clock."""

    name: bytes
    boot: str
    uptime: float
    unix_time: float
    time: float
    expires: float
    state: str
    slices: bytes
    estimator: str

    def time_at(self, reading: Reading) -> float:
        """The guard's time at a later reading of the machine's clocks."""
        return self.time + reading.since(Reading(self.boot, self.uptime, self.unix_time))

    def read_state(self) -> dict[str, Any]:
        """Parses the `state`. SQLite does not notice damage within a value."""
        try:
            return dict(json.loads(self.state))
        except json.JSONDecodeError:
            raise database.InvalidFile("its file is damaged: delete it to start afresh") from None

    def lasting_record(self, reading: Reading) -> str | None:
        """The record of a learned limit, if it is still believed. It outlasts `expires`."""
        try:
            text: str | None = self.read_state().get("learned")
        except database.InvalidFile:
            return None
        return text if LearnedLimit.from_json(text, reading.unix_time) else None


_COLUMNS = ", ".join(GuardRow._fields)
_SELECT = f"SELECT {_COLUMNS} FROM guards WHERE id = ?"
_WRITE = f"""
INSERT INTO guards VALUES (?{", ?" * len(GuardRow._fields)}) ON CONFLICT (id) DO UPDATE
SET {", ".join(f"{name} = excluded.{name}" for name in GuardRow._fields)}
"""


class LimitsFile:
    """One process's connection to the file. It is opened on use, by any thread or forked child.

    Its methods raise `InputError` if the file cannot be used, and `StoreError` if it is locked or
    the disk fails.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # SQLite's own wait for a lock sleeps for up to 100 ms at a time, and would hold up a fork.
        self._connection = database.SharedConnection(
            path, FORMAT, replaceable=True, fsync=False, timeout=0
        )
        # At exit it must run after the last requests, which would open the file again.
        Finalize(self, self._connection.close, exitpriority=-1)

    def transact(
        self, work: Callable[[sqlite3.Connection], Result], write: bool = True, brief: bool = False
    ) -> Result:
        """Runs `work` in one transaction. With `brief`, it hardly waits for the lock."""
        began, sleep = time.monotonic(), _SHORTEST_SLEEP
        while True:
            is_last_try = time.monotonic() - began > (_BRIEF_WAIT if brief else _GIVE_UP_AFTER)
            try:
                return self._connection.transact(work, write)
            except database.LockedFile:
                if is_last_try:
                    raise
            except InputError:
                self.close()  # a file that was read-only stays so until it is opened again
                raise
            time.sleep(sleep)
            is_overdue = time.monotonic() - began > _OVERDUE
            sleep = _SHORTEST_SLEEP if is_overdue else min(2 * sleep, _LONGEST_SLEEP)

    def close(self) -> None:
        """Closes the file until its next use."""
        self._connection.close()

    def read_all(self) -> list[GuardRow]:
        """Returns every row, and creates and changes nothing."""
        rows = database.read_only(self.path, FORMAT, f"SELECT {_COLUMNS} FROM guards")
        return list(map(GuardRow._make, rows))


def id_of(name: bytes) -> int:
    """The id of a guard's row."""
    return int.from_bytes(sha256(name).digest()[:8], signed=True)


def read_row(db: sqlite3.Connection, row_id: int) -> GuardRow | None:
    """Returns a guard's row, if it has one."""
    found = db.execute(_SELECT, (row_id,)).fetchone()
    return GuardRow._make(found) if found else None


def write_row(db: sqlite3.Connection, row_id: int, row: GuardRow) -> None:
    """Adds or replaces a guard's row."""
    db.execute(_WRITE, (row_id, *row))


def sweep(db: sqlite3.Connection, new_id: int, reading: Reading) -> None:
    """Makes room for a new row: deletes the expired ones among the few that follow it.

    Ids are hashes, so these are a fair sample. The table thus grows only while most rows are in
    use, and no transaction reads all of it.
    """
    query = f"SELECT id, {_COLUMNS} FROM guards WHERE id > ? ORDER BY id LIMIT {_SWEPT_ROWS}"
    for row_id, *columns in db.execute(query, (new_id,)).fetchall():
        row = GuardRow._make(columns)
        if row.time_at(reading) >= row.expires and not row.lasting_record(reading):
            db.execute("DELETE FROM guards WHERE id = ?", (row_id,))

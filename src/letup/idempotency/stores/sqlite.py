"""Keeps keys in a SQLite file, which the workers of one machine share.

A record lives until both the system clock and the machine's monotonic clock say that its time is
up. The first may jump, and the second starts again at each boot.
"""

import sqlite3
import time
from pathlib import Path

from letup import database
from letup.errors import InputError, StoreError
from letup.idempotency.stores.base import Stored


def _add_monotonic_times(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE keys ADD COLUMN monotonic_written REAL")
    db.execute("ALTER TABLE keys ADD COLUMN monotonic_expires REAL")


_FORMAT = database.Format(
    kind="file of idempotency keys",
    application_id=b"LUik",
    version=2,
    schema=(
        """CREATE TABLE keys (
            key TEXT PRIMARY KEY,
            expires REAL NOT NULL,
            record TEXT NOT NULL,
            monotonic_written REAL,
            monotonic_expires REAL
        )""",
        "CREATE INDEX keys_by_expiry ON keys (expires)",
    ),
    migrations=(_add_monotonic_times,),
    private=True,
)
_SECONDS_LEFT = """max(
    expires - :now,
    CASE WHEN monotonic_written <= :monotonic THEN monotonic_expires - :monotonic ELSE 0 END
)"""
_READ = f"SELECT record, {_SECONDS_LEFT} FROM keys WHERE key = :key AND {_SECONDS_LEFT} > 0"
_WRITE = """
REPLACE INTO keys VALUES (:key, :now + :seconds, :value, :monotonic, :monotonic + :seconds)
"""
# Each write adds one row at most and removes a few, so the file needs no separate clean-up.
_PURGE = f"""
DELETE FROM keys WHERE rowid IN (SELECT rowid FROM keys WHERE expires <= :now LIMIT 8)
    AND {_SECONDS_LEFT} <= 0
"""

_TIMEOUT = 5.0
"""The most seconds to wait for another process's write."""


class SqliteKeyStore:
    """A `KeyStore` whose writes are on disk when they return. A bad file raises `InputError`."""

    def __init__(self, path: Path) -> None:
        self._connection = database.SharedConnection(path, _FORMAT, timeout=_TIMEOUT)

    def put(self, key: str, value: str, seconds: float, replacing: str | None) -> Stored | None:
        give_up = time.monotonic() + _TIMEOUT
        try:
            with self._connection.use() as db:
                # Threads take turns, and their timeouts must not add up while the file is locked.
                seconds_left = max(give_up - time.monotonic(), 0)
                db.execute(f"PRAGMA busy_timeout = {int(seconds_left * 1000)}")
                # The first read spares a repeat the write lock.
                return _other_value(db, key, replacing) or _put(db, key, value, seconds, replacing)
        except (InputError, sqlite3.Error) as error:
            raise StoreError(str(error)) from error


def _other_value(db: sqlite3.Connection, key: str, expected: str | None) -> Stored | None:
    row = db.execute(_READ, {"key": key, **_times()}).fetchone()
    return Stored(*row) if row and row[0] != expected else None


def _put(
    db: sqlite3.Connection, key: str, value: str, seconds: float, replacing: str | None
) -> Stored | None:
    with database.transaction(db):
        if found := _other_value(db, key, replacing):
            return found
        values = {"key": key, "value": value, "seconds": seconds, **_times()}
        db.execute(_WRITE, values)
        db.execute(_PURGE, values)
    return None


def _times() -> dict[str, float]:
    return {"now": time.time(), "monotonic": time.monotonic()}

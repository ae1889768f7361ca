"""Keeps keys in a SQLite file, which the workers of one machine share."""

import sqlite3
import time
from pathlib import Path

from letup import database
from letup.errors import InputError, StoreError
from letup.idempotency.stores.base import Stored

_FORMAT = database.Format(
    kind="file of idempotency keys",
    application_id=b"LUik",
    version=1,
    schema=(
        "CREATE TABLE keys (key TEXT PRIMARY KEY, expires REAL NOT NULL, record TEXT NOT NULL)",
        "CREATE INDEX keys_by_expiry ON keys (expires)",
    ),
)
_READ = "SELECT record, expires - :now FROM keys WHERE key = :key AND expires > :now"
# Each write adds one row at most and removes a few, so the file needs no separate clean-up.
_PURGE = "DELETE FROM keys WHERE rowid IN (SELECT rowid FROM keys WHERE expires <= ? LIMIT 8)"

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
    row = db.execute(_READ, {"key": key, "now": time.time()}).fetchone()
    return Stored(*row) if row and row[0] != expected else None


def _put(
    db: sqlite3.Connection, key: str, value: str, seconds: float, replacing: str | None
) -> Stored | None:
    with database.transaction(db):
        if found := _other_value(db, key, replacing):
            return found
        now = time.time()
        db.execute("REPLACE INTO keys VALUES (?, ?, ?)", (key, now + seconds, value))
        db.execute(_PURGE, (now,))
    return None

"""The limits that a batch has learned, by origin, so that the next run starts from them."""

import sqlite3
from hashlib import blake2s
from time import perf_counter, time

from letup.core.adaptive.learned import KEPT_FOR, LearnedLimit

LEARNED_TABLE = """CREATE TABLE learned (
    id BLOB PRIMARY KEY,  -- 8 bytes of the origin's BLAKE2s, which is keyed by any account
    saved REAL NOT NULL,  -- Unix time
    record TEXT NOT NULL  -- JSON, with a version of its own
) WITHOUT ROWID"""

_SELECT = "SELECT CAST(record AS BLOB) FROM learned WHERE id = ?"  # damage may not be UTF-8


class LearnedLimits:
    """Reads and writes the table `learned`, within its caller's transactions.

    The records that it takes and gives are on the clock of `perf_counter`. Each `account` has
    records of its own.

    Attributes:
        unsaved: The text of each record that waits for `save`, or None for one to be deleted.
    """

    def __init__(self, db: sqlite3.Connection, account: bytes = b"") -> None:
        self._db, self._account = db, account
        self.unsaved: dict[bytes, str | None] = {}
        db.execute("DELETE FROM learned WHERE saved < ?", (time() - KEPT_FOR,))
        self._is_empty = not db.execute("SELECT 1 FROM learned LIMIT 1").fetchall()

    def recall(self, origin: str) -> LearnedLimit | None:
        """Returns the origin's record, if it has one that is to be believed."""
        if self._is_empty:
            return None
        limit = LearnedLimit.from_json(self._text(self._id(origin)), time())
        return limit and limit.shifted(perf_counter() - time())

    def keep(self, origin: str, limit: LearnedLimit | None) -> None:
        """Replaces the origin's record. None drops it."""
        if limit:
            self.unsaved[self._id(origin)] = limit.shifted(time() - perf_counter()).to_json()
            self._is_empty = False
        elif not self._is_empty and self._text(row_id := self._id(origin)):
            self.unsaved[row_id] = None

    def save(self) -> None:
        """Writes the records that have changed."""
        while self.unsaved:
            row_id, text = self.unsaved.popitem()
            if text:
                self._db.execute("REPLACE INTO learned VALUES (?, ?, ?)", (row_id, time(), text))
            else:
                self._db.execute("DELETE FROM learned WHERE id = ?", (row_id,))

    def _text(self, row_id: bytes) -> str | bytes | None:
        if row_id in self.unsaved:
            return self.unsaved[row_id]
        return next((text for (text,) in self._db.execute(_SELECT, (row_id,)).fetchall()), None)

    def _id(self, origin: str) -> bytes:
        name = origin.encode(errors="surrogateescape")
        return blake2s(name, key=self._account, digest_size=8).digest()

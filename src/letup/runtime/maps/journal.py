"""Saves the values of a map's items in a SQLite file, so that a rerun does not call them again."""

import dataclasses
import json
import logging
import os
import threading
from datetime import date, time
from decimal import Decimal
from enum import Enum
from hashlib import blake2b
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from letup import database
from letup.errors import Error

FORMAT = database.Format(
    kind="map journal",
    application_id=b"luMJ",
    version=1,
    schema=(
        # An item with no value was started, and did not end.
        """CREATE TABLE items (
            digest BLOB, occurrence INTEGER, attempts INTEGER, value TEXT,
            PRIMARY KEY (digest, occurrence)
        )""",
    ),
)

_SEEN = "CREATE TEMP TABLE seen (digest PRIMARY KEY, times) WITHOUT ROWID"
_COUNT = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1"
_LOOK_UP = """
SELECT times, attempts, value FROM seen
LEFT JOIN items ON items.digest = seen.digest AND occurrence = times WHERE seen.digest = ?
"""
_SET = "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)"


class Saved(NamedTuple):
    value: Any
    attempts: int


class _Entry(NamedTuple):
    """An item of this run. It is known by its digest, and by how many equal items came before."""

    key: tuple[bytes, int]
    attempts: int | None
    value: str | None


class MapJournal:
    """The journal of one map. Items are numbered in the order of `add`. Any thread may use it.

    Attributes:
        error: Why something could not be saved. The map must then stop, and raise it at its end.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        self._db = database.connect_alone(path, FORMAT, fsync=False)
        self._db.execute(_SEEN)
        self._lock = threading.Lock()
        self._entries: dict[int, _Entry] = {}
        self._added = 0
        self.error: Exception | None = None

    def add(self, item: Any) -> Any:
        """Looks up the next item, and returns it. Raises `TypeError` if it has no stable form."""
        digest = blake2b(_identity(item).encode(), digest_size=16).digest()
        with self._lock, database.explained(self._path, FORMAT):
            self._db.execute(_COUNT, (digest,))
            occurrence, attempts, value = self._db.execute(_LOOK_UP, (digest,)).fetchone()
        self._entries[self._added] = _Entry((digest, occurrence), attempts, value)
        self._added += 1
        return item

    def saved(self, index: int) -> Saved | None:
        """The item's outcome from an earlier run. If it has none, it is marked as started."""
        key, attempts, value = self._entries[index]
        if value is not None and attempts is not None:
            del self._entries[index]
            return Saved(json.loads(value), attempts)
        if attempts is None:
            self._write(_SET, *key, 0, None)
        else:
            logging.getLogger("letup").warning(
                "%s: item %d is called again, and may have been running when the last run ended",
                self._path,
                index,
            )
        return None

    def save(self, index: int, value: Any, attempts: int) -> Any:
        """Saves a value, and returns it as a rerun will: a tuple becomes a list."""
        key = self._entries.pop(index).key
        try:
            text = json.dumps(value)
        except (TypeError, ValueError, RecursionError) as error:
            self.error = TypeError(f"a journal saves JSON, but not item {index}'s value: {error}")
            return value
        self._write(_SET, *key, attempts, text)
        return json.loads(text)

    def forget(self, index: int) -> None:
        """Leaves an item that failed, or had no attempt, to the next run."""
        key = self._entries.pop(index).key
        self._write("DELETE FROM items WHERE digest = ? AND occurrence = ?", *key)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _write(self, statement: str, *values: object) -> None:
        try:
            with self._lock, database.explained(self._path, FORMAT):
                self._db.execute(statement, values)
        except Error as error:
            self.error = error


def _as_json(item: object) -> object:
    """Journals hold the hashes of these forms, so they must never change."""
    match item:
        case PurePath():
            return item.as_posix()
        case UUID() | Decimal() | date() | time():
            return str(item)
        case Enum():
            return item.value
        case bytes():
            return item.hex()
        case set() | frozenset():
            return sorted(map(_identity, item))
        case _ if dataclasses.is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    raise TypeError(
        f"a journal cannot recognise a {type(item).__name__} in the next run: "
        "map over ids, or over items that JSON can hold"
    )


_identity = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_as_json).encode

"""The SQLite file in which a map records which items have started, and their values.

An item gets a record with a `doubt` before it is called. If it succeeds, its value replaces that.
If it fails, the record has neither, and a rerun calls it again.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from letup import database
from letup.errors import Error, InputError, StoreError
from letup.journal_file import JournalFile
from letup.runtime.backends.base import Backend
from letup.runtime.maps.journal.functions import LAMBDA, Work
from letup.runtime.maps.journal.items import format_1_digest, identify
from letup.runtime.maps.journal.syncer import CommitSyncer
from letup.runtime.maps.journal.values import encode

INTERRUPTED = "it was running when an earlier run ended"

_SCHEMA = (
    "CREATE TABLE work (name TEXT NOT NULL, digest BLOB NOT NULL)",
    """CREATE TABLE items (
        digest BLOB, variant BLOB, occurrence INTEGER,
        attempts INTEGER NOT NULL, value TEXT, doubt TEXT,
        PRIMARY KEY (digest, variant, occurrence)
    )""",
)
_FORMAT_1 = b""
"""The variant of a record from format 1, which keeps its old digest until its item is seen."""


def _migrate_from_1(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE items RENAME TO old_items")
    for statement in _SCHEMA:
        db.execute(statement)
    db.execute(
        """INSERT INTO items SELECT digest, ?, occurrence, attempts, value,
        CASE WHEN value IS NULL THEN ? END FROM old_items""",
        (_FORMAT_1, INTERRUPTED),
    )
    db.execute("DROP TABLE old_items")


FORMAT = database.Format(
    kind="map journal",
    application_id=b"luMJ",
    version=2,
    schema=_SCHEMA,
    migrations=(_migrate_from_1,),
)

_SEEN = """
CREATE TEMP TABLE seen (digest, variant, times, PRIMARY KEY (digest, variant)) WITHOUT ROWID
"""
_COUNT = """
INSERT INTO seen VALUES (?, ?, 1) ON CONFLICT (digest, variant) DO UPDATE SET times = times + 1
"""
_TIMES = "SELECT times FROM seen WHERE digest = ? AND variant = ?"
_WHERE_KEY = "WHERE digest = ? AND variant = ? AND occurrence = ?"
_ACTED = "(value IS NOT NULL OR doubt IS NOT NULL)"
# Two ranges, since with `<>` SQLite would read every record of an item that is often repeated.
_UNSEEN_VARIANT = " UNION ALL ".join(
    f"""SELECT digest, variant, occurrence FROM items LEFT JOIN seen USING (digest, variant)
    WHERE digest = :digest AND variant {side} :variant AND occurrence > coalesce(times, 0)
    AND {_ACTED}"""
    for side in "<>"
)


class Key(NamedTuple):
    """An item's `Identity`, and its number among the equal items of the input."""

    digest: bytes
    variant: bytes
    occurrence: int


class ItemRecord(NamedTuple):
    """What is known of an item's call.

    Attributes:
        value: What `values.encode` made of its value, if that was saved.
        doubt: Why it has no result, although it may have had its effect.
    """

    attempts: int = 0
    value: str | None = None
    doubt: str | None = None


class MapJournal:
    """The journal of one map. Any thread may use it.

    Args:
        path: The file.
        work: The map's function. A journal that has records of another is refused.
        adopt: Take the records of another function, or of another variant of an item.

    Attributes:
        error: Why no further item may start. The map must stop, and raise it at its end.
    """

    def __init__(self, path: str | os.PathLike[str], work: Work, adopt: bool) -> None:
        self.path, self._adopt = path, adopt
        self.error: Error | None = None
        self._lock = threading.Lock()
        self._started: set[Key] = set()
        self._closed = False
        with ExitStack() as stack, self._explained():
            self._file = JournalFile(path, FORMAT)
            stack.callback(self._file.close)
            with self._file.transaction() as db:
                self._recover(db)
                self._claim(db, work)
            self._file.reserve.clear()
            db.execute(_SEEN)
            old = db.execute("SELECT 1 FROM items WHERE variant = ? LIMIT 1", (_FORMAT_1,))
            self._has_format_1 = bool(old.fetchall())
            self._file.defer_syncs()
            self._syncer = CommitSyncer(self._sync)
            stack.pop_all()

    def look_up(self, item: object, index: int) -> tuple[Key, ItemRecord]:
        """Finds the record of the input's next item.

        Raises:
            TypeError: The item has no form that is the same in every run.
            InputError: The journal has the item in another variant.
        """
        identity = identify(item)
        old_digest = format_1_digest(item) if self._has_format_1 else None
        with self._lock, self._explained():
            key = self._count(*identity)
            old_key = self._count(old_digest, _FORMAT_1) if old_digest else None
            if record := self._read(key):
                return key, record
            if old_key and (record := self._read(old_key)):
                value = record.value and encode(json.loads(record.value))
                return key, self._move(old_key, key, record._replace(value=value))
            others = self._file.db.execute(f"{_UNSEEN_VARIANT} LIMIT 1", identity._asdict())
            for other in map(Key._make, others.fetchall()):
                if not self._adopt:
                    raise InputError(
                        f"{self.path} has item {index} with its keys in another order, or its "
                        "class in another module. If that is the same call, give adopt=True; if "
                        "not, use another journal"
                    )
                return key, self._move(other, key, self._read(other) or ItemRecord())
            return key, ItemRecord()

    async def start(self, key: Key, attempts: int, backend: Backend) -> None:
        """Marks an item as started, on disk. It may then be called, unless there is an `error`."""
        with self._lock:
            if self.error or self._closed:
                return
            try:
                with self._explained():
                    self._file.reserve.grow(len(self._started) + 1)
                    with self._file.transaction() as db:
                        _write(db, key, ItemRecord(attempts, doubt=INTERRUPTED))
            except Error as error:
                self.error = error
                return
            self._started.add(key)
        await self._syncer.wait(backend)
        self.error = self.error or self._syncer.error

    def end(self, key: Key, record: ItemRecord) -> None:
        """Replaces the mark of an item, if it has one. On a full disk, the reserve takes that."""
        with self._lock:
            if key not in self._started or self._closed:
                return
            self._started.remove(key)
            if record.value:
                self._file.reserve.note_size(len(record.value))
            try:
                with self._explained(), self._file.transaction() as db:
                    _write(db, key, record)
                self._syncer.changed()
            except Error as error:
                self.error = self.error or error
                self._file.reserve.save(_as_line(key, record))

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._syncer.close()
                self._file.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with database.explained(self.path, FORMAT):
                yield
        except OSError as error:
            raise StoreError(f"cannot write {self.path}: {error.strerror}") from error

    def _sync(self) -> None:
        with self._explained():
            self._file.sync()

    def _recover(self, db: sqlite3.Connection) -> None:
        for line in self._file.reserve.saved():
            with suppress(ValueError):  # torn by a power cut, so its item stays in doubt
                _write(db, *_from_line(line))

    def _claim(self, db: sqlite3.Connection, work: Work) -> None:
        """Makes the journal this function's, or refuses it."""
        owners = db.execute(f"SELECT * FROM work WHERE EXISTS (SELECT 1 FROM items WHERE {_ACTED})")
        for name, digest in owners.fetchall():
            if digest != work.digest and not self._adopt:
                other = "other code or values" if name == LAMBDA else "other arguments"
                made_for = (
                    f"{name} with {other}" if name == work.name else f"{name}, not {work.name}"
                )
                raise InputError(
                    f"{self.path} was made for {made_for}. For new work, use another journal; to "
                    "go on with the same work and keep its results, give adopt=True"
                )
        db.execute("DELETE FROM work")
        db.execute("INSERT INTO work VALUES (?, ?)", work)

    def _count(self, digest: bytes, variant: bytes) -> Key:
        self._file.db.execute(_COUNT, (digest, variant))
        [(times,)] = self._file.db.execute(_TIMES, (digest, variant))
        return Key(digest, variant, times)

    def _read(self, key: Key) -> ItemRecord | None:
        query = f"SELECT attempts, value, doubt FROM items {_WHERE_KEY}"
        rows = self._file.db.execute(query, key).fetchall()
        return ItemRecord(*rows[0]) if rows else None

    def _move(self, old: Key, new: Key, record: ItemRecord) -> ItemRecord:
        with self._file.transaction() as db:
            db.execute(f"DELETE FROM items {_WHERE_KEY}", old)
            _write(db, new, record)
        return record


def _write(db: sqlite3.Connection, key: Key, record: ItemRecord) -> None:
    db.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?)", (*key, *record))


def _as_line(key: Key, record: ItemRecord) -> bytes:
    """A record for the reserve: a JSON array, a tab, and the value if there is one."""
    head = [key.digest.hex(), key.variant.hex(), key.occurrence, record.attempts, record.doubt]
    return f"{json.dumps(head)}\t{record.value or ''}".encode()


def _from_line(line: bytes) -> tuple[Key, ItemRecord]:
    head, _, value = line.decode().partition("\t")
    digest, variant, occurrence, attempts, doubt = json.loads(head)
    key = Key(bytes.fromhex(digest), bytes.fromhex(variant), occurrence)
    return key, ItemRecord(attempts, value or None, doubt)

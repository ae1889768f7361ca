"""The SQLite database that a folder keeps between runs. It holds URL digests, but no URL."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from letup import database
from letup.batch.learned_limits import LEARNED_TABLE, LearnedLimits
from letup.errors import InputError, StoreError
from letup.fetch.inputs.spec import Version

BEING_REPLACED = -1
"""The size on record while a name may hold either the old file or the new one."""

_FILES = """CREATE TABLE files (  -- each is recorded just before it takes its name
    key TEXT PRIMARY KEY,    -- the name, folded as the least strict file system would
    name TEXT NOT NULL,
    url BLOB NOT NULL,       -- the first 16 bytes of the URL's SHA-256, or 17 of the row's id's
    size INTEGER NOT NULL,
    checksums TEXT,          -- those that it matches, with spaces between; md5: marks an MD5
    checked INTEGER NOT NULL,  -- whether it had a content check, and so has the columns below
    content_type TEXT, etag TEXT, modified TEXT, resource INTEGER, unframed INTEGER
) WITHOUT ROWID"""
_GONE = "CREATE TABLE gone (url BLOB PRIMARY KEY, status INTEGER NOT NULL) WITHOUT ROWID"
_PARTS = """CREATE TABLE parts (
    id TEXT PRIMARY KEY,     -- the file's name under parts/
    validator TEXT NOT NULL,
    total INTEGER,
    synced INTEGER           -- the bytes that are known to be on disk
) WITHOUT ROWID"""
_FILENAMES = """CREATE TABLE IF NOT EXISTS filenames (  -- what servers have given for {filename}
    url BLOB PRIMARY KEY,
    filename TEXT NOT NULL
) WITHOUT ROWID"""
_ALIASES = """CREATE TABLE IF NOT EXISTS aliases (  -- files with an id, but named by a URL's hash
    alias TEXT PRIMARY KEY,  -- the key that the id's hash would have given
    key TEXT NOT NULL
) WITHOUT ROWID"""
_SOURCES = (  # an index of `files` that lasts for one run, and that most runs do not need
    "CREATE TEMP TABLE sources (resource, size, key, UNIQUE (resource, size, key))",
    "INSERT INTO sources SELECT resource, size, key FROM files WHERE resource NOT NULL ORDER BY 1",
)
_NO_VERSION = Version()


def _to_format_2(db: sqlite3.Connection) -> None:
    """Adds what format 1 may lack. It synced no file, so each is checked once more."""
    db.execute(_FILENAMES)
    db.execute(_ALIASES)
    db.execute("CREATE TABLE IF NOT EXISTS versions (key, content_type, etag, modified, resource)")
    db.execute("ALTER TABLE versions ADD COLUMN unframed INTEGER")
    db.execute("ALTER TABLE parts ADD COLUMN synced INTEGER")
    db.execute("UPDATE files SET sha256 = NULL")


def _to_format_3(db: sqlite3.Connection) -> None:
    """Moves each file's version from a table of its own into the file's row."""
    db.execute("ALTER TABLE files RENAME TO old_files")
    db.execute(_FILES)
    db.execute(
        """INSERT INTO files SELECT old_files.*, versions.key IS NOT NULL,
            content_type, etag, modified, resource, unframed
        FROM old_files LEFT JOIN versions USING (key)"""
    )
    db.execute("DROP TABLE old_files")
    db.execute("DROP TABLE versions")


FORMAT = database.Format(
    kind="download manifest",
    application_id=b"luDM",
    version=4,
    schema=(_FILES, _GONE, _PARTS, _FILENAMES, _ALIASES, LEARNED_TABLE),
    migrations=(_to_format_2, _to_format_3, lambda db: db.execute(LEARNED_TABLE)),
    marked_from=3,
)


class FileRecord(NamedTuple):
    """A finished file's row. `version` is `None` if its content has not been checked."""

    key: str
    name: str
    url: bytes
    size: int
    checksums: tuple[str, ...]
    version: Version | None


class Part(NamedTuple):
    """A partial file's row. `synced` is `None` in a folder of format 1, which did not track it."""

    validator: str
    total: int | None
    synced: int | None


class Manifest:
    """The finished files, permanent failures, partial files and learned limits of one folder.

    It holds the database's lock until it is closed or the process ends. Changes are saved only by
    `commit`, which does not wait for the disk.

    Attributes:
        has_files: Whether earlier runs recorded any file.
        log: The path of the write-ahead log. A commit outlasts a power cut once that is synced.
    """

    def __init__(self, path: Path) -> None:
        self.log = f"{path.resolve()}-wal"
        with _explained(path), database.explained(path, FORMAT), ExitStack() as stack:
            self._db = database.connect(path, FORMAT, fsync=False, exclusive=True, timeout=0)
            stack.callback(self._db.close)
            self._db.execute("PRAGMA fullfsync = 1")  # or a checkpoint on macOS misses the disk
            self._db.isolation_level = "DEFERRED"  # changes wait for `commit`
            self._execute = self._db.cursor().execute
            self.has_files = bool(self._execute("SELECT 1 FROM files LIMIT 1").fetchone())
            self._has_gone = bool(self._execute("SELECT 1 FROM gone LIMIT 1").fetchone())
            self._has_sources = False
            self.learned = LearnedLimits(self._db)
            stack.pop_all()

    def file(self, key: str) -> FileRecord | None:
        if (row := self._execute("SELECT * FROM files WHERE key = ?", (key,)).fetchone()) is None:
            return None
        checksums = tuple(row[4].split()) if row[4] else ()
        return FileRecord._make((*row[:4], checksums, Version._make(row[6:]) if row[5] else None))

    def files_from(self, resource: int, size: int) -> list[FileRecord]:
        """A few of the files of earlier runs that came from this resource, and have this size."""
        if not self.has_files:
            return []
        if not self._has_sources:
            for statement in _SOURCES:
                self._execute(statement)
            self._has_sources = True
        query = "SELECT key FROM sources WHERE resource = ? AND size = ? ORDER BY key LIMIT 8"
        keys = self._execute(query, (resource, size)).fetchall()
        return [record for (key,) in keys if (record := self.file(key))]

    def add_files(self, records: Sequence[FileRecord]) -> None:
        rows = [
            (*head, " ".join(checksums) or None, version is not None, *(version or _NO_VERSION))
            for *head, checksums, version in records
        ]
        self._db.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def drop_file(self, key: str) -> None:
        self._execute("DELETE FROM files WHERE key = ?", (key,))

    def aliased_file(self, alias: str) -> FileRecord | None:
        found = self._execute("SELECT key FROM aliases WHERE alias = ?", (alias,)).fetchone()
        return None if found is None else self.file(found[0])

    def add_alias(self, alias: str, key: str) -> None:
        self._execute("REPLACE INTO aliases VALUES (?, ?)", (alias, key))

    def filename(self, url: bytes) -> str | None:
        found = self._execute("SELECT filename FROM filenames WHERE url = ?", (url,)).fetchone()
        return None if found is None else str(found[0])

    def set_filename(self, url: bytes, filename: str) -> None:
        self._execute("REPLACE INTO filenames VALUES (?, ?)", (url, filename))

    def gone(self, url: bytes) -> int | None:
        """The status, 404 or 410, with which the URL last failed permanently."""
        found = self._execute("SELECT status FROM gone WHERE url = ?", (url,)).fetchone()
        return None if found is None else int(found[0])

    def set_gone(self, url: bytes, status: int | None) -> None:
        if status is not None:
            self._execute("REPLACE INTO gone VALUES (?, ?)", (url, status))
            self._has_gone = True
        elif self._has_gone:
            self._execute("DELETE FROM gone WHERE url = ?", (url,))

    def parts(self) -> dict[str, Part]:
        rows = self._execute("SELECT id, validator, total, synced FROM parts")
        return {row[0]: Part._make(row[1:]) for row in rows}

    def add_part(self, name: str, part: Part) -> None:
        self._execute("REPLACE INTO parts VALUES (?, ?, ?, ?)", (name, *part))

    def drop_part(self, part: str) -> None:
        self._execute("DELETE FROM parts WHERE id = ?", (part,))

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turns a failure to open the manifest into an `InputError` that says what to do."""
    home = path.parent
    try:
        yield
    except database.LockedFile:
        message = f"another letup fetch is using {home.parent}: wait for it, or stop it"
        raise InputError(message) from None
    except (database.InvalidFile, sqlite3.Error):
        raise InputError(f"{path} is damaged: delete {home} and run with --overwrite") from None
    except StoreError as error:
        raise InputError(str(error)) from None

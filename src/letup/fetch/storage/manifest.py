"""The SQLite database that a folder keeps between runs. It holds URL digests, but no URL."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from letup.errors import InputError
from letup.fetch.inputs.spec import Version

BEING_REPLACED = -1
"""The size on record while a name may hold either the old file or the new one."""

_FORMAT_1 = """
CREATE TABLE files (       -- each is recorded just before it takes its name
    key TEXT PRIMARY KEY,  -- the name, folded as the least strict file system would
    name TEXT NOT NULL,
    url BLOB NOT NULL,     -- the first 16 bytes of the URL's SHA-256, or 17 of the row's id's
    size INTEGER NOT NULL,
    sha256 TEXT            -- checksums that it matches, with spaces between; md5: marks an MD5
) WITHOUT ROWID;
CREATE TABLE gone (
    url BLOB PRIMARY KEY,
    status INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE parts (
    id TEXT PRIMARY KEY,   -- the file's name under parts/
    validator TEXT NOT NULL,
    total INTEGER
) WITHOUT ROWID;
"""
# A folder of format 1 may have these three tables already.
_FORMAT_2 = """
CREATE TABLE IF NOT EXISTS versions (  -- a file that has no row here has had no content check
    key TEXT PRIMARY KEY,
    content_type TEXT,
    etag TEXT,
    modified TEXT,
    resource INTEGER
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS filenames ( -- what servers have given for {filename}
    url BLOB PRIMARY KEY,
    filename TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS aliases (   -- files with an id, but a URL's hash in their name
    alias TEXT PRIMARY KEY,            -- the key that the id's hash would have given
    key TEXT NOT NULL
) WITHOUT ROWID;
ALTER TABLE versions ADD COLUMN unframed INTEGER;
ALTER TABLE parts ADD COLUMN synced INTEGER;  -- the bytes that are known to be on disk
UPDATE files SET sha256 = NULL;               -- format 1 synced no file, so check each once more
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
FORMAT = len(_MIGRATIONS)

_FILE = """
SELECT files.*, content_type, etag, modified, resource, unframed, versions.key
FROM files LEFT JOIN versions USING (key) WHERE key = ?
"""


class Record(NamedTuple):
    """A finished file's row in the manifest."""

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
    """The finished files, permanent failures and partial files of one folder.

    It holds the database's lock until it is closed or the process ends. Changes are saved only by
    `commit`, which does not wait for the disk.

    Attributes:
        has_files: Whether earlier runs recorded any file.
        log: The path of the write-ahead log. A commit outlasts a power cut once that is synced.
    """

    def __init__(self, path: Path) -> None:
        folder = path.parent.parent
        self.log = f"{path.resolve()}-wal"
        try:
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        except sqlite3.Error as error:
            raise InputError(f"cannot write in {folder}: {error}") from None
        try:
            self._begin(folder)
            self.has_files = bool(self._db.execute("SELECT 1 FROM files LIMIT 1").fetchone())
            self._has_gone = bool(self._db.execute("SELECT 1 FROM gone LIMIT 1").fetchone())
        except (sqlite3.Error, InputError) as error:
            self._db.close()
            raise _explained(error, path) from None
        self._execute = self._db.cursor().execute

    def _begin(self, folder: Path) -> None:
        db = self._db
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise InputError(f"{folder} was written by a newer letup (format {version}): upgrade")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA fullfsync = 1")  # macOS does not reach the disk without it
        db.execute("PRAGMA journal_mode = WAL")
        upgrade = "".join(_MIGRATIONS[version:])
        stamp = f"PRAGMA user_version = {FORMAT};" if upgrade else ""
        db.executescript(f"BEGIN EXCLUSIVE; {upgrade} {stamp} COMMIT")

    def file(self, key: str) -> Record | None:
        if (row := self._execute(_FILE, (key,)).fetchone()) is None:
            return None
        checksums = tuple(row[4].split()) if row[4] else ()
        return Record._make((*row[:4], checksums, row[10] and Version._make(row[5:10])))

    def add_files(self, records: Sequence[Record]) -> None:
        files = [(*record[:4], " ".join(record.checksums) or None) for record in records]
        self._db.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", files)
        versions = [(record.key, *record.version) for record in records if record.version]
        self._db.executemany("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?)", versions)

    def aliased_file(self, alias: str) -> Record | None:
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


def _explained(error: sqlite3.Error | InputError, path: Path) -> InputError:
    if isinstance(error, InputError):
        return error
    folder = path.parent.parent
    if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return InputError(f"another letup fetch is using {folder}: wait for it, or stop it")
    if error.sqlite_errorname.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR")):
        return InputError(f"{path} is damaged: delete {path.parent} and run with --overwrite")
    return InputError(f"cannot write in {folder}: {error}")

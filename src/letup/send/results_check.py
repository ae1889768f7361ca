"""Refuses a results file that holds what its journal did not write, since a run would erase it."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b, file_digest
from pathlib import Path

from letup import formatting
from letup.errors import InputError
from letup.send.result import result_line
from letup.tables.writing import WRITERS

_NUMBER = re.compile(rb'\A(?:\xef\xbb\xbf)?\{"line": (?:[0-9]+|null), ')
# A bad line's error comes from the input, and is not in the journal.
_UNSENT = re.compile(
    rb'(?:"(?:custom_id|metadata)": .*, )?"status": null, "error": "(?:[^"\\]|\\.)*+"\}'
)
_INVALID = re.compile(rb', "invalid": true, "error": "(?:[^"\\]|\\.)*+"(?=\}\Z)')
_SAVED = """
SELECT custom_id, metadata, fields FROM requests WHERE fields IS NOT NULL
UNION ALL SELECT custom_id, metadata, earlier FROM replaced JOIN requests USING (id)
"""
_SAVED_BEFORE_FORMAT_5 = (
    "SELECT custom_id, NULL AS metadata, fields FROM requests WHERE fields NOTNULL"
)
_UNKNOWN = """
SELECT total(times), min(place) FROM (
    SELECT sum(times) AS times, max(place) AS place FROM (
        SELECT hash, 1 AS times, place FROM written
        UNION ALL
        SELECT saved_hash(custom_id, metadata, fields), -1, 0 FROM ({saved})
    ) GROUP BY hash
) WHERE times > 0
"""


def check_results(output: Path, journal: Path, db: sqlite3.Connection) -> None:
    """Raises `InputError` unless the journal `db` wrote `output`, whole or line by line.

    The journal has not been migrated yet.
    """
    if not output.exists():
        return
    is_current = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'outputs'").fetchall()
    finished = "SELECT 1 FROM outputs WHERE digest = ?"
    if is_current and db.execute(finished, (digest_of(output),)).fetchall():
        return
    with output.open("rb") as file:
        is_table = output.suffix.lower() in WRITERS and file.read(1).strip(b"{")
    if is_table:
        raise InputError(f"{output} is not as {journal.name} wrote it. {_what_to_do(journal)}")
    db.create_function("saved_hash", 3, lambda *saved: _hash(result_line(1, *saved)))
    db.execute("CREATE TEMP TABLE written (hash, place)")
    db.execute("BEGIN")
    db.executemany("INSERT INTO written VALUES (?, ?)", _written(output))
    db.execute("COMMIT")
    saved = _SAVED if is_current else _SAVED_BEFORE_FORMAT_5
    unknown, place = db.execute(_UNKNOWN.format(saved=saved)).fetchone()
    db.execute("DROP TABLE written")
    if unknown:
        raise InputError(
            f"{output} has {formatting.counted(int(unknown), 'line')} that {journal.name} did not "
            f"write, such as line {place}. {_what_to_do(journal)}"
        )


def digest_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, "sha256").digest()


def _what_to_do(journal: Path) -> str:
    return (
        f"If the journal is an older copy, put back the latest, with any {journal.name}-wal. "
        "If you edited the results, rename them, and they will be written again"
    )


def _written(output: Path) -> Iterator[tuple[bytes, int]]:
    with output.open("rb") as file:
        for place, line in enumerate(file, 1):
            if not (line.isspace() or _is_cut(line) or _UNSENT.fullmatch(_content(line))):
                yield _hash(line), place


def _is_cut(line: bytes) -> bool:
    """Whether it is the part of a result that a crash has left at the end."""
    if line.endswith(b"\n") or not b'{"line": '.startswith(line.rstrip(b"\0")[:9]):
        return False
    with suppress(ValueError, RecursionError):
        json.loads(line)
        return False
    return True


def _content(line: bytes) -> bytes:
    """A result without its line number and its mark as invalid, which each run sets anew."""
    return _INVALID.sub(b"", _NUMBER.sub(b"", line.rstrip(), count=1))


def _hash(line: bytes) -> bytes:
    # A migration may have put a result in doubt since the line was written.
    content = _content(line).replace(b'"in_doubt": true, "error": "in doubt: ', b'"error": "', 1)
    return blake2b(content, digest_size=8).digest()

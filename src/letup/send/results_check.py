"""Refuses a results file that holds what its journal did not write, since a run would erase it."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from letup import formatting
from letup.errors import InputError
from letup.send.result import result_line

_NUMBER = re.compile(rb'\A(?:\xef\xbb\xbf)?\{"line": (?:[0-9]+|null), ')
# A bad line's error comes from the input, and is not in the journal.
_UNSENT = re.compile(rb'(?:"custom_id": .*, )?"status": null, "error": "(?:[^"\\]|\\.)*+"\}')
_UNKNOWN = """
SELECT total(times), min(place) FROM (
    SELECT sum(times) AS times, max(place) AS place FROM (
        SELECT hash, 1 AS times, place FROM written
        UNION ALL
        SELECT saved_hash(custom_id, fields), -1, 0 FROM requests WHERE fields IS NOT NULL
    ) GROUP BY hash
) WHERE times > 0
"""


def check_results(output: Path, journal: Path, db: sqlite3.Connection) -> None:
    """Raises `InputError` unless each line of `output` is a result in the journal `db`."""
    if not output.exists():
        return
    db.create_function("saved_hash", 2, lambda name, fields: _hash(result_line(1, name, fields)))
    db.execute("CREATE TEMP TABLE written (hash, place)")
    db.execute("BEGIN")
    db.executemany("INSERT INTO written VALUES (?, ?)", _written(output))
    db.execute("COMMIT")
    unknown, place = db.execute(_UNKNOWN).fetchone()
    db.execute("DROP TABLE written")
    if unknown:
        raise InputError(
            f"{output} has {formatting.counted(int(unknown), 'line')} that {journal.name} did not "
            f"write, such as line {place}. If the journal is an older copy, put back the latest, "
            f"with any {journal.name}-wal. If you edited the results, rename them, and they will "
            "be written again"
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
    """A result without its line number, which follows the input."""
    return _NUMBER.sub(b"", line.rstrip(), count=1)


def _hash(line: bytes) -> bytes:
    # A migration may have put a result in doubt since the line was written.
    content = _content(line).replace(b'"in_doubt": true, "error": "in doubt: ', b'"error": "', 1)
    return blake2b(content, digest_size=8).digest()

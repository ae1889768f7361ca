"""Matches the input's lines with the journal, to find which are finished and which are to send.

A line is known by its digest, and by how many identical lines came before it. The input is copied
into temporary tables, so that SQLite does the matching by sorting, in bounded memory.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from letup.batch.input_queue import InputQueue
from letup.core.limits.limit import FIRST, Demand
from letup.errors import StoreError
from letup.send import tokens
from letup.send.journal import Journal
from letup.send.lines import Line, address_of
from letup.send.options import Options
from letup.send.request import Request
from letup.send.result import State, failed

_BASE_WEIGHT = 500
_WEIGHT_PER_TAKE = 1_000_000
_SHARD_BYTES = 4

_TABLES = """
PRAGMA temp.journal_mode = OFF;
CREATE TEMP TABLE lines (
    hash, line INTEGER PRIMARY KEY, digest, custom_id, problem, detail, method, url, body
);
CREATE TEMP TABLE known (digest, occurrence, id, state, PRIMARY KEY (digest, occurrence))
    WITHOUT ROWID;
CREATE TEMP TABLE plan (line INTEGER PRIMARY KEY, id, occurrence, state, in_shard, to_send);
INSERT INTO known SELECT digest, occurrence, id, state FROM requests ORDER BY digest, occurrence;
"""
_MATCH = """
INSERT INTO plan
SELECT line, coalesce(id, :last_id + line), occurrence, coalesce(state, 'waiting'), in_shard,
    in_shard AND is_valid AND CASE coalesce(state, 'waiting')
        WHEN 'succeeded' THEN 0
        WHEN 'failed' THEN :retry_failed
        WHEN 'in doubt' THEN :idempotent
        ELSE 1
    END
FROM (
    SELECT *, (hash + occurrence) % :shards + 1 = :shard AS in_shard
    FROM (
        SELECT line, digest, hash, problem = '' AS is_valid,
            row_number() OVER (PARTITION BY digest ORDER BY line) AS occurrence
        FROM lines
    )
) LEFT JOIN known USING (digest, occurrence)
ORDER BY line
"""
_TO_SEND = """
SELECT line, id, digest, occurrence, state, custom_id, method, body, url
FROM plan JOIN lines USING (line) WHERE line > ? AND to_send ORDER BY line LIMIT ?
"""
_ENDED = """
SELECT line, in_shard, lines.custom_id, requests.state, cause, requests.detail, fields,
    problem, lines.detail
FROM plan JOIN lines USING (line) LEFT JOIN requests USING (id)
WHERE (fields IS NOT NULL OR problem != '' AND in_shard) AND (? OR NOT to_send)
ORDER BY line
"""
_REMOVED = """
SELECT NULL, 0, custom_id, state, cause, detail, fields FROM requests
WHERE state IN ('succeeded', 'in doubt') AND id NOT IN (SELECT id FROM plan)
"""


class Ended(NamedTuple):
    """A saved result, or a bad line. `line` is `None` if the input no longer has the request."""

    line: int | None
    in_shard: bool
    custom_id: str | None
    state: str
    cause: str | None
    detail: str
    fields: bytes


class Plan(InputQueue[Request]):
    """The requests to send. It reads the whole input when it is made.

    Attributes:
        total: The lines of this shard.
        left: Those that need a request, and that the engine has not yet taken.
        several_origins: Whether the requests may go to more than one origin.
    """

    def __init__(self, journal: Journal, lines: Iterable[Line], options: Options) -> None:
        super().__init__()
        self._journal, self._db, self._base_url = journal, journal.db, options.url
        self._counts_tokens = tokens.counts_tokens(options.policy)
        self._last_line = 0
        with journal.explained(), _in_temporary_folder():
            self._db.executescript(_TABLES)
            self._db.execute("BEGIN")
            rows = ((int.from_bytes(line.digest[:_SHARD_BYTES]), *line) for line in lines)
            self._db.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._match(options)
            self._db.execute("COMMIT")
            counts = "SELECT total(in_shard), total(to_send) FROM plan"
            self.total, self.left = map(int, self._db.execute(counts).fetchone())
            self.several_origins = self._has_several_origins()
        self.complete = True

    def _match(self, options: Options) -> None:
        shard, shards = options.shard
        (last_id,) = self._db.execute("SELECT coalesce(max(id), 0) FROM requests").fetchone()
        settings = {"idempotent": options.idempotent, "retry_failed": options.retry_failed}
        self._db.execute(_MATCH, settings | {"shard": shard, "shards": shards, "last_id": last_id})
        (matched,) = self._db.execute("SELECT total(id <= ?) FROM plan", (last_id,)).fetchone()
        self._has_removed = self._db.execute("SELECT count(*) FROM known").fetchone()[0] > matched

    def _has_several_origins(self) -> bool:
        urls = self._db.execute("SELECT DISTINCT url FROM lines WHERE problem = ''")
        origins = (address_of(url, self._base_url).origin for (url,) in urls)
        first = next(origins, None)
        several = any(origin != first for origin in origins)
        urls.close()
        return several

    def take(self, most: int) -> list[Request]:
        if not self.left or most <= 0:
            return []
        requests, total_weight = [], 0
        rows = self._db.execute(_TO_SEND, (self._last_line, most))
        for *fields, text, written_url in rows:
            body = text.encode() or None
            url, origin, login, _ = address_of(written_url, self._base_url)
            if login:
                url = url.replace("//", f"//{login}@", 1)
            weight = _BASE_WEIGHT + len(url) + len(body or b"")
            demand = Demand(amounts=tokens.estimate(body)) if self._counts_tokens else FIRST
            requests.append(Request(*fields, body, url, origin, weight, demand))  # type: ignore[call-arg]
            if (total_weight := total_weight + weight) > _WEIGHT_PER_TAKE:
                break
        rows.close()
        self._last_line = requests[-1].line
        self.left -= len(requests)
        return requests

    def exhausted(self) -> bool:
        return not self.left

    def ended(self, *, this_run_too: bool) -> Iterator[Ended]:
        """What the results file must hold, in the order of the input.

        A request that was removed from the input is kept if the server acted on it, or may have.
        """
        with self._journal.explained():
            for row in self._db.execute(_ENDED, (this_run_too,)):
                if not (problem := row[7]) or row[6] is not None:
                    yield Ended._make(row[:7])
                else:
                    state, _, *rest = failed(State.FAILED, None, problem, row[8])
                    yield Ended._make((*row[:3], state, *rest))
            if self._has_removed:
                yield from map(Ended._make, self._db.execute(_REMOVED))


@contextmanager
def _in_temporary_folder() -> Iterator[None]:
    """Names the right disk, since the temporary tables are not beside the journal."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise
        raise StoreError(
            "cannot copy the input to the temporary folder: its disk is full; TMPDIR names another"
        ) from error

"""Matches the input's lines with the journal, to find which are finished and which are to send.

A line is known by its digest, the order of its schema, and how many identical lines came before it.
The input is copied into temporary tables, so that SQLite matches by sorting, in bounded memory.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from letup.batch.input_queue import InputQueue
from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.core.limits.limit import FIRST, Demand
from letup.errors import InputError, StoreError
from letup.send import tokens
from letup.send.destinations import address_of
from letup.send.journal import ACTED_ON, HOW_TO_GO_ON, Journal
from letup.send.lines import Line
from letup.send.options import SendOptions
from letup.send.request import Request
from letup.send.result import State, failed

_BASE_WEIGHT = 500
_WEIGHT_PER_TAKE = 1_000_000
_SHARD_BYTES = 4

_TABLES = """
PRAGMA temp.journal_mode = OFF;
CREATE TEMP TABLE lines (
    hash, line INTEGER PRIMARY KEY, digest, custom_id, problem, detail, method, url, body,
    schema_order, key_order
);
CREATE TEMP TABLE known (
    digest, schema_order, occurrence, id, state, status, key_order,
    PRIMARY KEY (digest, schema_order, occurrence)
) WITHOUT ROWID;
CREATE TEMP TABLE plan (
    line INTEGER PRIMARY KEY, id, occurrence, schema_order, in_doubt, status, in_shard, to_send
);
"""
_COPY_KNOWN = """
INSERT OR REPLACE INTO known
SELECT digest, schema_order, occurrence, id, state, status, key_order FROM requests
ORDER BY digest, schema_order, occurrence
"""
# The lines whose keys are in none of the orders in which the same request was acted on.
_REORDERED = f"""
SELECT line, digest, schema_order, key_order FROM lines WHERE 1 = (
    SELECT min(known.key_order != lines.key_order) FROM known
    WHERE known.digest = lines.digest AND {ACTED_ON}
)
"""
_TAKE_NEW_ORDER = f"""
UPDATE requests SET key_order = new.key_order, schema_order = CASE
    (SELECT count(DISTINCT schema_order) FROM known WHERE known.digest = new.digest)
    WHEN 1 THEN new.schema_order ELSE requests.schema_order END
FROM ({_REORDERED}) AS new WHERE requests.digest = new.digest AND requests.key_order IS NOT NULL
"""
# A request from format 1 has no order of its schema, and matches a line with any.
_MATCH = f"""
INSERT INTO plan
SELECT line, coalesce(id, :last_id + line), occurrence, schema_order, in_doubt, status, in_shard,
    in_shard AND is_valid AND CASE
        WHEN state = 'succeeded' THEN 0
        WHEN state = 'failed' THEN :retry_failed
        WHEN in_doubt THEN :idempotent
        ELSE 1
    END
FROM (
    SELECT line, is_valid, id, state, status,
        coalesce(known.occurrence, in_order, in_any_order) AS occurrence,
        coalesce(known.schema_order, it.schema_order) AS schema_order,
        (hash + in_any_order) % :shards + 1 = :shard AS in_shard,
        state IS 'in doubt' AND method NOT IN {tuple(IDEMPOTENT_METHODS)}
            AND NOT instr(:refusals, coalesce(status, '-')) AS in_doubt
    FROM (
        SELECT line, digest, schema_order, hash, method, problem = '' AS is_valid,
            row_number() OVER (PARTITION BY digest ORDER BY line) AS in_any_order
        FROM lines
    ) AS it LEFT JOIN (
        SELECT line, row_number() OVER (PARTITION BY digest, schema_order ORDER BY line) AS in_order
        FROM lines WHERE schema_order != x''
    ) USING (line) LEFT JOIN known ON known.digest = it.digest AND (
        known.schema_order = it.schema_order AND known.occurrence = in_order
        OR known.schema_order = x'' AND known.occurrence = in_any_order
    )
)
ORDER BY line
"""
_TO_SEND = """
SELECT line, id, digest, occurrence, plan.schema_order, key_order, in_doubt, status, custom_id,
    method, body, url
FROM plan JOIN lines USING (line) WHERE line > ? AND to_send ORDER BY line LIMIT ?
"""
_ENDED = """
SELECT line, in_shard, lines.custom_id, requests.state, cause, requests.detail, fields,
    problem, lines.detail
FROM plan JOIN lines USING (line) LEFT JOIN requests USING (id)
WHERE (fields IS NOT NULL OR problem != '' AND in_shard) AND (? OR NOT to_send)
ORDER BY line
"""
_REMOVED = f"""
SELECT NULL, 0, custom_id, state, cause, detail, fields FROM requests
WHERE {ACTED_ON} AND id NOT IN (SELECT id FROM plan)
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

    def __init__(self, journal: Journal, lines: Iterable[Line], options: SendOptions) -> None:
        super().__init__()
        self._journal, self._db, self._base_url = journal, journal.db, options.url
        self._counts_tokens = tokens.counts_tokens(options.policy)
        self._last_line = 0
        with journal.explained(), _in_temporary_folder():
            self._db.executescript(_TABLES)
            self._db.execute("BEGIN")
            rows = ((int.from_bytes(line.digest[:_SHARD_BYTES]), *line) for line in lines)
            self._db.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._db.execute(_COPY_KNOWN)
            self._db.execute("COMMIT")
            with closing(self._db.execute("SELECT body FROM lines WHERE problem = ''")) as texts:
                bodies = (text.encode() or None for (text,) in texts)
                tokens.check_estimates(options.policy, bodies, options.divides_limits)
        self._check_key_order(options.same_batch)
        with journal.explained(), _in_temporary_folder():
            self._match(options)
            counts = "SELECT total(in_shard), total(to_send) FROM plan"
            self.total, self.left = map(int, self._db.execute(counts).fetchone())
            self.several_origins = self._has_several_origins()
        self.complete = True

    def _check_key_order(self, same_batch: bool) -> None:
        """Refuses lines that may be the requests that were sent, or may be new ones."""
        with self._journal.explained():
            if not (found := self._db.execute(f"{_REORDERED} LIMIT 1").fetchall()):
                return
            if not same_batch:
                raise InputError(
                    f"line {found[0][0]} was sent with its keys in another order, which may change "
                    f"its answer. {HOW_TO_GO_ON}"
                )
            self._db.execute(_TAKE_NEW_ORDER)
            self._db.execute("DELETE FROM known")
            self._db.execute(_COPY_KNOWN)

    def _match(self, options: SendOptions) -> None:
        shard, shards = options.shard
        (last_id,) = self._db.execute("SELECT coalesce(max(id), 0) FROM requests").fetchone()
        settings: dict[str, object] = {
            "idempotent": options.idempotent,
            "retry_failed": options.retry_failed,
        }
        settings |= {"refusals": " ".join(map(str, options.throttle_status))}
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

    def all_counted(self) -> bool:
        return True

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

"""Matches the input's lines with the journal, to find which are finished and which are to send.

A line is known by its digest, the order of its schema, and how many identical lines came before it.
The input is copied into temporary tables, so that SQLite matches by sorting, in bounded memory.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from letup.batch.input_queue import InputQueue
from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.core.limits.limit import FIRST, Demand
from letup.errors import InputError, StoreError, quoted
from letup.send.costs import quotas
from letup.send.costs.forecast import RequestTotals
from letup.send.costs.tokens import TokenEstimate
from letup.send.ended import EndedRows
from letup.send.inputs.destinations import address_of
from letup.send.inputs.lines import Line
from letup.send.journal import Journal
from letup.send.options import SendOptions
from letup.send.purpose import ACTED_ON, HOW_TO_GO_ON
from letup.send.request import Request
from letup.send.resend import Resend, id_text

_BASE_WEIGHT = 500
_WEIGHT_PER_TAKE = 1_000_000
_SHARD_BYTES = 4
_ALL_LINES = 2**62

_TABLES = """
PRAGMA temp.journal_mode = OFF;
CREATE TEMP TABLE lines (
    hash, line INTEGER PRIMARY KEY, digest, custom_id, problem, detail, method, url, body,
    schema_order, key_order, input, most_input, max_output, metadata
);
CREATE TEMP TABLE known (
    digest, schema_order, occurrence, id, state, status, key_order, generation,
    PRIMARY KEY (digest, schema_order, occurrence)
) WITHOUT ROWID;
CREATE TEMP TABLE plan (
    line INTEGER PRIMARY KEY, id, occurrence, schema_order, in_doubt, status, in_shard, generation,
    replaces, chosen, to_send
);
"""
_COPY_KNOWN = """
INSERT OR REPLACE INTO known
SELECT digest, schema_order, occurrence, id, state, status, key_order, generation FROM requests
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
    coalesce(generation, 0), 0, 0, in_shard AND is_valid AND CASE
        WHEN state = 'succeeded' THEN 0
        WHEN state = 'failed' THEN instr(:retried, coalesce(status, '-')) > 0
        WHEN in_doubt THEN :idempotent
        ELSE 1
    END
FROM (
    SELECT line, is_valid, id, state, status, generation,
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
# A run that is stopped and started again with the same choices sends no row a second time.
_CHOOSE = """
UPDATE plan SET to_send = 1, chosen = 1, replaces = state = 'succeeded',
    generation = plan.generation + (state = 'succeeded')
FROM lines, requests
WHERE lines.line = plan.line AND requests.id = plan.id AND in_shard AND problem = ''
    AND run < (SELECT resend_since FROM batch) AND fields IS NOT NULL
    AND is_chosen(plan.line, lines.custom_id, state, requests.status, fields)
"""
_BEGIN_RESEND = (
    "UPDATE batch SET resend = :choices, resend_since = runs WHERE resend IS NOT :choices"
)
_END_RESEND = """
UPDATE batch SET resend = NULL WHERE NOT EXISTS (
    SELECT 1 FROM plan JOIN requests USING (id) WHERE chosen AND (run < runs OR fields IS NULL)
)
"""
_TO_SEND = """
SELECT line, id, digest, occurrence, plan.schema_order, key_order, in_doubt, status, generation,
    replaces, custom_id, metadata, method, body, url, input, most_input, max_output
FROM plan JOIN lines USING (line) WHERE line > ? AND to_send ORDER BY line LIMIT ?
"""
_REST = """
SELECT count(*), total(input), total(max_output), total(max_output IS NULL)
FROM plan JOIN lines USING (line) LEFT JOIN requests USING (id)
WHERE to_send AND line <= :last AND (run IS NOT :run OR fields IS NULL)
"""


class Plan(InputQueue[Request]):
    """The requests to send. It reads the whole input when it is made.

    Attributes:
        total: The lines of this shard.
        left: Those that this run is to send, and that the engine has not yet taken.
        chosen: How many finished ones `--resend` has chosen.
        ended: The results of its lines.
        several_origins: Whether the requests may go to more than one origin.
    """

    several_origins = False

    def __init__(self, journal: Journal, lines: Iterable[Line], options: SendOptions) -> None:
        super().__init__()
        self._journal, self._db, self._base_url = journal, journal.db, options.url
        self._counts_tokens = quotas.counts_tokens(options.policy)
        self._check, self._resend = options.answer_check, options.resend
        self._last_line = 0
        with journal.explained(), _in_temporary_folder():
            self._db.executescript(_TABLES)
            self._db.execute("BEGIN")
            rows = ((int.from_bytes(line.digest[:_SHARD_BYTES]), *line) for line in lines)
            self._db.executemany(f"INSERT INTO lines VALUES (?{', ?' * len(Line._fields)})", rows)
            self._db.execute(_COPY_KNOWN)
            self._db.execute("COMMIT")
            valid = "SELECT input, most_input, max_output FROM lines WHERE problem = ''"
            with closing(self._db.execute(valid)) as numbers:
                estimates = map(TokenEstimate._make, numbers)
                quotas.check_estimates(options.policy, estimates, options.divides_limits)
        self._check_key_order(options.same_batch)
        with journal.explained(), _in_temporary_folder():
            self._match(options)
            if options.resend:
                self._choose(options.resend)
            counts = "SELECT total(in_shard), total(chosen) FROM plan"
            self.total, self.chosen = map(int, self._db.execute(counts).fetchone())
            first = "SELECT line FROM plan WHERE to_send ORDER BY line LIMIT ?"
            self.left, self._last_to_send = self._db.execute(
                f"SELECT count(*), coalesce(max(line), 0) FROM ({first})",
                (-1 if options.limit is None else min(options.limit, _ALL_LINES),),
            ).fetchone()
        self.ended = EndedRows(journal, self._check, self._last_to_send, self._has_removed)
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
        settings = {
            "idempotent": options.idempotent,
            "retried": " ".join(map(str, options.retry_status)),
            "refusals": " ".join(map(str, options.throttle_status | options.retry_status)),
        }
        self._db.execute(_MATCH, settings | {"shard": shard, "shards": shards, "last_id": last_id})
        (matched,) = self._db.execute("SELECT total(id <= ?) FROM plan", (last_id,)).fetchone()
        self._has_removed = self._db.execute("SELECT count(*) FROM known").fetchone()[0] > matched

    def _choose(self, resend: Resend) -> None:
        """Marks the finished rows that are to be sent again."""

        def is_chosen(line: int, name: str | None, state: str, status: int, fields: bytes) -> bool:
            return resend.chooses(
                line, name, state, status, lambda: bool(self._check.of_saved(fields).fault)
            )

        unknown = set(resend.ids)
        for (name,) in self._db.execute("SELECT custom_id FROM lines") if unknown else ():
            unknown.discard(id_text(name) or "")
        if unknown:
            raise InputError(
                f"--resend has {quoted(min(unknown))}, which is no row's id, and none of in-doubt, "
                "failed and invalid. A status below 300 is written as in status=200"
            )
        self._db.create_function("is_chosen", 5, is_chosen)
        self._db.execute(_BEGIN_RESEND, {"choices": resend.text})
        self._db.execute(_CHOOSE)

    def end_resend(self) -> None:
        """Lets the same choices send their rows once more, if each of those has now been sent."""
        if self._resend:
            with self._journal.transaction() as db:
                db.execute(_END_RESEND)

    def rest(self, *, within_limit: bool = False) -> RequestTotals:
        """The requests that need sending and have not ended in this run."""
        last = self._last_to_send if within_limit else _ALL_LINES
        with self._journal.explained():
            totals = self._db.execute(_REST, {"last": last, "run": self._journal.run}).fetchone()
        return RequestTotals(*map(int, totals))

    def take(self, most: int) -> list[Request]:
        if not self.left or most <= 0:
            return []
        requests, total_weight = [], 0
        rows = self._db.execute(_TO_SEND, (self._last_line, min(most, self.left)))
        for *fields, text, written_url, input_tokens, most_input, max_output in rows:
            body = text.encode() or None
            estimate = TokenEstimate(input_tokens, most_input, max_output)
            url, origin, login, _ = address_of(written_url, self._base_url)
            if login:
                url = url.replace("//", f"//{login}@", 1)
            weight = _BASE_WEIGHT + len(url) + len(body or b"")
            demand = FIRST
            if self._counts_tokens:
                demand = Demand(amounts=quotas.amounts(input_tokens, max_output))
            requests.append(Request(*fields, body, url, origin, weight, demand, estimate))  # type: ignore[call-arg]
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

"""The tables of a journal, and the migrations from its earlier formats."""

import json
import sqlite3

from letup import database
from letup.batch.learned_limits import LEARNED_TABLE
from letup.batch.spending import SPENT_TABLE
from letup.send.costs.ledger import TOKENS_TABLE, Ledger
from letup.send.costs.tokens import TokenEstimate, usage_of
from letup.send.result import saved_body

_BATCH_COLUMNS = (
    "body_digest BLOB",
    "columns_digest BLOB",
    "runs INTEGER NOT NULL DEFAULT 0",
    "resend TEXT",  # the choices of a --resend that is not finished
    "resend_since INTEGER",  # the first run that had them
)
_REQUEST_COLUMNS = (
    "metadata TEXT",
    "generation INTEGER NOT NULL DEFAULT 0",  # a part of its idempotency key
    "run INTEGER NOT NULL DEFAULT 0",  # the latest that sent it
)
_REPLACED_TABLE = "CREATE TABLE replaced (id INTEGER PRIMARY KEY, earlier BLOB NOT NULL)"
"""The `fields` of the answer that a request had when it was sent again."""
_OUTPUTS_TABLE = "CREATE TABLE outputs (digest BLOB PRIMARY KEY) WITHOUT ROWID"
"""The hash of each finished file of results, which may therefore be written again."""


def _to_format_2(db: sqlite3.Connection) -> None:
    """Adds the order of keys, and puts in doubt the 408s and 503s that format 1 called refusals."""
    db.execute("ALTER TABLE batch ADD COLUMN form TEXT")
    db.execute("ALTER TABLE requests ADD COLUMN schema_order BLOB NOT NULL DEFAULT x''")
    db.execute("ALTER TABLE requests ADD COLUMN key_order BLOB")
    db.execute(
        """UPDATE requests SET state = 'in doubt', cause = 'in doubt: ' || cause, fields = CAST(
            '"status": ' || status || ', "in_doubt": true, "error": "in doubt: '
            || substr(CAST(fields AS TEXT), length('"status": 503, "error": "') + 1) AS BLOB
        ) WHERE state = 'refused' AND status IN (408, 503)"""
    )


def _to_format_5(db: sqlite3.Connection) -> None:
    """Adds what tables and resending need, and counts the tokens of the answers so far."""
    for table, columns in (("batch", _BATCH_COLUMNS), ("requests", _REQUEST_COLUMNS)):
        for column in columns:
            db.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    for statement in (TOKENS_TABLE, _REPLACED_TABLE, _OUTPUTS_TABLE):
        db.execute(statement)
    ledger, unknown = Ledger(db, None), TokenEstimate()
    for (fields,) in db.execute("SELECT fields FROM requests WHERE state = 'succeeded'"):
        ledger.settle(ledger.reserve(unknown), usage_of(json.loads(saved_body(fields)), unknown))
    ledger.save()


FORMAT = database.Format(
    kind="send journal",
    application_id=b"luSJ",
    version=5,
    schema=(
        f"""CREATE TABLE batch (
            salt BLOB NOT NULL, url_digest BLOB, form TEXT, {", ".join(_BATCH_COLUMNS)}
        )""",
        f"""CREATE TABLE requests (
            id INTEGER PRIMARY KEY, digest BLOB NOT NULL, occurrence INTEGER NOT NULL,
            custom_id TEXT, state TEXT NOT NULL, status INTEGER, cause TEXT, detail TEXT,
            fields BLOB, schema_order BLOB NOT NULL, key_order BLOB, {", ".join(_REQUEST_COLUMNS)}
        )""",
        SPENT_TABLE,
        LEARNED_TABLE,
        TOKENS_TABLE,
        _REPLACED_TABLE,
        _OUTPUTS_TABLE,
    ),
    migrations=(
        _to_format_2,
        lambda db: db.execute(SPENT_TABLE),
        lambda db: db.execute(LEARNED_TABLE),
        _to_format_5,
    ),
)

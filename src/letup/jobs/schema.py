"""The format of a queue's file, and the migration from the earlier one."""

from sqlite3 import Connection

from letup.database import Format
from letup.jobs.redaction import without_secrets

_SCHEMA = (
    """CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL,
        state TEXT NOT NULL,
        due REAL,                            -- NULL once the job is done or has failed
        updated REAL NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        crashes INTEGER NOT NULL DEFAULT 0,  -- leases that expired in a row
        token INTEGER,                       -- of the claim, while the job runs
        lease REAL,                          -- when that claim expires
        monotonic_renewed REAL,              -- when it was last renewed, by the monotonic clock
        monotonic_lease REAL,                -- when it expires, by that clock
        retry_state TEXT,                    -- JSON, as letup.decide gives it
        error TEXT,
        reason TEXT,
        traceback TEXT,
        payload TEXT NOT NULL                -- JSON
    )""",
    # `put` keeps keys unique. The index cannot, since a file of format 1 may have a key twice.
    "CREATE INDEX job_keys ON jobs (key)",
    "CREATE INDEX due_jobs ON jobs (due) WHERE due IS NOT NULL",
)


def _from_format_1(db: Connection) -> None:
    """Indexes every key and hides the secrets in errors, neither of which format 1 did."""
    db.create_function("without_secrets", 1, lambda text: text and without_secrets(text))
    db.execute("ALTER TABLE jobs RENAME TO format_1")
    db.execute("DROP INDEX due_jobs")
    for statement in _SCHEMA:
        db.execute(statement)
    db.execute("""
        INSERT INTO jobs
        SELECT id, key, state, due, updated, attempts, crashes, token, lease, NULL, NULL,
            retry_state, without_secrets(error), reason, without_secrets(traceback), payload
        FROM format_1
    """)
    db.execute("DROP TABLE format_1")


FORMAT = Format("job queue", b"luJQ", 2, _SCHEMA, (_from_format_1,), vacuum=True, private=True)

"""The queue's file format, and every statement that reads or changes it.

    put --> waiting --claim--> running --save--> done
              ^  ^--------------'   '----save--> failed
              |   save for a retry,                |
              |   or the lease expires             |
              '-------------retry------------------'

A job keeps its `due` time while it runs. So the job of a worker that died is at the front again
once its lease expires, and a claim does not have to write the index.
"""

import json
import secrets
from collections.abc import Iterable
from contextlib import closing
from math import inf
from sqlite3 import Connection
from typing import NamedTuple

from letup.database import Format
from letup.jobs.job import STATES, Claim, Job, Result, State

FORMAT = Format(
    "job queue",
    b"luJQ",
    1,
    (
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL,
            key_given INTEGER NOT NULL,          -- 0 for a UUID of ours, which needs no index
            state TEXT NOT NULL,
            due REAL,                            -- NULL once the job is done or has failed
            updated REAL NOT NULL,
            attempts INTEGER NOT NULL DEFAULT 0,
            crashes INTEGER NOT NULL DEFAULT 0,  -- leases that expired in a row
            token INTEGER,                       -- of the claim, while the job runs
            lease REAL,                          -- when that claim expires
            retry_state TEXT,                    -- JSON, as letup.decide gives it
            error TEXT,
            reason TEXT,
            traceback TEXT,
            payload TEXT NOT NULL                -- JSON
        )""",
        "CREATE UNIQUE INDEX given_keys ON jobs (key) WHERE key_given",
        "CREATE INDEX due_jobs ON jobs (due) WHERE due IS NOT NULL",
    ),
)

SUSPECT_CRASHES = 3
"""A job whose worker died this often in a row may be the cause. A worker runs one such job at a
time, so that the jobs that only ran beside it do not reach `MAX_CRASHES` with it."""
MAX_CRASHES = 50
"""High, because a harmless job also loses many workers in a row while they are being killed."""

_CRASHES = "crashes + (state = 'running')"
_STATE = "CASE WHEN state = 'running' AND lease <= :now THEN 'waiting' ELSE state END"
_SELECTED = f"""
    (:state IS NULL OR {_STATE} = :state) AND (:key IS NULL OR key = :key) AND updated <= :before
"""


class Selection(NamedTuple):
    """The jobs that have this state and key, where given, and were last updated by `before`."""

    now: float
    state: State | None
    key: str | None
    before: float = inf


def insert(db: Connection, key: str, key_given: bool, payload: str, now: float) -> bool:
    statement = """
        INSERT INTO jobs (key, key_given, state, due, updated, payload)
        VALUES (?, ?, 'waiting', ?, ?, ?) ON CONFLICT DO NOTHING
    """
    return db.execute(statement, (key, key_given, now, now, payload)).rowcount == 1


def next_due(db: Connection, suspects: bool) -> float:
    """The earliest time at which `claim` finds a job, or infinity if none is left."""
    statement = f"""
        SELECT due, lease FROM jobs WHERE due IS NOT NULL AND (? OR {_CRASHES} < {SUSPECT_CRASHES})
        ORDER BY due
    """
    earliest = inf
    with closing(db.execute(statement, (suspects,))) as rows:
        for due, lease in rows:
            earliest = min(earliest, max(due, lease or due))
            if lease is None:
                break
    return earliest


def claim(db: Connection, most: int, suspects: bool, now: float, lease: float) -> list[Claim]:
    """Takes the jobs that have been due longest, with one suspect at most. Use a transaction."""
    select = f"""
        SELECT id, :token, key, payload, attempts + 1, updated, error, retry_state, {_CRASHES}
        FROM jobs WHERE due <= :now AND coalesce(lease, 0) <= :now
            AND (:suspects OR {_CRASHES} < {SUSPECT_CRASHES})
        ORDER BY due LIMIT :most
    """
    update = """
        UPDATE jobs SET state = 'running', lease = ?, token = ?, attempts = ?, crashes = ?
        WHERE id = ?
    """
    values = {"token": secrets.randbits(63), "now": now, "suspects": suspects, "most": most}
    claims = []
    for job in map(Claim._make, db.execute(select, values)):
        if job.crashes < SUSPECT_CRASHES:
            claims.append(job)
        elif suspects:
            claims.append(job)
            suspects = False
    db.executemany(
        update, [(now + lease, job.token, job.attempts, job.crashes, job.id) for job in claims]
    )
    return claims


def renew(db: Connection, claims: Iterable[Claim], until: float) -> None:
    statement = "UPDATE jobs SET lease = ? WHERE id = ? AND token = ?"
    db.executemany(statement, [(until, job.id, job.token) for job in claims])


def save(db: Connection, results: Iterable[tuple[Claim, Result]], now: float) -> None:
    statement = """
        UPDATE jobs SET state = ?, attempts = ?, due = ?, retry_state = ?, error = ?, reason = ?,
            traceback = ?, updated = ?, crashes = 0, token = NULL, lease = NULL
        WHERE id = ? AND token = ?
    """
    db.executemany(statement, [(*result, now, job.id, job.token) for job, result in results])


def count(db: Connection, now: float) -> dict[State, int]:
    rows = db.execute(f"SELECT {_STATE}, count(*) FROM jobs GROUP BY 1", {"now": now})
    return dict.fromkeys(STATES, 0) | dict(rows)


def page(db: Connection, selection: Selection, after: int) -> dict[int, Job]:
    """The next selected jobs by their ids, which are all above `after`."""
    statement = f"""
        SELECT id, key, payload, {_STATE}, attempts, updated,
            CASE {_STATE} WHEN 'waiting' THEN due END, error, reason, traceback
        FROM jobs WHERE id > :after AND {_SELECTED} ORDER BY id LIMIT 200
    """
    rows = db.execute(statement, {**selection._asdict(), "after": after})
    return {number: Job(key, json.loads(payload), *rest) for number, key, payload, *rest in rows}


def retry(db: Connection, selection: Selection) -> int:
    """A failed job starts its retries and its deadline afresh. A waiting one only skips a wait."""
    statement = f"""
        UPDATE jobs SET state = 'waiting', due = min(coalesce(due, :now), :now),
            retry_state = CASE state WHEN 'failed' THEN NULL ELSE retry_state END,
            token = NULL, lease = NULL, crashes = 0, reason = NULL, traceback = NULL
        WHERE {_SELECTED}
    """
    return db.execute(statement, selection._asdict()).rowcount


def delete(db: Connection, selection: Selection) -> int:
    return db.execute(f"DELETE FROM jobs WHERE {_SELECTED}", selection._asdict()).rowcount

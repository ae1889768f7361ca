"""Every statement that reads or changes a queue's jobs.

    put --> waiting --claim--> running --save--> done
              ^  ^--------------'   '----save--> failed
              |   save for a retry,                |
              |   or the lease expires             |
              '-------------retry------------------'

A job keeps its `due` time while it runs. So the job of a worker that died is at the front again
once its lease expires, and a claim does not have to write the index.

A lease expires when both the system clock and the machine's monotonic clock say so. The first may
jump, and the second starts again at each boot.
"""

import json
import secrets
from collections.abc import Iterable
from contextlib import closing
from math import inf
from sqlite3 import Connection
from typing import Any, NamedTuple, Self

from letup.jobs.job import STATES, Claim, Job, JobUpdate, State
from letup.runtime.backends.clocks import Clock

SUSPECT_CRASHES = 3
"""A job whose worker died this often in a row may be the cause. A worker runs one such job at a
time, so that the jobs that only ran beside it do not reach `MAX_CRASHES` with it."""
MAX_CRASHES = 50
"""High, because a harmless job also loses many workers in a row while they are being killed."""

_CRASHES = "crashes + (state = 'running')"
_LEASE_LEFT = """max(
    lease - :now,
    CASE WHEN monotonic_renewed <= :monotonic THEN monotonic_lease - :monotonic ELSE 0 END
)"""
_NEW_LEASE = """
    lease = :now + :seconds, monotonic_renewed = :monotonic, monotonic_lease = :monotonic + :seconds
"""
_NO_LEASE = "token = NULL, lease = NULL, monotonic_renewed = NULL, monotonic_lease = NULL"
_STATE = f"CASE WHEN state = 'running' AND {_LEASE_LEFT} <= 0 THEN 'waiting' ELSE state END"


class Moment(NamedTuple):
    """The Unix time, and the time by the monotonic clock that a machine's processes share."""

    now: float
    monotonic: float

    @classmethod
    def of(cls, clock: Clock) -> Self:
        return cls(clock.unix_time(), clock.time())


class Selection(NamedTuple):
    """The jobs that have this state and key, where given, and were last updated by `before`."""

    at: Moment
    state: State | None
    key: str | None
    before: float = inf

    def condition(self) -> str:
        """The SQL condition for a filter. SQLite uses an index only for a plain comparison."""
        by_key = "" if self.key is None else "key = :key AND "
        return f"{by_key}(:state IS NULL OR {_STATE} = :state) AND updated <= :before"

    def values(self) -> dict[str, Any]:
        return self._asdict() | self.at._asdict()


def insert(db: Connection, key: str, payload: str, now: float) -> bool:
    statement = """
        INSERT INTO jobs (key, state, due, updated, payload)
        SELECT :key, 'waiting', :now, :now, :payload
        WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE key = :key)
    """
    return db.execute(statement, {"key": key, "now": now, "payload": payload}).rowcount == 1


def seconds_until_due(db: Connection, suspects: bool, at: Moment) -> float:
    """How long it is until `claim` finds a job, or infinity if none is left."""
    statement = f"""
        SELECT due - :now, {_LEASE_LEFT} FROM jobs
        WHERE due IS NOT NULL AND (:suspects OR {_CRASHES} < {SUSPECT_CRASHES}) ORDER BY due
    """
    shortest = inf
    with closing(db.execute(statement, {"suspects": suspects, **at._asdict()})) as rows:
        for until_due, lease_left in rows:
            shortest = min(shortest, max(until_due, lease_left or 0))
            if lease_left is None:
                break
    return shortest


def claim(db: Connection, most: int, suspects: bool, at: Moment, lease: float) -> list[Claim]:
    """Takes the jobs that have been due longest, with one suspect at most. Use a transaction."""
    select = f"""
        SELECT id, :token, key, payload, attempts + 1, updated, error, retry_state, {_CRASHES}
        FROM jobs WHERE due <= :now AND coalesce({_LEASE_LEFT}, 0) <= 0
            AND (:suspects OR {_CRASHES} < {SUSPECT_CRASHES})
        ORDER BY due LIMIT :most
    """
    update = f"""
        UPDATE jobs SET state = 'running', token = :token, attempts = :attempts, crashes = :crashes,
            {_NEW_LEASE}
        WHERE id = :id
    """
    times = {"seconds": lease, **at._asdict()}
    values = {"token": secrets.randbits(63), "suspects": suspects, "most": most, **times}
    claims = []
    for job in map(Claim._make, db.execute(select, values)):
        if job.crashes < SUSPECT_CRASHES:
            claims.append(job)
        elif suspects:
            claims.append(job)
            suspects = False
    db.executemany(update, [job._asdict() | times for job in claims])
    return claims


def renew(db: Connection, claims: Iterable[Claim], at: Moment, lease: float) -> None:
    statement = f"UPDATE jobs SET {_NEW_LEASE} WHERE id = :id AND token = :token"
    times = {"seconds": lease, **at._asdict()}
    db.executemany(statement, [job._asdict() | times for job in claims])


def save(db: Connection, results: Iterable[tuple[Claim, JobUpdate]], now: float) -> None:
    statement = f"""
        UPDATE jobs SET state = ?, attempts = ?, due = ?, retry_state = ?, error = ?, reason = ?,
            traceback = ?, updated = ?, crashes = 0, {_NO_LEASE}
        WHERE id = ? AND token = ?
    """
    db.executemany(statement, [(*result, now, job.id, job.token) for job, result in results])


def count(db: Connection, at: Moment) -> dict[State, int]:
    rows = db.execute(f"SELECT {_STATE}, count(*) FROM jobs GROUP BY 1", at._asdict())
    return dict.fromkeys(STATES, 0) | dict(rows)


def page(db: Connection, selection: Selection, after: int) -> dict[int, Job]:
    """The next selected jobs by their ids, which are all above `after`."""
    statement = f"""
        SELECT id, key, payload, {_STATE}, attempts, updated,
            CASE {_STATE} WHEN 'waiting' THEN due END, error, reason, traceback
        FROM jobs WHERE id > :after AND {selection.condition()} ORDER BY id LIMIT 200
    """
    rows = db.execute(statement, {**selection.values(), "after": after})
    return {number: Job(key, json.loads(payload), *rest) for number, key, payload, *rest in rows}


def retry(db: Connection, selection: Selection) -> int:
    """Makes jobs due now. A failed one also starts its retries and its deadline afresh."""
    statement = f"""
        UPDATE jobs SET state = 'waiting', due = min(coalesce(due, :now), :now),
            retry_state = CASE state WHEN 'failed' THEN NULL ELSE retry_state END,
            {_NO_LEASE}, crashes = 0, reason = NULL, traceback = NULL
        WHERE {selection.condition()}
    """
    return db.execute(statement, selection.values()).rowcount


def delete(db: Connection, selection: Selection) -> int:
    statement = f"DELETE FROM jobs WHERE {selection.condition()}"
    return db.execute(statement, selection.values()).rowcount

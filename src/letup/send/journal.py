"""The record of which requests were started and how they ended. The results file is a copy of it.

A request is marked as started, on disk, before it is sent. So after a crash, a request that is
not marked was never sent, and one that is marked but has no result is in doubt.
"""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from hashlib import blake2b
from pathlib import Path

from letup import database
from letup.batch.headers import is_credential
from letup.batch.learned_limits import LEARNED_TABLE, LearnedLimits
from letup.batch.spending import SPENT_TABLE, Spending
from letup.batch.urls import address
from letup.errors import InputError
from letup.journal_file import JournalFile
from letup.send.options import SendOptions
from letup.send.request import Request
from letup.send.result import RequestResult, State, failed
from letup.send.results_check import check_results

WRONG_URL_STATUSES = (301, 307, 308, 404, 405)
INTERRUPTED = "the run was stopped before the response came"
ACTED_ON = "state IN ('succeeded', 'in doubt')"
"""The condition for a request that a server has acted on, or may have."""
HOW_TO_GO_ON = (
    "Give -o a new name to send every request, or --same-batch to keep the finished ones finished"
)

_SET_RESULT = "UPDATE requests SET state = ?, status = ?, cause = ?, detail = ?, fields = ?"
_SET = "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_SEND_AGAIN = "UPDATE requests SET state = 'refused' WHERE state = 'failed'"
_STARTED = RequestResult(State.STARTED)
# Only names that are sure to be credentials, since a change in any other may change the answers.
_CREDENTIAL_PARAMETER = re.compile(
    r"(?:(?:api|access|auth|app|client|private|subscription)[-_]?)?(?:key|token|secret)"
    r"|password|sig|signature",
    re.IGNORECASE,
)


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


FORMAT = database.Format(
    kind="send journal",
    application_id=b"luSJ",
    version=4,
    schema=(
        "CREATE TABLE batch (salt BLOB NOT NULL, url_digest BLOB, form TEXT)",
        """CREATE TABLE requests (
            id INTEGER PRIMARY KEY, digest BLOB NOT NULL, occurrence INTEGER NOT NULL,
            custom_id TEXT, state TEXT NOT NULL, status INTEGER, cause TEXT, detail TEXT,
            fields BLOB, schema_order BLOB NOT NULL, key_order BLOB
        )""",
        SPENT_TABLE,
        LEARNED_TABLE,
    ),
    migrations=(
        _to_format_2,
        lambda db: db.execute(SPENT_TABLE),
        lambda db: db.execute(LEARNED_TABLE),
    ),
)


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.journal")


class Journal:
    """The journal of one results file. It is locked against other processes until it is closed.

    Its methods raise `StoreError` or `OSError` if the disk is full.

    Raises:
        InputError: The journal cannot be used, or the results are not the ones that it wrote.
    """

    def __init__(self, output: Path, options: SendOptions) -> None:
        self.path = journal_path(output)
        with ExitStack() as stack:
            self._file = JournalFile(self.path, FORMAT, partial(check_results, output, self.path))
            stack.callback(self._file.close)
            self.db, self.reserve = self._file.db, self._file.reserve
            self.explained = self._file.explained
            self._recover(options)
            self.close = stack.pop_all().close

    def _recover(self, options: SendOptions) -> None:
        with self._file.transaction() as db:
            new = "INSERT INTO batch (salt) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM batch)"
            db.execute(new, (os.urandom(16),))
            (self._salt,) = db.execute("SELECT salt FROM batch").fetchone()
            db.executemany(f"{_SET_RESULT} WHERE id = ?", self._in_reserve())
            in_doubt = failed(State.IN_DOUBT, None, INTERRUPTED)
            db.execute(f"{_SET_RESULT} WHERE state = 'started'", in_doubt)
            self.spending = Spending(db, options.policy)
            self.learned = LearnedLimits(db, self._account(options))
        self.reserve.clear()

    def set_purpose(self, url: str | None, form: str | None, *, same_batch: bool) -> None:
        """Records the run's `--url`, and the form of its lines if it has any.

        After a change of URL, the requests that failed as they would at a wrong one are sent again.

        Raises:
            InputError: Either has changed since a server acted, and this is not the `same_batch`.
        """
        digest = self._digest(url and _without_credentials(url))
        with self._file.transaction() as db:
            old_digest, old_form = db.execute("SELECT url_digest, form FROM batch").fetchone()
            # Format 1 has the digest of the URL as it was written.
            new_url = old_digest not in (None, digest, self._digest(url), self._digest(None))
            new_form = None not in (form, old_form) and form != old_form
            if new_url or new_form:
                acted = db.execute(f"SELECT 1 FROM requests WHERE {ACTED_ON} LIMIT 1").fetchall()
                if acted and not same_batch:
                    made_for = "another --url" if new_url else f"--lines {old_form}"
                    raise InputError(f"{self.path} was made for {made_for}. {HOW_TO_GO_ON}")
                db.execute(f"{_SEND_AGAIN} AND status IN {WRONG_URL_STATUSES}")
            db.execute("UPDATE batch SET url_digest = ?, form = ?", (digest, form or old_form))

    def _account(self, options: SendOptions) -> bytes:
        """Two bytes, which tell a journal's few accounts apart but cannot give a password away."""
        headers = [
            (name.lower(), it) for name, it in options.headers.items() if is_credential(name)
        ]
        return self._digest(json.dumps([options.url, sorted(headers)]))[:2]

    def _digest(self, url: str | None) -> bytes:
        return blake2b((url or "").encode(errors="replace"), key=self._salt).digest()

    def key(self, request: Request) -> str:
        """The request's idempotency key: a UUID that only this journal gives, in every run."""
        identity = b"%b%d" % (request.digest, request.occurrence)
        if request.schema_order:  # another order of the schema has the same digest
            identity += b" %d" % request.id
        h = blake2b(identity, key=self._salt, digest_size=15).hexdigest()
        return f'"{h[:8]}-{h[8:12]}-4{h[12:15]}-8{h[15:18]}-{h[18:]}"'

    def commit(
        self,
        ended: list[tuple[Request, RequestResult]],
        starting: list[Request],
        send_again: list[Request],
    ) -> None:
        """Saves results and learned limits, marks requests as started and paid for, and syncs.

        Those of `send_again` that have failed are marked for the next run to send.
        """
        rows = [
            (it.id, it.digest, it.occurrence, it.custom_id, *result, it.schema_order, it.key_order)
            for it, result in (*ended, *((request, _STARTED) for request in starting))
        ]
        with self._file.transaction() as db:
            db.executemany(_SET, rows)
            self.spending.save()
            self.learned.save()
            if send_again:
                db.executemany(f"{_SEND_AGAIN} AND id = ?", [(it.id,) for it in send_again])

    def save_in_reserve(self, request: Request, result: RequestResult) -> bool:
        """Saves a result after the disk has filled up, and returns whether it had room."""
        head = json.dumps([request.id, *result[:-1]]).encode()
        return self.reserve.save(b"%b\t%b" % (head, result.fields or b""))

    def _in_reserve(self) -> Iterator[tuple[object, ...]]:
        for record in self.reserve.saved():
            head, _, fields = record.partition(b"\t")
            request_id, *result = json.loads(head)
            yield *result, fields or None, request_id


def _without_credentials(url: str) -> str:
    """The URL without its login and its keys, which may be renewed between runs."""
    base, _, query = address(url).url.partition("?")
    parameters = filter(None, query.split("&"))
    kept = [it for it in parameters if not _CREDENTIAL_PARAMETER.fullmatch(it.partition("=")[0])]
    return f"{base}?{'&'.join(kept)}" if kept else base

"""The record of which requests were started and how they ended. The results are a copy of it.

A request is marked as started, on disk, before it is sent. So after a crash, a request that is
not marked was never sent, and one that is marked but has no result is in doubt.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from hashlib import blake2b
from pathlib import Path

from letup.batch.headers import is_credential
from letup.batch.learned_limits import LearnedLimits
from letup.batch.spending import Spending
from letup.journal_file import JournalFile
from letup.send.costs.ledger import Ledger
from letup.send.journal_format import FORMAT
from letup.send.options import SendOptions
from letup.send.purpose import SEND_AGAIN, record_purpose
from letup.send.request import Request
from letup.send.result import RequestResult, State, failed
from letup.send.results_check import check_results

INTERRUPTED = "the run was stopped before the response came"

_SET_RESULT = "UPDATE requests SET state = ?, status = ?, cause = ?, detail = ?, fields = ?"
_SET = f"INSERT OR REPLACE INTO requests VALUES ({', '.join('?' * 14)})"
_KEEP_REPLACED = """
INSERT OR REPLACE INTO replaced
SELECT id, fields FROM requests WHERE id = ? AND generation < ? AND state = 'succeeded'
"""
_ANY_LOCATION = """
SELECT 1 FROM requests WHERE instr(substr(CAST(fields AS TEXT), 1, 30), ', "location": ') LIMIT 1
"""
_STARTED = RequestResult(State.STARTED)


class Journal:
    """The journal of one batch. It is locked against other processes until it is closed.

    Its methods raise `StoreError` or `OSError` if the disk is full.

    Attributes:
        run: The number of this run.

    Raises:
        InputError: The journal cannot be used, or the results are not the ones that it wrote.
    """

    def __init__(self, path: Path, output: Path | None, options: SendOptions) -> None:
        self.path = path
        with ExitStack() as stack:
            check = partial(check_results, output, path) if output else None
            self._file = JournalFile(path, FORMAT, check)
            stack.callback(self._file.close)
            self.db, self.reserve = self._file.db, self._file.reserve
            self.explained, self.transaction = self._file.explained, self._file.transaction
            self._recover(options)
            self.close = stack.pop_all().close

    def _recover(self, options: SendOptions) -> None:
        with self._file.transaction() as db:
            new = "INSERT INTO batch (salt) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM batch)"
            db.execute(new, (os.urandom(16),))
            db.execute("UPDATE batch SET runs = runs + 1")
            self._salt, self.run = db.execute("SELECT salt, runs FROM batch").fetchone()
            db.executemany(f"{_SET_RESULT} WHERE id = ?", self._in_reserve())
            in_doubt = failed(State.IN_DOUBT, None, INTERRUPTED)
            db.execute(f"{_SET_RESULT} WHERE state = 'started'", in_doubt)
            self.spending = Spending(db, options.policy)
            self.ledger = Ledger(db, options.price)
            self.learned = LearnedLimits(db, self._account(options))
        self.reserve.clear()

    def set_purpose(self, options: SendOptions, form: str | None) -> None:
        """Records what this run sends and where, or refuses it: see `record_purpose`."""
        with self._file.transaction() as db:
            record_purpose(db, self.path.name, options, form, self._digest)

    def record_output(self, digest: bytes) -> None:
        """Records the hash of a finished file of results."""
        with self._file.transaction() as db:
            db.execute("INSERT OR IGNORE INTO outputs VALUES (?)", (digest,))

    def has_location(self) -> bool:
        """Whether an answer came with a `Location`."""
        with self.explained():
            return bool(self.db.execute(_ANY_LOCATION).fetchall())

    @property
    def has_unsaved(self) -> bool:
        return bool(self.learned.unsaved or self.ledger.unsaved)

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
        if request.generation:  # under its old key, a server would give the old answer again
            identity += b" #%d" % request.generation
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
        changes = (*ended, *((request, _STARTED) for request in starting))
        rows = [
            (
                *(it.id, it.digest, it.occurrence, it.custom_id, *result),
                *(it.schema_order, it.key_order, it.metadata, it.generation, self.run),
            )
            for it, result in changes
        ]
        with self._file.transaction() as db:
            if replacing := [(it.id, it.generation) for it, _ in changes if it.replaces]:
                db.executemany(_KEEP_REPLACED, replacing)
            db.executemany(_SET, rows)
            self.spending.save()
            self.ledger.save()
            self.learned.save()
            if send_again:
                db.executemany(f"{SEND_AGAIN} AND id = ?", [(it.id,) for it in send_again])

    def save_in_reserve(self, request: Request, result: RequestResult) -> bool:
        """Saves a result after the disk has filled up, and returns whether it had room."""
        head = json.dumps([request.id, *result[:-1]]).encode()
        return self.reserve.save(b"%b\t%b" % (head, result.fields or b""))

    def _in_reserve(self) -> Iterator[tuple[object, ...]]:
        for record in self.reserve.saved():
            head, _, fields = record.partition(b"\t")
            request_id, *result = json.loads(head)
            yield *result, fields or None, request_id

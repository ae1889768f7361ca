"""The record of which requests were started and how they ended. The results file is a copy of it.

A request is marked as started, on disk, before it is sent. So after a crash, a request that is
not marked was never sent, and one that is marked but has no result is in doubt.
"""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from hashlib import blake2b
from pathlib import Path

from letup import database
from letup.send.request import Request
from letup.send.reserve import Reserve
from letup.send.result import Result, State, failed

FORMAT = database.Format(
    kind="send journal",
    application_id=b"luSJ",
    version=1,
    schema=(
        "CREATE TABLE batch (salt BLOB NOT NULL, url_digest BLOB)",
        """CREATE TABLE requests (
            id INTEGER PRIMARY KEY, digest BLOB NOT NULL, occurrence INTEGER NOT NULL,
            custom_id TEXT, state TEXT NOT NULL, status INTEGER, cause TEXT, detail TEXT,
            fields BLOB
        )""",
    ),
)
WRONG_URL_STATUSES = (301, 307, 308, 404, 405)
INTERRUPTED = "the run was stopped before the response came"

_SET_RESULT = "UPDATE requests SET state = ?, status = ?, cause = ?, detail = ?, fields = ?"
_START = """
INSERT OR REPLACE INTO requests (id, digest, occurrence, custom_id, state)
VALUES (?, ?, ?, ?, 'started')
"""


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.journal")


class Journal:
    """The journal of one results file. It is locked against other processes until it is closed.

    Its methods raise `StoreError` or `OSError` if the disk is full.
    """

    def __init__(self, output: Path) -> None:
        self.path = journal_path(output)
        with ExitStack() as stack:
            self.db = database.connect_alone(self.path, FORMAT)
            stack.callback(self.db.close)
            self.reserve = Reserve(self.path.with_name(f"{self.path.name}-reserve"))
            stack.callback(self.reserve.close)
            self._recover()
            self.close = stack.pop_all().close

    def explained(self) -> AbstractContextManager[None]:
        return database.explained(self.path, FORMAT)

    def _recover(self) -> None:
        with self.explained(), database.transaction(self.db):
            new = "INSERT INTO batch (salt) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM batch)"
            self.db.execute(new, (os.urandom(16),))
            self._salt, self._url_digest = self.db.execute("SELECT * FROM batch").fetchone()
            self._set_results(self.reserve.saved())
            in_doubt = failed(State.IN_DOUBT, None, INTERRUPTED)
            self.db.execute(f"{_SET_RESULT} WHERE state = 'started'", in_doubt)
        self.reserve.clear()

    def set_url(self, url: str | None) -> bool:
        """Returns whether the last run had another `--url`.

        If so, the requests that failed as they would at a wrong URL are sent again.
        """
        digest = blake2b((url or "").encode(errors="replace"), key=self._salt).digest()
        if digest == self._url_digest:
            return False
        with self.explained(), database.transaction(self.db):
            self.db.execute("UPDATE batch SET url_digest = ?", (digest,))
            self.db.execute(
                "UPDATE requests SET state = 'refused' "
                f"WHERE state = 'failed' AND status IN {WRONG_URL_STATUSES}"
            )
        return self._url_digest is not None

    def key(self, request: Request) -> str:
        """The request's idempotency key: a UUID that only this journal gives, in every run."""
        identity = b"%b%d" % (request.digest, request.occurrence)
        h = blake2b(identity, key=self._salt, digest_size=15).hexdigest()
        return f'"{h[:8]}-{h[8:12]}-4{h[12:15]}-8{h[15:18]}-{h[18:]}"'

    def commit(self, ended: list[tuple[Request, Result]], starting: list[Request]) -> None:
        """Saves results, and marks requests as started. It returns once both are on disk."""
        with self.explained(), database.transaction(self.db):
            self.db.executemany(
                "INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(it.id, it.digest, it.occurrence, it.custom_id, *result) for it, result in ended],
            )
            self.db.executemany(
                _START, [(it.id, it.digest, it.occurrence, it.custom_id) for it in starting]
            )

    def _set_results(self, results: Iterable[tuple[int, Result]]) -> None:
        rows = ((*result, request_id) for request_id, result in results)
        self.db.executemany(f"{_SET_RESULT} WHERE id = ?", rows)

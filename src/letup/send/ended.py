"""Reads the journal's results in the order of the input, from the tables that `plan` has made."""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from letup.send.answers.check import AnswerCheck
from letup.send.journal import Journal
from letup.send.purpose import ACTED_ON
from letup.send.result import State, failed

_EVERY_ROW = """
SELECT line, in_shard, lines.custom_id, iif(state IS NULL, lines.metadata, requests.metadata),
    state, requests.status, cause, requests.detail, fields, iif(state = 'succeeded', NULL, earlier),
    problem, lines.detail
FROM plan JOIN lines USING (line) LEFT JOIN requests USING (id) LEFT JOIN replaced USING (id)
"""
_ENDED = f"""{_EVERY_ROW}
WHERE (coalesce(fields, earlier) IS NOT NULL OR problem != '' AND in_shard)
    AND NOT (to_send AND line <= ?)
ORDER BY line
"""
_REMOVED = f"""
SELECT NULL, 0, custom_id, metadata, state, status, cause, detail, fields, NULL, '', ''
FROM requests WHERE {ACTED_ON} AND id NOT IN (SELECT id FROM plan)
"""
_ANY_UNANSWERED_RESEND = """
SELECT 1 FROM plan JOIN requests USING (id) LEFT JOIN replaced USING (id)
WHERE iif(state = 'succeeded', replaces AND run < ?, earlier IS NOT NULL) LIMIT 1
"""


class Ended(NamedTuple):
    """A row's saved result, if it has one, or what is wrong with it.

    Attributes:
        line: `None` if the input no longer has the request.
        earlier: The `fields` of its last answer, if it was sent again and has no new one.
    """

    line: int | None
    in_shard: bool
    custom_id: str | None
    metadata: str | None
    state: str | None
    status: int | None
    cause: str | None
    detail: str
    fields: bytes | None
    earlier: bytes | None


class EndedRows:
    """The results of one input.

    Args:
        journal: It has the plan's temporary tables.
        check: This run's check of the answers.
        last_to_send: The last line that this run is to send.
        has_removed: Whether the journal has requests that the input lacks.
    """

    def __init__(
        self, journal: Journal, check: AnswerCheck, last_to_send: int, has_removed: bool
    ) -> None:
        self._journal, self._db, self._check = journal, journal.db, check
        self._last_to_send, self._has_removed = last_to_send, has_removed

    def with_result(self, *, this_run_too: bool) -> Iterator[Ended]:
        """The rows that have a result, in the order of the input, with each answer checked.

        A request that was removed from the input is kept if the server acted on it, or may have.
        """
        with self._journal.explained():
            rows = self._db.execute(_ENDED, (0 if this_run_too else self._last_to_send,))
            for it in map(_ended, rows):
                if it.fields and it.state == State.SUCCEEDED:
                    fault = self._check.of_saved(it.fields).fault
                    it = it if fault == it.cause else it._replace(cause=fault)
                yield it
            if self._has_removed:
                yield from map(_ended, self._db.execute(_REMOVED))

    def every_row(self) -> Generator[Ended]:
        """Each row of the input, in order. Its answer has not been checked."""
        with self._journal.explained():
            yield from map(_ended, self._db.execute(f"{_EVERY_ROW} ORDER BY line"))

    def has_unanswered_resend(self) -> bool:
        """Whether a row that was to be sent again still has only its earlier answer."""
        with self._journal.explained():
            return bool(self._db.execute(_ANY_UNANSWERED_RESEND, (self._journal.run,)).fetchall())


def _ended(row: tuple[Any, ...]) -> Ended:
    it, (problem, detail) = Ended._make(row[:-2]), row[-2:]
    if it.fields or not problem:
        return it
    _, _, cause, detail, fields = failed(State.FAILED, None, problem, detail)
    return it._replace(state=None, cause=cause, detail=detail, fields=fields)

"""Saves each request's progress in the journal, and then in the results and the counters."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from letup import formatting
from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.errors import StoreError
from letup.send.ended import Ended
from letup.send.first_answers import FirstAnswers
from letup.send.journal import Journal
from letup.send.plan import Plan
from letup.send.request import Request
from letup.send.resend import id_text, kind_of
from letup.send.result import RequestResult, State, failed
from letup.send.summary import BAD_ROW, HOW_TO_RESUME, SendCounters, SendFailure

_NO_ROOM = failed(State.IN_DOUBT, None, "the full disk had no room for the response")
_MOST_PENDING = 8_000_000  # bytes of results that wait for a commit


class Results(Protocol):
    """The file that the user reads. Its methods raise `OSError` if the disk is full."""

    def start(self, earlier: Iterable[Ended]) -> None:
        """Takes all the results of earlier runs."""

    def add(self, ended: list[tuple[Request, RequestResult]]) -> None:
        """Takes the results that have just been saved."""

    def finish(self, plan: Plan, journal: Journal, interrupted: bool) -> None:
        """Gives the file its final content."""

    def about_removed(self, results: str) -> str:
        """Says what becomes of some `results` whose requests the input no longer has."""


class Recorder:
    """Collects results, and saves those of one turn of the main loop in one commit.

    Attributes:
        must_stop: Whether the disk is full, or the first answers have all failed alike.
    """

    def __init__(
        self, journal: Journal, results: Results, output: Path, source: str, counters: SendCounters
    ) -> None:
        self._journal, self._results, self._output = journal, results, output
        self._source, self._counters = source, counters
        self._pending: list[tuple[Request, RequestResult]] = []
        self._pending_size = 0
        self._to_send_again: list[Request] = []
        self._disk_failed = self.must_stop = False
        self.first_answers = FirstAnswers()

    def restore(self, plan: Plan, warn: Callable[[str], object]) -> None:
        """Counts the earlier runs' results, and passes them on under the lines' present numbers."""
        counters, removed = self._counters, 0

        def counted() -> Iterator[Ended]:
            nonlocal removed
            for it in plan.ended.with_result(this_run_too=False):
                if it.line is None:
                    removed += 1
                elif it.in_shard and it.cause is not None:
                    self._count_failure(it.line, it.custom_id, it)
                elif it.in_shard and it.fields:
                    counters.outcomes["skipped"] += 1
                yield it

        self._results.start(counted())
        if counters.outcomes["skipped"]:
            self.first_answers.stop_watching()
        if removed:
            kept = self._results.about_removed(formatting.counted(removed, "result"))
            warn(f"{kept}, for requests that were changed or removed in the input")

    def add(self, request: Request, result: RequestResult) -> None:
        """Takes a result for the next commit. It is counted once it is on disk."""
        self._pending.append((request, result))
        self._journal.reserve.note_size(size := len(result.fields or b""))
        self._pending_size += size
        if size and (reason := self.first_answers.reason_to_stop(request, result)):
            self.must_stop = True
            self._counters.stopped.append(reason)
        if self._pending_size > _MOST_PENDING:
            self.commit([], 0)

    def send_again(self, requests: list[Request]) -> None:
        """Has the next run send these requests, though they have failed."""
        self._to_send_again += requests

    def commit(self, starting: list[Request], in_flight: int) -> bool:
        """Saves the results so far. Returns whether the requests in `starting` may be sent.

        After a failed write, none may, and the results go to the reserve.
        """
        ended, self._pending, self._pending_size = self._pending, [], 0
        if not (ended or starting or self._journal.has_unsaved):
            return not self._disk_failed
        if not self._disk_failed:
            try:
                self._journal.reserve.grow(in_flight)
                self._journal.commit(ended, starting, self._to_send_again)
            except (OSError, StoreError) as error:
                self._stop(error)
            else:
                self._to_send_again = []
                for request, result in ended:
                    self._count(request, result)
                self._write(self._results.add, ended)
                return True
        self._counters.requests -= len(starting)
        for request, result in ended:
            saved = self._journal.save_in_reserve(request, result)
            if saved or request.method not in IDEMPOTENT_METHODS:
                self._count(request, result if saved else _NO_ROOM)
        return False

    def finish(self, plan: Plan, *, interrupted: bool) -> None:
        if not self._disk_failed:
            self._write(plan.end_resend)
            self._write(self._results.finish, plan, self._journal, interrupted)

    def _write(self, write: Callable[..., None], *arguments: object) -> None:
        try:
            write(*arguments)
        except (OSError, StoreError) as error:
            self._stop(error)

    def _stop(self, error: OSError | StoreError) -> None:
        if not self._disk_failed:
            self._counters.stopped.append(write_failure(error, self._output))
        self._disk_failed = self.must_stop = True

    def _count(self, request: Request, result: RequestResult) -> None:
        if result.cause is not None:
            self._count_failure(request.line, request.custom_id, result)
        elif result.fields is not None:
            self._counters.outcomes["succeeded"] += 1

    def _count_failure(self, line: int, custom_id: str | None, it: RequestResult | Ended) -> None:
        counters, state = self._counters, it.state or BAD_ROW
        counters.states.add(state)
        counters.outcomes["in doubt" if state == State.IN_DOUBT else "failed"] += 1
        counters.invalid += state == State.SUCCEEDED
        place = self._source, line, id_text(custom_id)
        counters.add_failure(
            SendFailure(kind_of(state), it.cause or "", it.detail, it.status, *place)
        )


def write_failure(error: OSError | StoreError, output: Path) -> str:
    if isinstance(error, StoreError):
        return f"{error}. {HOW_TO_RESUME}"
    return f"cannot write {output}: {error.strerror or error}. {HOW_TO_RESUME}"

"""Saves each request's progress in the journal, and then in the results file and the counters."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from letup import formatting
from letup.batch.counters import BatchCounters
from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.errors import StoreError
from letup.send.journal import Journal
from letup.send.plan import Plan
from letup.send.request import Request
from letup.send.result import RequestResult, State, failed, result_line
from letup.send.results_file import ResultsFile

_NO_ROOM = failed(State.IN_DOUBT, None, "the full disk had no room for the response")


class FailedLine(NamedTuple):
    """A line that failed or is in doubt. `detail` is the server's or the parser's message."""

    cause: str
    source: str
    line: int
    custom_id: str | None
    detail: str


class SendCounters(BatchCounters[FailedLine]):
    """The counts of a run in progress.

    Attributes:
        states: The states of the lines that did not succeed.
        stopped: For each reason that requests were left for the next run, a message.
    """

    def __init__(self, examples: int | None = None) -> None:
        super().__init__(("succeeded", "skipped", "failed", "in doubt"), examples)
        self.states: set[str] = set()
        self.stopped: list[str] = []

    def as_dict(self) -> dict[str, Any]:
        """The figures, as `letup send --json` prints them."""
        return {
            **{name.replace(" ", "_"): count for name, count in self.outcomes.items()},
            "left": self.rows - self.ended,
            "requests": self.requests,
            "throttled": self.throttled,
            "bytes": self.bytes,
            "seconds": round(self.seconds, 3),
            "limits": self.limits,
            "limit_flags": self.limit_flags,
        }


class Recorder:
    """Collects results, and saves those of one turn of the main loop in one commit."""

    def __init__(
        self, journal: Journal, plan: Plan, output: Path, source: str, counters: SendCounters
    ) -> None:
        self._journal, self._plan, self._output, self._source = journal, plan, output, source
        self._file, self._counters = ResultsFile(output), counters
        self._pending: list[tuple[Request, RequestResult]] = []
        self._to_send_again: list[Request] = []
        self._disk_failed = False

    def restore(self, warn: Callable[[str], object]) -> None:
        """Writes the earlier runs' results under the lines' present numbers, and counts them."""
        counters, removed = self._counters, 0
        counters.rows = self._plan.total

        def lines() -> Iterator[bytes]:
            nonlocal removed
            for it in self._plan.ended(this_run_too=False):
                if it.line is None:
                    removed += 1
                elif it.in_shard and it.cause is not None:
                    self._count_failure(it.line, it.custom_id, it.state, it.cause, it.detail)
                elif it.in_shard:
                    counters.outcomes["skipped"] += 1
                yield result_line(it.line, it.custom_id, it.fields)

        self._file.replace(lines())
        if removed:
            warn(
                f'{self._output.name} keeps {formatting.counted(removed, "result")} with "line": '
                "null, for requests that were changed or removed in the input"
            )

    def add(self, request: Request, result: RequestResult) -> None:
        """Takes a result for the next commit. It is counted once it is on disk."""
        self._pending.append((request, result))
        self._journal.reserve.note_size(len(result.fields or b""))

    def send_again(self, requests: list[Request]) -> None:
        """Has the next run send these requests, though they have failed."""
        self._to_send_again += requests

    def commit(self, starting: list[Request], in_flight: int) -> bool:
        """Saves the results so far. Returns whether the requests in `starting` may be sent.

        After a failed write, none may, and the results go to the reserve.
        """
        ended, self._pending = self._pending, []
        if not (ended or starting or self._journal.learned.unsaved):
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
                self._append(ended)
                return True
        self._counters.requests -= len(starting)
        for request, result in ended:
            saved = self._journal.save_in_reserve(request, result)
            if saved or request.method not in IDEMPOTENT_METHODS:
                self._count(request, result if saved else _NO_ROOM)
        return False

    def _count(self, request: Request, result: RequestResult) -> None:
        if result.cause is not None:
            self._count_failure(
                request.line, request.custom_id, result.state, result.cause, result.detail
            )
        elif result.fields is not None:
            self._counters.outcomes["succeeded"] += 1

    def _append(self, ended: list[tuple[Request, RequestResult]]) -> None:
        lines = [result_line(r.line, r.custom_id, it.fields) for r, it in ended if it.fields]
        try:
            if lines:
                self._file.append(lines)
        except OSError as error:
            self._stop(error)

    def sort(self) -> None:
        """Puts the results of a finished run in the order of the input, if the disk has room."""
        ended = self._plan.ended(this_run_too=True)
        with suppress(OSError, StoreError):
            if not self._file.was_edited():
                self._file.replace(result_line(it.line, it.custom_id, it.fields) for it in ended)

    def _stop(self, error: OSError | StoreError) -> None:
        self._disk_failed = True
        self._counters.stopped.append(write_failure(error, self._output))

    def _count_failure(
        self, line: int, custom_id: str | None, state: str, cause: str, detail: str
    ) -> None:
        counters = self._counters
        counters.states.add(state)
        counters.outcomes["in doubt" if state == State.IN_DOUBT else "failed"] += 1
        counters.add_failure(FailedLine(cause, self._source, line, custom_id, detail))


def write_failure(error: OSError | StoreError, output: Path) -> str:
    if isinstance(error, StoreError):
        return str(error)
    return f"cannot write {output}: {error.strerror}"

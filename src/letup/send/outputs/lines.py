"""Writes the results of JSON Lines as they come: whole lines, each of which is in the journal."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from letup.errors import StoreError
from letup.send.ended import Ended
from letup.send.journal import Journal
from letup.send.outputs.output_file import OutputFile
from letup.send.plan import Plan
from letup.send.request import Request
from letup.send.result import RequestResult, State, result_line


class ResultLines:
    """The `Results` of requests that are lines, when no table is asked for."""

    def __init__(self, path: Path) -> None:
        self._file = OutputFile(path)

    def start(self, earlier: Iterable[Ended]) -> None:
        self._file.replace(lambda file: file.writelines(_lines(earlier)))

    def add(self, ended: list[tuple[Request, RequestResult]]) -> None:
        lines = [
            result_line(request.line, request.custom_id, request.metadata, it.fields, _fault(it))
            for request, it in ended
            if it.fields
        ]
        if lines:
            self._file.append(b"".join(lines))

    def finish(self, plan: Plan, journal: Journal, interrupted: bool) -> None:
        """Puts the results in the order of the input, if the disk has room."""
        if interrupted and not plan.chosen:  # only a row that is to be sent again may be missing
            return
        lines = _lines(plan.ended.with_result(this_run_too=True))
        with suppress(OSError, StoreError):
            if not self._file.was_edited():
                self._file.replace(lambda file: file.writelines(lines), journal.record_output)

    def about_removed(self, results: str) -> str:
        return f'{self._file.path.name} keeps {results} with "line": null'


def _lines(ended: Iterable[Ended]) -> Iterator[bytes]:
    for it in ended:
        if it.fields:
            yield result_line(it.line, it.custom_id, it.metadata, it.fields, _fault(it))
        if it.earlier:
            yield result_line(None, it.custom_id, it.metadata, it.earlier)


def _fault(result: RequestResult | Ended) -> str | None:
    return result.cause if result.state == State.SUCCEEDED else None

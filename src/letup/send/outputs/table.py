"""Writes the results as a table: each row of the input, with its answer, status and error."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from letup.errors import InputError
from letup.send.answers.check import AnswerCheck
from letup.send.ended import Ended
from letup.send.journal import Journal
from letup.send.outputs.output_file import OutputFile
from letup.send.plan import Plan
from letup.send.request import Request
from letup.send.result import RequestResult, State, saved_body, saved_without_body
from letup.send.summary import SendCounters
from letup.tables.columns import name_key
from letup.tables.spool import RowSpool
from letup.tables.table import Table
from letup.tables.workbook import MAX_CELL, MAX_COLUMNS, MAX_ROWS
from letup.tables.writing import ExtendedRow, ExtendedTable, RawJson, writer_for

NOT_SENT = "not sent yet"

_ADDED_AT_MOST = 4  # columns, beside the picks


class ResultTable:
    """The `Results` as a table, which is written when the run ends. Set `source` before that."""

    source: Table

    def __init__(
        self, path: Path, check: AnswerCheck, counters: SendCounters, warn: Callable[[str], object]
    ) -> None:
        self._file, self._check = OutputFile(path), check
        self._counters, self._warn = counters, warn
        self._write = writer_for(path.suffix.lower())
        self._is_workbook = path.suffix.lower() == ".xlsx"
        self._spool, self._rows = RowSpool(), 0
        self.close = self._spool.close

    def keep(self, line: int, cells: Sequence[object]) -> None:
        """Takes a row of the input. Raises `InputError` if the format cannot hold it."""
        self._spool.add(line, cells)
        self._rows += 1
        if self._is_workbook and (
            self._rows >= MAX_ROWS
            or len(cells) + len(self._check.picks) + _ADDED_AT_MOST > MAX_COLUMNS
            or any(isinstance(it, str) and len(it) > MAX_CELL for it in cells)
        ):
            raise InputError(
                f"line {line} does not fit in a workbook, which has {MAX_ROWS:,} rows of "
                f"{MAX_COLUMNS:,} cells of {MAX_CELL:,} characters: give -o another ending"
            )

    def start(self, earlier: Iterable[Ended]) -> None:
        for _ in earlier:  # the caller counts them
            pass

    def add(self, ended: list[tuple[Request, RequestResult]]) -> None:
        """Does nothing, since a table has its rows in order."""

    def finish(self, plan: Plan, journal: Journal, interrupted: bool) -> None:
        if self._file.was_edited():
            self._counters.stopped.append(
                f"{self._file.path} was changed during the run, so it is left as it is. Rename it, "
                "and the same command writes the results"
            )
            return
        picks = [pick.name for pick in self._check.picks]
        own = ["status", "error"] if picks else ["body", "status", "error"]
        if picks and (self._counters.invalid or plan.ended.has_unanswered_resend()):
            own.append("body")
        if journal.has_location():
            own.append("location")
        rows = partial(self._extended_rows, plan, own)
        table = ExtendedTable(self.source, self._new_names([*picks, *own]), rows, self._warn)
        try:
            self._file.replace(lambda file: self._write(file, table), journal.record_output)
        except MemoryError:
            self._counters.stopped.append(
                f"cannot write {self._file.path}: a row is too large for the memory. The journal "
                "has the answers, so --pick a smaller part of them, which costs no request"
            )

    def about_removed(self, results: str) -> str:
        return f"{self._file.path.name} leaves out {results}, which the journal keeps"

    def _new_names(self, names: list[str]) -> list[str]:
        """The names of the added columns. One that the input has too gets a prefix."""
        taken, new = set(map(name_key, self.source.headings)), []
        for name in names:
            while name_key(name) in taken:
                name = f"response_{name}"
            taken.add(name_key(name))
            new.append(name)
        return new

    def _extended_rows(self, plan: Plan, own: list[str]) -> Iterator[ExtendedRow]:
        width = len(self.source.headings)
        with closing(plan.ended.every_row()) as results:
            for (line, cells), ended in zip(self._spool, results, strict=True):
                if ended.in_shard or ended.fields:
                    values, fields = self._result(ended)
                    if len(cells) < width:
                        cells = [*cells, *[None] * (width - len(cells))]
                    yield line, cells, [*values, *map(fields.get, own)]

    def _result(self, ended: Ended) -> tuple[list[object], dict[str, object]]:
        """The picked values, and the other cells by name."""
        picks = self._check.picks
        if ended.fields and ended.state == State.SUCCEEDED:
            values, fault = self._check.of_saved(ended.fields)
            fields = saved_without_body(ended.fields) if _has_location(ended.fields) else {}
            body = _body(ended.fields) if fault or not picks else None
            return values, fields | {"status": ended.status, "error": fault, "body": body}
        fields = saved_without_body(ended.fields) if ended.fields else {"error": NOT_SENT}
        return [None] * len(picks), fields | {"body": ended.earlier and _body(ended.earlier)}


def _has_location(fields: bytes) -> bool:
    return fields.startswith(b'"location"', len(b'"status": 200, '))


def _body(fields: bytes) -> object:
    text = saved_body(fields).decode()
    return json.loads(text) if text.startswith('"') else RawJson(text)

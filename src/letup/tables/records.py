"""Makes a table of records: those of a JSON file, a program's mappings, or a data frame's rows."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from letup.tables.cells import as_cell
from letup.tables.columns import name_key, place_of
from letup.tables.json_records import Record
from letup.tables.table import Table, TableRow
from letup.tables.text import MAX_LINE, Unreadable, shown

MAX_KEYS = 10_000
"""Different keys in all the records."""

_SEARCHED = 1000  # records at the start, one of which must have each wanted key


class Columns:
    """Gives each key of some records a column, in the order in which they first appear."""

    def __init__(self) -> None:
        self.headings: list[str] = []
        self._places: dict[str, int] = {}

    def cells(self, record: Mapping[str, object]) -> list[object]:
        if list(record) == self.headings:
            return list(record.values())
        for name in record:
            if self._places.setdefault(name, len(self.headings)) == len(self.headings):
                self.headings.append(name)
        if len(self.headings) > MAX_KEYS:
            raise Unreadable(f"its rows have more than {MAX_KEYS:,} different keys")
        return [record.get(name) for name in self.headings]


def table_of_records(records: Iterator[Record], wanted: Sequence[str]) -> Table:
    """Reads objects as rows. One that lacks a `wanted` key has a problem."""
    columns, start, size = Columns(), [], 0
    missing = set(map(name_key, wanted))
    for record in islice(records, _SEARCHED):
        start.append(record)
        if isinstance(record[1], dict):
            columns.cells(record[1])
            missing -= set(map(name_key, record[1]))
        if not missing or (size := size + record[2]) > MAX_LINE:
            break
    if start and not columns.headings and wanted:
        raise Unreadable(f"line {start[0][0]} is {_problem_of(start[0][1])}")
    places = [place_of(name, columns.headings) for name in wanted] if start else []
    keys = [columns.headings[place] for place in places]

    def rows() -> Iterator[TableRow]:
        for line, value, _ in chain(start, records):
            if not isinstance(value, dict):
                yield TableRow(line, (), _problem_of(value))
                continue
            lacking = next((f"the row has no {shown(it)}" for it in keys if it not in value), "")
            yield TableRow(line, columns.cells(value), lacking)

    return Table(columns.headings, places, rows())


def _problem_of(value: object) -> str:
    return str(value) if isinstance(value, ValueError) else "not an object with keys and values"


def records_of_program(rows: Iterable[Mapping[str, object]]) -> Iterator[Record]:
    """Numbers a program's rows from 1. They may be a frame of pandas or polars."""
    if isinstance(rows, Mapping):
        raise Unreadable("it is one mapping: give a list of them, with one for each row")
    if hasattr(rows, "itertuples") or hasattr(rows, "iter_rows"):
        rows = _rows_of_frame(rows)
    elif hasattr(type(rows), "columns"):
        raise Unreadable("it has columns, but is no DataFrame: collect it, or give its rows")
    try:
        yield from ((place, as_cell(row), 0) for place, row in enumerate(rows, 1))
    except (OSError, sqlite3.Error) as error:  # or they would pass for errors of the caller's files
        raise Unreadable(f"it raised {error!r}") from error


def _rows_of_frame(frame: Any) -> Iterator[dict[str, object]]:
    if hasattr(frame, "iter_rows"):
        rows = frame.iter_rows()
    else:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()  # an index with a name holds data, such as ids
        rows = frame.itertuples(index=False, name=None)
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise Unreadable(f"it has several columns named {shown(max(names, key=names.count))}")
    return (dict(zip(names, row, strict=True)) for row in rows)

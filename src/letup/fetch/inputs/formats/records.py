"""Finds the URLs in the records of JSON or Parquet, or in those that a program passes in."""

from collections.abc import Iterable, Iterator, Mapping
from math import isnan
from typing import Any

from letup.batch.urls import is_url
from letup.fetch.inputs.formats.rows import ListFormat, Row, url_column, warn_left_out
from letup.fetch.inputs.report_columns import other_columns
from letup.tables.json_records import MAX_DEPTH, Record
from letup.tables.text import Unreadable, shown

MAX_PENDING = 1000
"""Records that may come before the first that shows where the URL is."""

_MAX_PATHS = 100


def rows_of_records(records: Iterable[Record], form: ListFormat) -> Iterator[Row]:
    """Turns records into rows. Objects are held back until one shows which key has the URL."""
    path: list[str] | None = None
    pending: list[Record] = []
    left_out: set[str] = set()
    for record in records:
        line, value, _ = record
        if not isinstance(value, Mapping):
            yield _row_of_value(line, value)
            continue
        pending.append(record)
        if path is None:
            if len(pending) < MAX_PENDING and not _holds_url(value, nested=bool(form.column)):
                continue
            path = _url_path(value, form.column)
        for held in pending:
            yield from _rows_of_object(held, path, form, left_out)
        pending.clear()
    if pending and isinstance(first := pending[0][1], Mapping):
        path = _url_path(first, form.column)
        for held in pending:
            yield from _rows_of_object(held, path, form, left_out)


def _holds_url(record: Mapping[Any, object], *, nested: bool = False) -> bool:
    if nested:
        return any(_paths_to_urls(record))
    return any(isinstance(value, str) and is_url(value) for value in record.values())


def _paths_to_urls(value: object, path: str = "", depth: int = 0) -> Iterator[str]:
    """Yields the keys that lead to each URL, joined by dots. A list adds nothing to the path."""
    if isinstance(value, str):
        if is_url(value):
            yield path[1:]
    elif depth < MAX_DEPTH and isinstance(value, list | tuple):
        for item in value:
            yield from _paths_to_urls(item, path, depth + 1)
    elif depth < MAX_DEPTH and isinstance(value, Mapping):
        for name, item in value.items():
            yield from _paths_to_urls(item, f"{path}.{name}", depth + 1)


def _url_path(record: Mapping[Any, object], column: str | None) -> list[str]:
    """The keys that lead to the URL."""
    names = [str(name) for name in record]
    if column is None and not _holds_url(record) and (inner := next(_paths_to_urls(record), "")):
        raise Unreadable(f"its URLs are not at the top level: give --column {shown(inner, 60)}")
    below: list[str] = []
    if column is not None and column.strip().lower() not in (n.strip().lower() for n in names):
        column, *below = column.split(".")
    return [names[url_column(names, list(record.values()), column)], *below]


def _row_of_value(line: int, value: object) -> Row:
    if isinstance(value, str):
        return Row(line, value)
    problem = str(value) if isinstance(value, ValueError) else "neither a URL nor an object"
    return Row(line, "", problem=problem)


def _rows_of_object(
    record: Record, path: list[str], form: ListFormat, left_out: set[str]
) -> Iterator[Row]:
    line, value, size = record
    rows = list(_rows_at(path, value, Row(line, "", {}, size)))
    if form.column is None and len(left_out) < _MAX_PATHS:
        for other in _paths_to_urls(other_columns(rows[0].columns or {})):
            if other not in left_out:
                left_out.add(other)
                warn_left_out(form, line, other)
    yield from rows


def _rows_at(path: list[str], value: object, row: Row) -> Iterator[Row]:
    """Follows the keys, and yields a row for each URL. The other keys are its columns."""
    if isinstance(value, list | tuple) and value:
        for item in value:
            yield from _rows_at(path, None if isinstance(item, list | tuple) else item, row)
    elif isinstance(value, Mapping) and (path or "url" in value):
        key, *below = path or ["url"]
        columns = {
            str(name): None if isinstance(cell, float) and isnan(cell) else cell
            for name, cell in value.items()
        }
        if key not in columns:
            key = next((name for name in columns if name.lower() == key.lower()), key)
        inner = columns.pop(key, None)
        columns = {**row.columns, **columns} if row.columns else columns
        yield from _rows_at(below, inner, Row(row.line, "", columns, row.size))
    else:
        yield Row(row.line, value if isinstance(value, str) else "", row.columns, row.size)

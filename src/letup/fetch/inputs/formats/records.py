"""Parses JSON Lines, JSON arrays, and the lists that a program passes in."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from math import isnan
from typing import Any

from letup.batch.urls import is_url
from letup.fetch.inputs.formats.rows import (
    COMMENT_PREFIXES,
    MAX_LINE,
    ListFormat,
    Row,
    Unreadable,
    check_decoded,
    shown,
    url_column,
    warn_left_out,
)
from letup.fetch.inputs.report_columns import other_columns

MAX_DEPTH = 100
MAX_PENDING = 1000
"""Records that may come before the first that shows where the URL is."""

_MAX_PATHS = 100
_TOO_DEEP = f"JSON nested more than {MAX_DEPTH} deep"
_BETWEEN_FENCES = re.compile(r"`++[^`]*+(?:`{1,2}+[^`]++)*+```\w*+\s*+(?=\[)")
_SPACE = re.compile(r"\s*")
# NaN, as Python and pandas write it, is a missing value.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)

Record = tuple[int, object, int]
"""A line number, a value or the `ValueError` that stands in for it, and the length of its text."""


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


def json_lines(lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    for number, line in lines:
        text = line.strip().lstrip("\N{BYTE ORDER MARK}")
        if not text or text.startswith(COMMENT_PREFIXES):
            continue
        if text == "{":
            raise Unreadable(f"line {number} opens an object: give an array, or an object a line")
        value: object
        try:
            value, end = _DECODER.raw_decode(text)
            if text[end:] not in ("", ","):
                value = ValueError("not valid JSON")
            elif _too_deep(value, text):
                value = ValueError(_TOO_DEEP)
        except RecursionError:
            value = ValueError(_TOO_DEEP)
        except ValueError:
            value = ValueError("not valid JSON")
        yield number, value, len(text)


def json_array(pieces: Iterator[str]) -> Iterator[Record]:
    """The items of an array of any length, one in memory at a time."""
    window = _JsonWindow(pieces)
    while mark := window.next_mark():
        if mark == "`":
            if not window.skip_to_next_fence():
                return
            continue
        window.step_over("[")
        while window.next_mark() != "]":
            yield window.item()
            if window.next_mark() != "]":
                window.step_over(",")
        window.step_over("]")


class _JsonWindow:
    """The part of a long JSON text that is in memory, and the position in it."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at, self._line = "", 0, 1

    def next_mark(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._move(space.end())
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def skip_to_next_fence(self) -> bool:
        """Goes from a closing code fence to the content of the next. Raises if URLs lie between."""
        while len(self._text) - self._at <= MAX_LINE and self._extend():
            pass
        end = _BETWEEN_FENCES.match(self._text, self._at)
        stop = end.end() if end else len(self._text)
        if "://" in self._text[self._at : stop]:
            raise Unreadable(f"there are more URLs after the array that ends at line {self._line}")
        self._move(stop)
        return end is not None

    def step_over(self, mark: str) -> None:
        if self.next_mark() != mark:
            raise self._invalid()
        self._at += 1

    def item(self) -> Record:
        while True:
            try:
                with suppress(ValueError):
                    value, end = _DECODER.raw_decode(self._text, self._at)
                    # A number at the edge may continue in the next piece.
                    if not isinstance(value, int | float) or len(self._text) - end > 2:
                        break
                    if not self._extend():
                        break
                    continue
            except RecursionError:
                raise Unreadable(f"line {self._line} has {_TOO_DEEP}") from None
            if len(self._text) - self._at > MAX_LINE:
                raise self._invalid(f", or an item of over {MAX_LINE:,} characters")
            if not self._extend():
                raise self._invalid()
        if _too_deep(value, self._text[self._at : end]):
            raise Unreadable(f"line {self._line} has {_TOO_DEEP}")
        check_decoded(self._line, self._text[self._at : end])
        record = self._line, value, end - self._at
        self._move(end)
        return record

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        piece = next(self._pieces, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None

    def _invalid(self, otherwise: str = "") -> Unreadable:
        return Unreadable(f"line {self._line} has JSON that is not valid or cut short{otherwise}")


def _too_deep(value: object, text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            if isinstance(outer, list | dict)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
    return any(isinstance(inner, list | dict) for inner in level)

"""Detects a list's format, and parses it one row at a time.

| the list starts with | it is |
|---|---|
| the signature of Parquet or zip | a Parquet file or a workbook |
| `[` and a JSON value | a JSON array |
| `{` | JSON Lines |
| a URL, and soon has an indented option | aria2's input file |
| anything else | a table, or a URL a line |

Blank lines and comments before that start do not count.
"""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import cast

from letup.batch.text_files import PADDING, UNICODE, WINDOWS_1252, is_pipe, open_text
from letup.fetch.inputs.formats.binary import READERS, rows_of_binary
from letup.fetch.inputs.formats.plain import is_aria2, rows_of_lines
from letup.fetch.inputs.formats.records import rows_of_records
from letup.fetch.inputs.formats.rows import ListFormat, Row
from letup.fetch.inputs.formats.tables import rows_of_text
from letup.tables.json_records import json_array, json_lines
from letup.tables.text import MAX_LINE, Unreadable, check_is_text, first_content, numbered

_CHUNK = 65_536


def open_list(name: str, form: ListFormat) -> AbstractContextManager[io.TextIOWrapper]:
    """Opens a list as `open_text` does. Unlike other text, it may be Excel's CSV."""
    return open_text(name, form.encoding, (*UNICODE, WINDOWS_1252))


def read_rows(text: io.TextIOWrapper, form: ListFormat) -> Iterator[Row]:
    """Yields the rows of a list that `open_list` has opened. Raises `Unreadable`."""
    stream = cast(io.BufferedReader, text.buffer)
    start = stream.peek()[:_CHUNK]
    if start[:4] in READERS:
        return rows_of_binary(start[:4], stream, form)
    check_is_text(start)
    if text.encoding == WINDOWS_1252 and form.encoding is None:
        form.warn(
            "the encoding",
            "it is not UTF-8, and is read as Windows-1252; "
            "--encoding names another, such as cp1251",
        )
    written = iter(partial(text.readline, MAX_LINE + 1), "")
    above, first = first_content(written)
    if items := json_array(text, len(above), first):
        return rows_of_records(items, form)
    lines = numbered(chain(above, [first], written))
    if first.lstrip(PADDING).startswith("{"):
        return rows_of_records(json_lines(lines), form)
    if is_aria2(first, start.decode(text.encoding, "replace")):
        return rows_of_lines(lines, form, read_ahead=True)
    return rows_of_text(lines, form, read_ahead=not is_pipe(stream))


__all__ = ["ListFormat", "Row", "Unreadable", "open_list", "read_rows"]

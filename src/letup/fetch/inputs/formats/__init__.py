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
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import cast

from letup.batch.text_files import PADDING, UNICODE, WINDOWS_1252, is_pipe, open_text
from letup.fetch.inputs.formats.binary import READERS, rows_of_binary
from letup.fetch.inputs.formats.plain import is_aria2, rows_of_lines
from letup.fetch.inputs.formats.records import json_array, json_lines, rows_of_records
from letup.fetch.inputs.formats.rows import (
    COMMENT_PREFIXES,
    MAX_LINE,
    Line,
    ListFormat,
    Row,
    Unreadable,
    check_decoded,
)
from letup.fetch.inputs.formats.tables import rows_of_text

_CHUNK = 65_536
_ARRAY = re.compile(r'\[\s*+(?:["{\[\]0-9n]|$)')
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old Office file: save it as xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd: unpack it, or pipe it in through zstdcat",
    b"\xfd7zX": "packed with xz: unpack it, or pipe it in through xzcat",
    b"BZh9": "packed with bzip2: unpack it, or pipe it in through bzcat",
    b"%PDF": "a PDF file, not a list",
    b"{\\rt": "rich text: save it as plain text",
    b"\x1f\x8b": "packed with gzip twice: unpack it once",
}


def open_list(name: str, form: ListFormat) -> AbstractContextManager[io.TextIOWrapper]:
    """Opens a list as `open_text` does. Unlike other text, it may be Excel's CSV."""
    return open_text(name, form.encoding, (*UNICODE, WINDOWS_1252))


def read_rows(text: io.TextIOWrapper, form: ListFormat) -> Iterator[Row]:
    """Yields the rows of a list that `open_list` has opened. Raises `Unreadable`."""
    stream = cast(io.BufferedReader, text.buffer)
    start = stream.peek()[:_CHUNK]
    if start[:4] in READERS:
        return rows_of_binary(start[:4], stream, form)
    for signature, kind in _NOT_TEXT.items():
        if start.startswith(signature):
            raise Unreadable(f"it is {kind}")
    if text.encoding == WINDOWS_1252 and form.encoding is None:
        form.warn(
            "the encoding",
            "it is not UTF-8, and is read as Windows-1252; "
            "--encoding names another, such as cp1251",
        )
    written = iter(partial(text.readline, MAX_LINE + 1), "")
    above, first = _first_content(written)
    if _ARRAY.match(first.lstrip(PADDING)):
        pieces = chain(
            ["\n" * len(above), first.lstrip(PADDING)], iter(partial(text.read, _CHUNK), "")
        )
        return rows_of_records(json_array(pieces), form)
    lines = _numbered(chain(above, [first], written))
    if first.lstrip(PADDING).startswith("{"):
        return rows_of_records(json_lines(lines), form)
    if is_aria2(first, start.decode(text.encoding, "replace")):
        return rows_of_lines(lines, form, read_ahead=True)
    return rows_of_text(lines, form, read_ahead=not is_pipe(stream))


def _first_content(written: Iterator[str]) -> tuple[list[str], str]:
    """The blank lines and comments at the start, and the line after them."""
    above: list[str] = []
    size = 0
    for line in written:
        line = line.removeprefix("\N{BYTE ORDER MARK}")
        content = line.strip(PADDING)
        if (size := size + len(line)) > MAX_LINE or (
            content and not content.startswith(COMMENT_PREFIXES)
        ):
            return above, line
        above.append(line)
    return above, ""


def _numbered(written: Iterable[str]) -> Iterator[Line]:
    """Yields each line with its number, and without its end."""
    for number, line in enumerate(written, 1):
        if len(line := line.removesuffix("\n")) > MAX_LINE:
            raise Unreadable(f"line {number} is longer than {MAX_LINE:,} characters")
        if not line.isascii():
            check_decoded(number, line)
        yield number, line


__all__ = ["ListFormat", "Row", "Unreadable", "open_list", "read_rows"]

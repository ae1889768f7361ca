"""Detects a list's format, and parses it one row at a time."""

import io
import re
from collections.abc import Iterator
from itertools import chain

from letup.fetch.inputs.formats.binary import READERS, rows_of_binary
from letup.fetch.inputs.formats.plain import is_aria2, rows_of_lines
from letup.fetch.inputs.formats.records import json_array, json_lines, rows_of_records
from letup.fetch.inputs.formats.rows import COMMENT_PREFIXES, ListFormat, Row, Unreadable
from letup.fetch.inputs.formats.tables import rows_of_text
from letup.fetch.inputs.formats.text import MAX_LINE, chunks_of, lines_of, text_of

_MARK = "|".join(COMMENT_PREFIXES)
_OPENING = re.compile(rf"\s*+(?:(?:{_MARK}).*+\n\s*+)*+(?!{_MARK})(\[\s*+.|[^\[])")


def read_rows(stream: io.BufferedIOBase, form: ListFormat) -> Iterator[Row]:
    """Yields a list's rows. The format is detected from the content. Raises `Unreadable`."""
    magic, chunks, packed = chunks_of(stream)
    if magic in READERS:
        yield from rows_of_binary(
            magic, stream if stream.seekable() and not packed else chunks, form
        )
        return
    pieces = text_of(magic, chunks, form)
    start = ""
    for piece in pieces:
        start += piece
        if _OPENING.match(start) or len(start) > MAX_LINE:
            break
    opening = _OPENING.match(start)
    lines = lines_of(chain([start], pieces))
    if opening and opening[1].startswith("[") and opening[1][-1] in '"{[]0123456789n':
        above = "\n" * start.count("\n", 0, opening.start(1))
        records = json_array(chain([above + start[opening.start(1) :]], pieces))
        yield from rows_of_records(records, form)
    elif opening and opening[1] == "{":
        yield from rows_of_records(json_lines(lines), form)
    elif opening and is_aria2(start[opening.start(1) :]):
        yield from rows_of_lines(lines, form, read_ahead=True)
    else:
        yield from rows_of_text(lines, form, read_ahead=stream.seekable())


__all__ = ["ListFormat", "Row", "Unreadable", "read_rows"]

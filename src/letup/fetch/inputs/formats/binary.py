"""Finds the URLs in a Parquet file or an Excel workbook."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO

from letup.errors import quoted
from letup.fetch.inputs.formats.records import rows_of_records
from letup.fetch.inputs.formats.rows import ListFormat, NoUrls, Row
from letup.fetch.inputs.formats.tables import rows_of_text
from letup.tables.binary import PARQUET, ZIP, copied
from letup.tables.cells import cell_text
from letup.tables.parquet import parquet_records
from letup.tables.text import Line, Unreadable, listed
from letup.tables.workbook import HOW_TO_SAVE, UNSAVED, Sheet, open_sheets


def rows_of_binary(signature: bytes, stream: IO[bytes], form: ListFormat) -> Iterator[Row]:
    """Yields the rows of a file that starts with a signature in `READERS`."""
    with nullcontext(stream) if stream.seekable() else copied(stream) as file:
        yield from READERS[signature](file, form)


def _parquet_rows(file: IO[bytes], form: ListFormat) -> Iterator[Row]:
    return rows_of_records(parquet_records(file), form)


def _workbook_rows(file: IO[bytes], form: ListFormat) -> Iterator[Row]:
    form = form._replace(quotes=True)
    found = {}
    with open_sheets(file, form.sheet) as sheets:
        for sheet in sheets:
            rows = rows_of_text(_sheet_lines(sheet, form), form, read_ahead=False)
            try:
                found[sheet.title] = chain([next(rows)], rows)
            except (NoUrls, StopIteration):
                continue
            except Unreadable as reason:
                where = f"in sheet {quoted(sheet.title)} (see --sheet)"
                raise Unreadable(f"{where}, {reason}") from None
        if len(found) > 1:
            raise Unreadable(
                f"several sheets hold URLs ({listed(list(found))}): choose one with --sheet"
            )
        if not found:
            raise Unreadable("no cell's text begins with http:// or https://")
        yield from found.popitem()[1]


def _sheet_lines(sheet: Sheet, form: ListFormat) -> Iterator[Line]:
    """A sheet as lines of TSV, so that its title and header are found as in any other table."""
    width = sheet.width
    for number, cells, unsaved in sheet.rows:
        if unsaved:
            warning = f"line {number} has {UNSAVED}, which is read as empty; {HOW_TO_SAVE}"
            form.warn("formulas", warning)
        # A row with no cell but such formulas must fail, and not be left out as blank.
        texts = [_quoted(cell_text(cell)) for cell in cells or ["#N/A"]]
        width = max(width, len(texts))
        yield number, "\t".join(texts + [""] * (width - len(texts)))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[\t\r\n",;|#]', text) else text


READERS: dict[bytes, Callable[[IO[bytes], ListFormat], Iterator[Row]]] = {
    PARQUET: _parquet_rows,
    ZIP: _workbook_rows,
}
"""The reader for a file's first four bytes."""

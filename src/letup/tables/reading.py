"""Opens a table that has a header. Its content shows its format, and its name does not."""

import io
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any, cast

from letup.batch.text_files import PADDING, open_text
from letup.tables.binary import PARQUET, ZIP, copied
from letup.tables.cells import cell_text
from letup.tables.columns import MAX_TITLE, find_header, place_of
from letup.tables.delimited import delimited_table
from letup.tables.json_records import json_array, json_lines
from letup.tables.parquet import open_parquet, parquet_rows
from letup.tables.records import table_of_records
from letup.tables.table import Table, TableRow
from letup.tables.text import MAX_LINE, Unreadable, check_is_text, first_content, listed, numbered
from letup.tables.workbook import HOW_TO_SAVE, UNSAVED, Sheet, SheetRow, open_sheets

_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.I)
_IS_TOTAL = "the last row seems to be a total: delete it, or move it up if it is to be sent"


@contextmanager
def open_table(
    name: str,
    wanted: Sequence[str],
    encoding: str | None = None,
    sheet: str | None = None,
    quotes: bool | None = None,
) -> Iterator[Table]:
    """Opens a file, or stdin for `-`, whose header has the `wanted` columns.

    Only Unicode is detected, since a guess at a code page could alter the cells.

    Raises:
        Unreadable: Here or from its rows, if it is no such table.
        ReadError: The file cannot be opened.
    """
    with ExitStack() as stack:
        with ExitStack() as reading:
            text = reading.enter_context(open_text(name, encoding))
            stream = cast(io.BufferedReader, text.buffer)
            check_is_text(start := stream.peek()[:4])
            if start in (PARQUET, ZIP):
                file = stack.enter_context(copied(stream))  # the original may change meanwhile
            else:
                table = _text_table(text, wanted, quotes)
                table.rows = stack.enter_context(closing(_within(table.rows, reading.pop_all())))
        if start == ZIP:
            table = _table_in_sheets(stack.enter_context(open_sheets(file, sheet)), wanted)
        elif start == PARQUET:
            table = _parquet_table(open_parquet(file), wanted)
        yield table


def _within(rows: Iterator[TableRow], opened: ExitStack) -> Generator[TableRow]:
    """Keeps the file open while its rows are read. Only their errors become a `ReadError`."""
    with opened:
        yield from rows


def _parquet_table(parquet: Any, wanted: Sequence[str]) -> Table:
    headings = list(parquet.schema_arrow.names)
    rows = (TableRow(number, cells) for number, cells, _ in parquet_rows(parquet))
    return Table(headings, [place_of(name, headings) for name in wanted], rows, parquet=parquet)


def _text_table(text: io.TextIOWrapper, wanted: Sequence[str], quotes: bool | None) -> Table:
    text.reconfigure(newline="")  # a line break within a cell stays as it is
    written = iter(partial(text.readline, MAX_LINE + 1), "")
    above, first = first_content(written)
    if array := json_array(text, len(above), first):
        items = enumerate(array, 1)  # by place, since one line may have them all
        return table_of_records(((place, it, size) for place, (_, it, size) in items), wanted)
    lines = numbered(chain(above, [first], written), end="")
    if first.lstrip(PADDING).startswith("{"):
        return table_of_records(json_lines(lines), wanted)
    table = delimited_table(lines, wanted, quotes)
    table.rows = _with_total_marked(table.rows)
    return table


def _with_total_marked(rows: Iterator[TableRow]) -> Iterator[TableRow]:
    """Gives a problem to a last row that seems to add up the others."""
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    label = next(filter(None, (cell_text(it).strip(PADDING) for it in last.cells)), "")
    yield last._replace(problem=_IS_TOTAL) if _TOTAL.fullmatch(label) else last


def _table_in_sheets(sheets: list[Sheet], wanted: Sequence[str]) -> Table:
    """The table in the one sheet that has the columns."""
    tables, reasons = {}, []
    for sheet in sheets:
        start = list(islice(sheet.rows, MAX_TITLE))
        texts = [[cell_text(it).strip(PADDING) for it in row.cells] for row in start]
        if (header := find_header(enumerate(texts), wanted)) is None:
            continue
        try:
            places = [place_of(name, texts[header]) for name in wanted]
        except Unreadable as reason:
            reasons.append(f"in sheet {listed([sheet.title])}, {reason}")
            continue
        rows = _sheet_rows(chain(start[header + 1 :], sheet.rows), texts[header], places)
        tables[sheet.title] = Table(texts[header], places, _with_total_marked(rows))
    if len(tables) > 1:
        raise Unreadable(
            f"several sheets have the columns ({listed(list(tables))}): choose one with --sheet"
        )
    if not tables:
        raise Unreadable("; ".join(reasons[:5]) or "it is empty")
    return tables.popitem()[1]


def _sheet_rows(
    rows: Iterator[SheetRow], headings: list[str], places: list[int]
) -> Iterator[TableRow]:
    for number, cells, unsaved in rows:
        headings += [""] * (len(cells) - len(headings))  # for a note beside the table
        problem = f"it has {UNSAVED}: {HOW_TO_SAVE}" if set(unsaved) & set(places) else ""
        padding = [None] * (len(headings) - len(cells))
        yield TableRow(number, [*(it or None for it in cells), *padding], problem)

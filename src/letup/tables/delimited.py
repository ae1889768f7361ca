"""Reads a table that is separated by commas, semicolons, tabs or bars, and changes no cell."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import NamedTuple

from letup.batch.text_files import PADDING
from letup.tables.columns import MAX_TITLE, SEPARATORS, find_header, place_of
from letup.tables.table import Table, TableRow
from letup.tables.text import COMMENT_PREFIXES, MAX_LINE, NOT_TEXT, Line, Unreadable

_NO_SEPARATOR = "\0"  # for a table of one column, whose cells need no quotes around a comma
_BLANK = PADDING + "\r"


class _Header(NamedTuple):
    """A row that may be the header. `lines` is how many it and the rows above it have."""

    separator: str
    lines: int
    cells: list[str]


def delimited_table(lines: Iterator[Line], wanted: Sequence[str], quotes: bool | None) -> Table:
    """Finds the header that has the `wanted` columns. Each line must still have its end.

    `quotes` says whether cells are quoted as in CSV, or quotes are only text, if the user has said.
    """
    start: list[Line] = []
    size = 0
    for line in islice(lines, MAX_TITLE):
        if "\0" in line[1] and not start:
            raise Unreadable(NOT_TEXT)
        start.append(line)
        if (size := size + len(line[1])) > MAX_LINE:
            break
    by_line = sorted(_possible_headers(start), key=lambda it: (it.lines, -len(it.cells)))
    header = find_header(((it, it.cells) for it in by_line), wanted)
    if header is None:
        raise Unreadable("it is empty")
    is_spaced = f"{header.separator} " in start[header.lines - 1][1]
    reader = _Reader(chain(start[header.lines :], lines), header, is_spaced, quotes)
    places = [place_of(name, reader.headings) for name in wanted]
    return Table(reader.headings, places, reader.rows(max(places, default=0)), is_csv=True)


def _possible_headers(start: list[Line]) -> Iterator[_Header]:
    for separator in SEPARATORS:
        reader = csv.reader((text for _, text in start), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                if "".join(cells).strip(_BLANK):
                    yield _Header(separator, reader.line_num, cells)


class _Reader:
    """Reads the rows below a header. If that `is_spaced`, a space after a separator is no text."""

    def __init__(
        self, lines: Iterator[Line], header: _Header, is_spaced: bool, quotes: bool | None
    ) -> None:
        self._quotes = quotes
        self._lines, self._header, self._is_spaced = lines, header.cells, is_spaced
        self._again: deque[Line] = deque()
        self._width = len(header.cells)
        self._separator = header.separator if self._width > 1 else _NO_SEPARATOR
        self.headings = [it.strip(_BLANK) for it in header.cells]
        while not self.headings[-1]:
            self.headings.pop()

    def rows(self, last_wanted: int) -> Iterator[TableRow]:
        separator, width, headings = self._separator, self._width, self.headings
        blank = _BLANK + separator + '"'
        with _long_cells():
            for number, line in self._next_lines():
                if not line.strip(blank):
                    continue
                line = line.removeprefix("\N{BYTE ORDER MARK}")  # as where two files were joined
                is_quoted = '"' in line and self._quotes is not False
                cells = self._cells(number, line) if is_quoted else self._split(line)
                if cells == self._header and width > 1:
                    continue
                problem = ""
                if len(cells) < width and _is_comment(cells):
                    continue
                if len(cells) <= last_wanted:
                    problem = "the row has too few cells"
                while len(cells) > len(headings) and not cells[-1].strip(_BLANK):
                    cells.pop()
                if len(cells) > width:
                    problem = f"more than {width} cells: quote a value that holds {separator!r}"
                    cells[width - 1 :] = [separator.join(cells[width - 1 :])]
                headings += [""] * (len(cells) - len(headings))
                yield TableRow(number, cells, problem)

    def _next_lines(self) -> Iterator[Line]:
        while line := self._again.popleft() if self._again else next(self._lines, None):
            yield line

    def _split(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self._separator)
        return [it.lstrip(" ") for it in cells] if self._is_spaced else cells

    def _cells(self, number: int, line: str) -> list[str]:
        """The cells of the record that starts with this line.

        If it is not valid CSV, its quotes are read as text, provided that the cells fit the header.
        """
        joined: list[Line] = []
        lines = chain([line], self._continuation(joined))
        reader = csv.reader(
            lines, delimiter=self._separator, skipinitialspace=self._is_spaced, strict=True
        )
        with suppress(csv.Error):
            cells = next(reader)
            if joined and self._may_be_rows([line, *(text for _, text in joined)]):
                raise Unreadable(
                    f"a quote joins lines {number} to {joined[-1][0]}, which also look like rows: "
                    "give --quotes if they are one row, or --no-quotes if quotes are only text"
                )
            return cells
        self._again.extendleft(reversed(joined))
        if len(cells := self._split(line)) != self._width:
            raise Unreadable(
                f"line {number} has a quote that is not closed, or is out of place: "
                'within a quoted cell, write "" for each quote'
            )
        return cells

    def _may_be_rows(self, lines: list[str]) -> bool:
        """Whether these are rows of a TSV file with no quoting, as many programs write it."""
        as_wide = (it.count("\t") + 1 == self._width and it[0] != "\t" for it in lines)
        return self._quotes is None and self._separator == "\t" and all(as_wide)

    def _continuation(self, joined: list[Line]) -> Iterator[str]:
        size = 0
        for line in self._next_lines():
            joined.append(line)
            if (size := size + len(line[1])) > MAX_LINE:
                return
            yield line[1]


def _is_comment(cells: list[str]) -> bool:
    """Whether a line with too few cells is a comment. `#123,text` is a row with an id."""
    is_id = len(cells) > 1 and re.match(r"#[^\s#]", cells[0])
    return cells[0].startswith(COMMENT_PREFIXES) and not is_id


@contextmanager
def _long_cells() -> Iterator[None]:
    """Raises the limit of the csv module, which is one for the whole process, for a while."""
    before = csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    try:
        yield
    finally:
        csv.field_size_limit(before)

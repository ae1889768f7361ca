"""Parses a table separated by commas, semicolons, tabs or bars, if a text is one.

The layout is decided at the first line that holds a URL, so a list on a pipe starts at once:

- The header is the line above it that is most like one (`_with_header`), and lines above the header
  are a title. A line with a broken URL in the place of a heading is a row (`_is_bad_row`).
- With no header, the line is a table's row if it has a tab, or has its URL after a separator. If it
  could be one URL or several cells, the list is rejected (`_headless`).
- Any other list has one URL a line.
"""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from letup.batch.text_files import PADDING
from letup.batch.urls import INVISIBLE, is_url
from letup.fetch.inputs.formats.plain import rows_of_lines
from letup.fetch.inputs.formats.rows import (
    ListFormat,
    NoUrls,
    Row,
    is_comment,
    is_url_heading,
    url_column,
    warn_left_out,
)
from letup.fetch.inputs.report_columns import other_columns
from letup.tables.columns import SEPARATORS, distinct
from letup.tables.text import COMMENT_PREFIXES, MAX_LINE, NOT_TEXT, Line, Unreadable, shown

MAX_PREAMBLE = 10_000
"""Lines that may come before the first URL."""

_URL_CELL = re.compile(rf"(?:^|[{SEPARATORS}])[{PADDING}]?[ \"{INVISIBLE}]*+https?://", re.I)
_COMMENT = re.compile(r"#(?:\s|#|$|https?:)")
_OPEN_CELL = re.compile(rf'(?:^|[{SEPARATORS}]) *+"(?:[^"]|"")*+$')
_KNOWN_HEADINGS = frozenset(("url", "name", "sha256"))
_DATA = re.compile(r"^[\d.,+-]+$|\d{4}|\w\.\w")  # a number, a date, a file or a host
_BAD_URL = re.compile(r"[.:]\w*/|\bnot?[ _-]", re.I)  # as in ftp://host/link, or not-a-url
_PATH = re.compile(r"[/\\]|^www\.", re.I)
_ENDS_AS_FILE = re.compile(r"//[^/]++/[^?]*\.[A-Za-z][A-Za-z0-9]{1,4}$")
_COMMENT_OR_ROW = "the line may be a comment or a row: put its first cell in quotes, or delete it"


class _TableLayout(NamedTuple):
    """A table's separator and column names. `above` is the number of the header's last line."""

    separator: str
    names: list[str]
    above: int


def rows_of_text(lines: Iterator[Line], form: ListFormat, *, read_ahead: bool) -> Iterator[Row]:
    """Yields the rows of a table, or else those of a list of one URL a line."""
    column, quotes = form.column, form.quotes is not False
    comments: list[Line] = []
    opening = _up_to_first_url(lines, comments, quotes)
    if not opening:
        for number, line in comments:
            if _URL_CELL.search(line):
                yield Row(number, line, problem=_COMMENT_OR_ROW)
        return
    *preamble, (number, first) = _joined(opening, form) if quotes else opening
    layout = _with_header(preamble, first, column) or _headless(number, first, column)
    if layout and _is_bad_row(layout, first, column):
        layout = _TableLayout(layout.separator, distinct([""] * len(layout.names)), 0)
    above = layout.above if layout else _plain_heading(preamble, column)
    rest = chain((line for line in sorted(opening + comments) if line[0] > above), lines)
    if layout is None:
        yield from rows_of_lines(rest, form, read_ahead=read_ahead)
    else:
        place = url_column(layout.names, _cells(first, layout.separator), column)
        if layout.above and not _names_urls(layout.names[place], column):
            _warn_of_header(form, layout, place)
        yield from _TableReader(rest, layout, place, form).rows()


def _warn_of_header(form: ListFormat, layout: _TableLayout, place: int) -> None:
    """Warns of a header with unusual names, since it may be a first row with no valid URL."""
    name = shown(layout.names[place], 60)
    form.warn(
        "the header",
        f"line {layout.above} is read as the header; if it is a row, add a header above it, "
        f"and if not, --column {name} ends this warning",
    )


def _is_bad_row(layout: _TableLayout, first: str, column: str | None) -> bool:
    """Whether the supposed header names no column that we know, and has a path above a URL."""
    names = layout.names
    if any(_names_urls(it, column) or it.lower() in _KNOWN_HEADINGS for it in names):
        return False
    pairs = zip(names, _cells(first, layout.separator), strict=False)
    return any(is_url(cell) and _PATH.search(name) for name, cell in pairs)


def _ends_quoted(line: str, began_quoted: bool) -> bool:
    """Whether a quoted cell continues on the next line."""
    if line.count('"') % 2 == 0:
        return began_quoted
    return not began_quoted and bool(_OPEN_CELL.search(line))


def _joined(opening: Sequence[Line], form: ListFormat) -> list[Line]:
    """Joins the lines of multi-line records. Each gets the number of its last line."""
    records: list[Line] = []
    held: list[Line] = []
    quoted = False
    for number, line in opening:
        if held and form.quotes is None and _are_rows(held[0][1], line):
            break
        held.append((number, line))
        if not (quoted := _ends_quoted(line, quoted)):
            records.append((number, "\n".join(text for _, text in held)))
            held = []
    for number, line in held:  # a quote that never closes joins nothing
        records.append((number, line))
        if _URL_CELL.search(line.strip(PADDING)):
            break
    return records


def _are_rows(first: str, later: str) -> bool:
    """Whether two lines that a quote joins each have a URL, in the same column."""
    pairs = (
        zip(first.split(it), later.split(it), strict=False) for it in SEPARATORS if it in first
    )
    return any(is_url(one) and is_url(other) for one, other in chain.from_iterable(pairs))


def _up_to_first_url(lines: Iterator[Line], comments: list[Line], quotes: bool) -> list[Line]:
    """The lines up to the first row with a URL. Comments that hold a URL go to `comments`."""
    opening: list[Line] = []
    size = 0
    found = quoted = False
    for number, line in lines:
        text = line.strip(PADDING)
        if "\0" in text:
            raise Unreadable(NOT_TEXT)
        if quoted or (text and not (_COMMENT.match(text) and "://" in text)):
            opening.append((number, line))
            size += len(line)
            found = found or bool(_URL_CELL.search(text))
            quoted = quotes and _ends_quoted(line, quoted)
        elif text and len(comments) < MAX_PREAMBLE and size + len(line) <= MAX_LINE:
            comments.append((number, line))
            size += len(line)
        if found and not quoted:
            break
        if len(opening) > MAX_PREAMBLE or size > MAX_LINE:
            if not found:
                raise _no_urls(number)
            break
    if found:
        return opening
    content = [line for _, line in opening if not line.lstrip(PADDING).startswith(COMMENT_PREFIXES)]
    only_header = len(content) == 1 and any(
        _names_urls(name, None) for name in re.split(f'[{SEPARATORS}"]', content[0])
    )
    if content and not only_header:
        raise _no_urls(opening[-1][0])
    return []


def _no_urls(line: int) -> NoUrls:
    return NoUrls(f"no line or column up to line {line} begins with http:// or https://")


def _cells(line: str, separator: str) -> list[str]:
    """Splits one record as CSV, or at every separator if its quotes would hide a URL."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = []
    if not any(map(is_url, cells)) and any(map(is_url, line.split(separator))):
        cells = []  # a quote that is only text has swallowed the URL
    cells = cells or line.split(separator)
    return [cell.strip(PADDING) for cell in cells]


def _with_header(preamble: Sequence[Line], first: str, column: str | None) -> _TableLayout | None:
    """The layout of a table with a header, if a line above the `first` URL may be one.

    A header has a heading for URLs, or as many cells as the first row. A title or an invalid row
    may too, so `fit` compares such lines, by the first of its tests that tells them apart.
    """
    best = None
    best_fit: tuple[int, ...] = ()
    known = _KNOWN_HEADINGS | {(column or "url").strip().lower()}
    for separator in SEPARATORS:
        cells = _cells(first, separator)
        has_url = any(map(is_url, cells))
        for above, line in preamble:
            names = _cells(line, separator) if separator in line else []
            filled = sum(map(bool, names))
            named = any(_names_urls(name, column) for name in names)
            as_wide = has_url and len(names) == len(cells)
            if line.startswith("#") and not as_wide:
                continue
            if line.startswith("# "):
                as_wide = named
                names[:1] = [name[2:] for name in names[:1]]
            has_data = any(
                _DATA.search(it[:100]) and not is_url_heading(it, column) for it in names
            )
            fit = (
                has_url,  # the separator gives the URL a cell of its own
                len(known.intersection(map(str.lower, names))),  # it names more columns that we use
                filled > 1,  # a title may be padded with empty cells
                as_wide,
                not has_data,
                named,
                separator != ",",  # cells separated by semicolons often contain commas
            )
            if (named or as_wide) and filled and fit > best_fit:
                best, best_fit = _TableLayout(separator, distinct(names), above), fit
    return best


def _names_urls(cell: str, column: str | None) -> bool:
    """Whether a cell is a heading for URLs, and not a row's text such as `no image`."""
    return is_url_heading(cell, column) and not _BAD_URL.search(cell[:100])


def _headless(number: int, first: str, column: str | None) -> _TableLayout | None:
    """The layout of a table with no header, if it is one. A URL may hold commas and semicolons."""
    for separator in SEPARATORS:
        cells = _cells(first.rstrip(PADDING), separator)
        if len(cells) < 2 or not any(map(is_url, cells)):
            continue
        begins_with_url = is_url(first.lstrip(PADDING))
        if separator == "\t" or column or not begins_with_url or not any(cells[1:]):
            return _TableLayout(separator, distinct([""] * len(cells)), 0)
        parameter = re.match(r"\w+=", cells[1])  # as in a.php;session=1
        if any(map(is_url, cells[1:])) or (
            _ENDS_AS_FILE.search(cells[0][-2000:]) and not parameter
        ):
            raise Unreadable(
                f"line {number} may be one URL, or columns separated by {separator!r}: "
                "give --column 1 for columns, or add a first line that says url"
            )
    return None


def _plain_heading(preamble: Sequence[Line], column: str | None) -> int:
    """The number of the last line that is a title or a short header, and not a bad row."""
    above = 0
    for number, line in preamble:
        heading = line.strip(PADDING + INVISIBLE + '":')
        # A title may mention links too, so a single word below it is still the header.
        fits = heading.isidentifier() if above else len(heading.split()) <= 3
        if fits and _names_urls(heading, column) and not heading.startswith(COMMENT_PREFIXES):
            above = number
            if heading.lower() in _KNOWN_HEADINGS:
                break
    return above


class _TableReader:
    """Reads a table's rows. `place` is the index of the URL column.

    A quote that is only text, as in a caption, must not join rows into one cell. So when a quoted
    cell does not close, or would swallow another whole row, its lines are read as separate rows.
    """

    def __init__(
        self, lines: Iterator[Line], layout: _TableLayout, place: int, form: ListFormat
    ) -> None:
        self._lines, self._place, self._form = lines, place, form
        self._separator, self._names = layout.separator, layout.names
        self._again: deque[Line] = deque()
        self._left_out: set[str] = set()

    def rows(self) -> Iterator[Row]:
        names, width, place = self._names, len(self._names), self._place
        for number, line in self._next_lines():
            if _COMMENT.match(line.lstrip(PADDING)):
                if place and any(map(is_url, _cells(line, self._separator)[place : place + 1])):
                    yield Row(number, line, problem=_COMMENT_OR_ROW)
                continue
            cells = self._cells(number, line)
            if cells is None:
                problem = "a quote is not closed, or is out of place; see --no-quotes"
                yield Row(number, line, problem=problem)
                continue
            if not any(cells) or cells == names:
                continue
            cells += [""] * (width - len(cells))
            url = cells[place]
            if is_comment(line.lstrip(PADDING)) and not is_url(url):
                if place and line.count(self._separator) + 1 == width:
                    yield Row(number, line, problem=_COMMENT_OR_ROW)
                continue
            columns = dict(zip(names, cells, strict=False))
            del columns[names[place]]
            if self._form.column is None and line.count("://") != 1:
                self._warn_of_other_urls(number, columns)
            surplus = None
            if any(cells[width:]):
                surplus = f"more than {width} cells: quote a value that holds {self._separator!r}"
            yield Row(number, url, columns, sum(map(len, cells)), surplus)

    def _next_lines(self) -> Iterator[Line]:
        while line := self._again.popleft() if self._again else next(self._lines, None):
            yield line

    def _split(self, line: str) -> list[str]:
        return [cell.strip(PADDING) for cell in line.split(self._separator)]

    def _is_row(self, line: str) -> bool:
        """Whether the line has a URL in the URL column, if its quotes are only text."""
        cells = line.split(self._separator)
        return self._place < len(cells) and is_url(cells[self._place])

    def _is_whole_row(self, line: str) -> bool:
        wide_enough = line.count(self._separator) + 1 >= len(self._names)
        return wide_enough and self._is_row(line.replace('"', ""))

    def _cells(self, number: int, line: str) -> list[str] | None:
        """The cells of the record that starts with this line, or `None` if it is invalid."""
        if '"' not in line or self._form.quotes is False:
            return self._split(line)
        may_be_text = self._form.quotes is None and self._is_row(line)
        joined: list[Line] = []
        rest = self._continuation(joined, stop_at_row=may_be_text)
        reader = csv.reader(
            chain([f"{line.rstrip(' ')}\n"], rest),
            delimiter=self._separator,
            skipinitialspace=True,
            strict=True,
        )
        try:
            cells = [cell.strip(PADDING) for cell in next(reader)]
        except csv.Error:
            self._again.extendleft(reversed(joined))
            if line.count('"') % 2 == 0:  # a quote inside a cell, as in `"Best" mug`
                cells = _cells(line, self._separator)
            elif may_be_text:
                cells = []
            else:
                return None
        else:
            if inner := next((n for n, text in joined[:-1] if self._is_row(text)), None):
                self._warn_of_quote(
                    f"lines {number} to {joined[-1][0]} are read as one row, as a quote joins "
                    f"them, but line {inner} looks like a row; --no-quotes makes each line a row"
                )
        if may_be_text and not any(map(is_url, cells[self._place : self._place + 1])):
            self._warn_of_quote(
                f"line {number} has a quote that is read as text, so that it swallows no URL; "
                "--quotes makes it open a quoted cell, and --no-quotes ends this warning"
            )
            return self._split(line)
        return cells

    def _continuation(self, joined: list[Line], *, stop_at_row: bool) -> Iterator[str]:
        size = 0
        for line in self._next_lines():
            joined.append(line)
            size += len(line[1]) + 1
            if size > MAX_LINE or (stop_at_row and self._is_whole_row(line[1])):
                return
            yield f"{line[1]}\n"

    def _warn_of_quote(self, text: str) -> None:
        if self._form.quotes is None:
            self._form.warn("quotes", text)

    def _warn_of_other_urls(self, number: int, columns: dict[str, str]) -> None:
        for name, cell in other_columns(columns).items():
            if name not in self._left_out and is_url(str(cell).lstrip("[\"'")):
                self._left_out.add(name)
                warn_left_out(self._form, number, name)

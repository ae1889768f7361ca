"""Reads the sheets of an xlsx workbook, with each cell as it shows."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import IO, Any, NamedTuple

from letup.batch.text_files import MAX_INFLATION
from letup.errors import quoted
from letup.tables.binary import explained
from letup.tables.cells import Formatted
from letup.tables.number_formats import formatted
from letup.tables.text import Unreadable, listed

XLSX_EXTRA = ("an xlsx workbook", "openpyxl", "xlsx")
MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_576, 16_384, 32_767
"""Excel's own limits. The last is in characters."""
UNSAVED = "a formula with no saved value"
HOW_TO_SAVE = "open the workbook in a spreadsheet program, and save it"
ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
"""How a workbook spells a character that XML cannot hold."""

_INFLATION_FROM = 10_000_000
_MAX_PARTS = {"sharedStrings.xml": 200_000_000, "styles.xml": 20_000_000, "workbook.xml": 5_000_000}
"""The bytes of the parts that openpyxl holds in memory."""
_STATED_COLUMNS = 100  # a sheet may state thousands that hold only a style
_BOMB = (
    f"it unpacks to over {MAX_INFLATION} times its size, as a zip bomb does: "
    "if you trust it, save it as CSV"
)

Cell = str | Formatted


class SheetRow(NamedTuple):
    """A row up to its last cell that is not empty. `unsaved` has the places of `UNSAVED` cells."""

    number: int
    cells: list[Cell]
    unsaved: list[int]


class Sheet(NamedTuple):
    """A sheet, and how many columns it says that it has."""

    title: str
    width: int
    rows: Iterator[SheetRow]


@contextmanager
def open_sheets(file: IO[bytes], title: str | None) -> Iterator[list[Sheet]]:
    """Opens the sheet with this title, or else all. Raises `Unreadable`."""
    with explained(*XLSX_EXTRA):
        most = _check_archive(file)
        from openpyxl import load_workbook

        book = load_workbook(file, read_only=True, keep_links=False)
    # openpyxl gives either formulas or their values, so a workbook with formulas is read twice.
    values = cache(lambda: load_workbook(file, read_only=True, data_only=True, keep_links=False))
    with closing(book):
        sheets = [it for it in book.worksheets if title in (None, it.title)]
        if title is not None and not sheets:
            raise Unreadable(f"it has no sheet {quoted(title)}, only {listed(book.sheetnames)}")
        yield [
            Sheet(it.title, min(it.max_column or 0, _STATED_COLUMNS), _rows(it, values, most))
            for it in sheets
        ]


def _check_archive(file: IO[bytes]) -> int:
    """Refuses a zip file that is no workbook, or a bomb. Returns the most that it may unpack to."""
    from zipfile import ZipFile

    parts = ZipFile(file).infolist()
    if not any(it.filename == "[Content_Types].xml" for it in parts):
        raise Unreadable("it is a zip file, and not an xlsx workbook: unpack it, or save it as CSV")
    for part in parts:
        if part.file_size > max(MAX_INFLATION * part.compress_size, _INFLATION_FROM):
            raise Unreadable(_BOMB)
        if part.file_size > (most := _MAX_PARTS.get(part.filename[3:], part.file_size)):
            raise Unreadable(f"its {part.filename} is larger than {most:,} bytes: save it as CSV")
    return max(MAX_INFLATION * sum(it.compress_size for it in parts), _INFLATION_FROM)


def _rows(sheet: Any, values: Callable[[], Any], most: int) -> Iterator[SheetRow]:
    computed, size = None, 0
    with explained(*XLSX_EXTRA):
        for number, row in _numbered(sheet):
            unsaved = []
            if formulas := [place for place, cell in enumerate(row) if cell.data_type == "f"]:
                computed = computed or _numbered(values()[sheet.title])
                row = next(cells for at, cells in computed if at == number)
                unsaved = [place for place in formulas if _is_unsaved(row[place])]
            cells = list(map(_cell, row))
            # One string may be shared by any number of cells, and empty cells take no space at all.
            size += len(cells) + sum(len(it) for it in cells if isinstance(it, str))
            if size > most:
                raise Unreadable(_BOMB)
            while cells and not cells[-1]:
                cells.pop()
            if cells or unsaved:
                yield SheetRow(number, cells, unsaved)


def _numbered(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some writers state too few rows, and the rest would be lost
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise Unreadable(f"it has a row beyond {MAX_ROWS:,}, which is the last in a workbook")
        if row:
            yield number, row


def _is_unsaved(result: Any) -> bool:
    """Whether a formula lacks its value, as it may in a workbook that a program wrote."""
    return result.value is None and result.data_type == "n"


def _cell(cell: Any) -> Cell:
    if (value := cell.value) is None:
        return ""
    if isinstance(value, str):
        return ESCAPE.sub(_unescaped, value) if "_x" in value else value
    return Formatted(formatted(value, cell.number_format), value, cell.number_format)


def _unescaped(escape: re.Match[str]) -> str:
    """The character, if it is one that needs an escape. Other text only looks like one."""
    character = chr(int(escape[1], 16))
    return character if character < " " or character in "_\ufffe\uffff" else escape[0]

"""Writes an xlsx workbook of one sheet, in which all text is stored as text."""

import re
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import IO, Any

from letup import formatting
from letup.tables.cells import Formatted, cell_text
from letup.tables.workbook import ESCAPE, MAX_CELL
from letup.tables.writing.extended import ExtendedTable

_NEEDS_ESCAPE = re.compile(rf"[\x00-\x08\x0b-\x1f\ufffe\uffff]|(?={ESCAPE.pattern})_")
_CUT = " [cut to fit the cell]"
_DIGITS = 15  # Excel keeps no more of a number
_LARGEST: int = 10**_DIGITS


def write_workbook(file: IO[bytes], table: ExtendedTable) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet, cut = book.create_sheet("results"), 0
    sheet.freeze_panes = "A2"

    def stored(value: object) -> object:
        nonlocal cut
        if isinstance(value, Formatted):
            cell = WriteOnlyCell(sheet, value.value)  # type: ignore[arg-type]
            cell.number_format = value.number_format
            return cell
        if _has_cell_type(value):
            return value
        if not (text := _escaped(cell_text(value))):
            return None
        if len(text) > MAX_CELL:
            text, cut = text[: MAX_CELL - len(_CUT)] + _CUT, cut + 1
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # or openpyxl would store =1+1 as a formula
        return cell

    rows: Iterable[Iterable[Any]] = ((*cells, *added) for _, cells, added in table.rows())
    for row in chain([table.headings], rows):
        sheet.append(list(map(stored, row)))
    book.save(file)
    if cut:
        table.warn(
            f"{formatting.counted(cut, 'cell')} had to be cut to {MAX_CELL:,} characters. Another "
            "ending of -o, such as .csv, gives them whole, and costs no request"
        )


def _has_cell_type(value: object) -> bool:
    """Whether a workbook can hold the value exactly, other than as text."""
    if isinstance(value, int | float):
        return -_LARGEST < value < _LARGEST
    if isinstance(value, Decimal):
        return value.is_finite() and len(value.as_tuple().digits) <= _DIGITS
    return isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)


def _escaped(text: str) -> str:
    text = text if text.isascii() else text.encode(errors="replace").decode()
    return _NEEDS_ESCAPE.sub(lambda it: f"_x{ord(it[0]):04X}_", text)

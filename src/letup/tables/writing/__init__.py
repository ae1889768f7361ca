"""Writes a table that was read, with more columns, in the format that a file's ending names.

The cells that were read stay as they are. The added ones come from a server, so none is a formula.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import IO

from letup.errors import InputError
from letup.tables.binary import missing_extra
from letup.tables.parquet import PARQUET_EXTRA
from letup.tables.workbook import XLSX_EXTRA
from letup.tables.writing.extended import ExtendedRow, ExtendedTable, RawJson
from letup.tables.writing.parquet import write_parquet
from letup.tables.writing.text import write_csv, write_json_lines, write_tsv
from letup.tables.writing.workbook import write_workbook

Writer = Callable[[IO[bytes], ExtendedTable], None]

WRITERS: dict[str, Writer] = {
    ".csv": write_csv,
    ".tsv": write_tsv,
    ".xlsx": write_workbook,
    ".parquet": write_parquet,
}
"""The writer for each ending. Any other ending means JSON Lines."""

_EXTRAS = {".xlsx": XLSX_EXTRA, ".parquet": PARQUET_EXTRA}


def writer_for(ending: str) -> Writer:
    """The writer of a format. Raises `InputError` if its library is missing."""
    if (extra := _EXTRAS.get(ending)) and not find_spec(extra[1]):
        raise InputError(missing_extra(*extra))
    return WRITERS.get(ending, write_json_lines)


__all__ = ["WRITERS", "ExtendedRow", "ExtendedTable", "RawJson", "Writer", "writer_for"]

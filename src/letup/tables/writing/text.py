"""Writes CSV, TSV and JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from letup.tables.cells import as_cell, cell_text, without_formula
from letup.tables.writing.extended import ExtendedTable, RawJson, without_format

_ACTIVE_FORMULA = re.compile(r"\s*+(?:=|[-+@][^\n]*[(|])")
"""Text that would run as a formula. A cell such as `+49 30 1234` or `@ana` would not."""


@contextmanager
def _as_text(file: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    text = io.TextIOWrapper(file, encoding, errors="replace", newline="")
    yield text
    text.detach()


def _write_delimited(separator: str, file: IO[bytes], table: ExtendedTable) -> None:
    is_csv = table.source.is_csv
    with _as_text(file, "utf-8-sig") as text:  # Excel takes a file for UTF-8 only with this mark
        writer = csv.writer(text, delimiter=separator)
        writer.writerow(table.headings if is_csv else map(_kept_as_text, table.headings))
        writer.writerows(
            [
                *(cells if is_csv else map(_kept_as_text, cells)),
                *(without_formula(it) if type(it) is str else cell_text(it) for it in added),
            ]
            for _, cells, added in table.rows()
        )


write_csv, write_tsv = partial(_write_delimited, ","), partial(_write_delimited, "\t")


def _kept_as_text(cell: object) -> str:
    """The text of an input's cell that was no formula, with an apostrophe if it would be one."""
    text = cell_text(cell)
    return f"'{text}" if isinstance(cell, str) and _ACTIVE_FORMULA.match(text) else text


def write_json_lines(file: IO[bytes], table: ExtendedTable) -> None:
    keys = [f"{json.dumps(it)}: " for it in table.keys]
    with _as_text(file, "utf-8") as text:
        for _, cells, added in table.rows():
            members = zip(keys, map(_json, (*cells, *added)), strict=True)
            text.write(f"{{{', '.join(map(''.join, members))}}}\n")


_encode = json.JSONEncoder(default=cell_text, allow_nan=False).encode


def _json(cell: object) -> str:
    if isinstance(cell, RawJson):
        return cell
    value = as_cell(without_format(cell))
    try:
        return _encode(value)
    except ValueError:  # JSON has no infinity
        return _encode(cell_text(value))

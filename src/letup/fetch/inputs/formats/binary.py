"""Reads Parquet files and Excel workbooks, each through a library that is an extra."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from typing import IO, Any

from letup.errors import quoted
from letup.fetch.inputs.formats.records import Record, rows_of_records
from letup.fetch.inputs.formats.rows import Line, ListFormat, NoUrls, Row, Unreadable, listed
from letup.fetch.inputs.formats.tables import rows_of_text

_BATCH_ROWS = 1000
_BUFFER = 1 << 20
_DIGEST_SIZES = (16, 20, 32)
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_STATED_COLUMNS = 100  # a sheet may state thousands that hold only a style


def rows_of_binary(signature: bytes, stream: IO[bytes], form: ListFormat) -> Iterator[Row]:
    """Yields the rows of a file that starts with a signature in `READERS`.

    Both formats keep their index at the end, so a stream that cannot seek is copied first.
    """
    if stream.seekable():
        yield from READERS[signature](stream, form)
        return
    from shutil import copyfileobj
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        copyfileobj(stream, file)
        file.seek(0)
        yield from READERS[signature](file, form)


@contextmanager
def _reading(kind: str, package: str, extra: str) -> Iterator[None]:
    """Explains a missing library, and the many kinds of error that a damaged file gives."""
    try:
        yield
    except ImportError:
        raise Unreadable(
            f"{kind} needs the extra letup[{extra}]: run pip install {package}"
        ) from None
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"it is damaged, or is not {kind}: {quoted(str(error), 200)}") from None


def _parquet_rows(file: IO[bytes], form: ListFormat) -> Iterator[Row]:
    return rows_of_records(_parquet_records(file), form)


def _parquet_records(file: IO[bytes]) -> Iterator[Record]:
    number = 0
    with _reading("a Parquet file", "pyarrow", "parquet"):
        from pyarrow import parquet

        table = parquet.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False)
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            size = batch.nbytes // max(batch.num_rows, 1)
            for values in zip(*map(_values, batch.columns), strict=True):
                number += 1
                yield number, dict(zip(batch.schema.names, values, strict=True)), size


def _values(column: Any) -> list[object]:
    import pyarrow

    if pyarrow.types.is_temporal(column.type):  # Python's own types cannot hold every time
        column = column.cast(pyarrow.string())
    values = column.to_pylist()
    if pyarrow.types.is_binary(column.type) or pyarrow.types.is_large_binary(column.type):
        return [None if value is None else _as_text(value) for value in values]
    return list(values)


def _as_text(value: bytes) -> str:
    """Decodes text that an older writer stored as bytes. Other bytes become hexadecimal."""
    if len(value) in _DIGEST_SIZES and _CONTROL.search(value):  # it may be valid UTF-8 by chance
        return value.hex()
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _workbook_rows(file: IO[bytes], form: ListFormat) -> Iterator[Row]:
    from zipfile import ZipFile

    with _reading("an xlsx workbook", "openpyxl", "xlsx"):
        if "[Content_Types].xml" not in ZipFile(file).namelist():
            raise Unreadable(
                "it is a zip file, and not an xlsx workbook: unpack it, or save it as CSV"
            )
        from openpyxl import load_workbook

        book = load_workbook(file, read_only=True)
    # openpyxl gives either formulas or their values, so a workbook with formulas is read twice.
    values = cache(lambda: load_workbook(file, read_only=True, data_only=True))
    with closing(book):
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if form.sheet is not None and form.sheet not in sheets:
            raise Unreadable(f"it has no sheet {quoted(form.sheet)}, only {listed(list(sheets))}")
        form = form._replace(quotes=True)
        found = {}
        for title in sheets if form.sheet is None else [form.sheet]:
            lines = _sheet_lines(sheets[title], values, form)
            rows = rows_of_text(lines, form, read_ahead=False)
            try:
                found[title] = chain([next(rows)], rows)
            except (NoUrls, StopIteration):
                continue
            except Unreadable as reason:
                raise Unreadable(f"in sheet {quoted(title)} (see --sheet), {reason}") from None
        if len(found) > 1:
            raise Unreadable(
                f"several sheets hold URLs ({listed(list(found))}): choose one with --sheet"
            )
        if not found:
            raise Unreadable("no cell's text begins with http:// or https://")
        yield from found.popitem()[1]


def _sheet_lines(sheet: Any, values: Callable[[], Any], form: ListFormat) -> Iterator[Line]:
    """A sheet as lines of TSV, so that its title and header are found as in any other table."""
    width = min(sheet.max_column or 0, _STATED_COLUMNS)
    computed = None
    with _reading("an xlsx workbook", "openpyxl", "xlsx"):
        for number, row in _sheet_rows(sheet):
            texts = [cell.value for cell in row]
            if any(cell.data_type == "f" for cell in row):
                computed = computed or _sheet_rows(values()[sheet.title])
                results = next(cells for at, cells in computed if at == number)
                texts = _results(number, row, results, form)
            cells = [_cell(text) for text in texts]
            while cells and not cells[-1]:
                cells.pop()
            width = max(width, len(cells))
            yield number, "\t".join(cells + [""] * (width - len(cells)))


def _sheet_rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some writers state too few rows, and the rest would be lost
    return enumerate(sheet.iter_rows(), 1)


def _results(number: int, row: Any, results: Any, form: ListFormat) -> list[object]:
    """The values of a row that has formulas. A workbook that a program wrote may lack them."""
    texts = [result.value for result in results]
    for cell, result in zip(row, results, strict=True):
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            form.warn(
                "formulas",
                f"line {number} has a formula with no saved value, which is read as empty; "
                "open the workbook in a spreadsheet program, and save it",
            )
            return texts if any(texts) else ["#N/A"]  # so that the row fails, and is not blank
    return texts


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[\t\r\n",;|#]', text) else text


READERS: dict[bytes, Callable[[IO[bytes], ListFormat], Iterator[Row]]] = {
    b"PAR1": _parquet_rows,
    b"PK\x03\x04": _workbook_rows,
}
"""The reader for a file's first four bytes."""

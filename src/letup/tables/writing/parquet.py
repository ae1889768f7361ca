"""Writes Parquet. A column that was read from Parquet keeps its type, and others get the best."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import islice
from typing import IO, Any

from letup.tables.cells import cell_text
from letup.tables.parquet import batches
from letup.tables.writing.extended import ExtendedRow, ExtendedTable, without_format

_BATCH_ROWS = 200
_GROUP_BYTES = 16_000_000
_EXACT_IN_FLOAT, _INT64 = 2**53, 2**63


def write_parquet(file: IO[bytes], table: ExtendedTable) -> None:
    import pyarrow
    from pyarrow import parquet

    source = table.source.parquet
    kept = list(source.schema_arrow) if source else []

    def new_cells(row: ExtendedRow) -> list[object]:
        return list(map(without_format, (*row[1], *row[2])[len(kept) :]))

    kinds: list[set[str]] = [set() for _ in table.keys[len(kept) :]]
    for row in table.rows():
        for seen, cell in zip(kinds, new_cells(row), strict=True):
            seen.add(_kind(cell))
    types = [_type(it - {"NoneType"}) for it in kinds]
    schema = pyarrow.schema([*kept, *zip(table.keys[len(kept) :], types, strict=True)])
    with parquet.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for columns, rows in _beside_source(source, table.rows()):
            columns += map(_array, zip(*map(new_cells, rows), strict=True), types)
            group.append(pyarrow.record_batch(columns, schema=schema))
            if (size := size + group[-1].nbytes) > _GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))


def _beside_source(
    source: Any, rows: Iterator[ExtendedRow]
) -> Iterator[tuple[list[Any], list[ExtendedRow]]]:
    """Yields batches of rows, each with its columns from the Parquet `source` if there is one."""
    if source is None:
        while some := list(islice(rows, _BATCH_ROWS)):
            yield [], some
        return
    row, first = next(rows, None), 1
    for batch in batches(source):
        some = []
        while row and row[0] < first + batch.num_rows:  # a shard has only some of the rows
            some.append(row)
            row = next(rows, None)
        if some:
            is_whole = len(some) == batch.num_rows
            yield (batch if is_whole else batch.take([it[0] - first for it in some])).columns, some
        first += batch.num_rows


def _kind(cell: object) -> str:
    if type(cell) is int and abs(cell) > _EXACT_IN_FLOAT:
        return "large int" if abs(cell) < _INT64 else "str"
    if isinstance(cell, list):
        return "list of " + ", ".join(sorted(set(map(_kind, cell))))
    if isinstance(cell, datetime):
        return "datetime in a zone" if cell.tzinfo else "datetime"
    return "date" if isinstance(cell, date) else type(cell).__name__


def _type(kinds: set[str]) -> Any:
    """The first type that holds cells of these kinds exactly, or else text."""
    import pyarrow as pa

    choices = [
        ({"str"}, pa.string()),
        ({"bool"}, pa.bool_()),
        ({"int", "large int"}, pa.int64()),
        ({"int", "float"}, pa.float64()),
        ({"date"}, pa.date32()),
        ({"datetime"}, pa.timestamp("us")),
        ({"datetime in a zone"}, pa.timestamp("us", "UTC")),
        ({"list of ", "list of int"}, pa.list_(pa.int64())),
        ({f"list of {it}" for it in ("", "int", "float", "float, int")}, pa.list_(pa.float64())),
    ]
    return next((it for holds, it in choices if kinds <= holds), pa.string())


def _array(cells: Sequence[object], column_type: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_string(column_type):
        cells = [it if it is None else cell_text(it).encode(errors="replace") for it in cells]
    return pyarrow.array(cells, column_type)

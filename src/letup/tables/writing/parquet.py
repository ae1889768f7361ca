"""Writes Parquet. Columns from Parquet keep their types, and the others' types are inferred."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import IO, Any

from letup.tables.cells import cell_text
from letup.tables.parquet import batches
from letup.tables.writing.extended import ExtendedRow, ExtendedTable, without_format

_BATCH_ROWS, _BATCH_SIZE = 1000, 1_000_000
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
        yield from (([], some) for some in _in_batches(rows))
        return
    sources, batch, first = batches(source), None, 1
    for some in _in_batches(rows):
        while some:
            while batch is None or some[0][0] >= first + batch.num_rows:
                batch, first = next(sources), first + (batch.num_rows if batch else 0)
            # A shard has only some of the source's rows.
            places = [line - first for line, _, _ in some if line - first < batch.num_rows]
            yield [_taken(column, places) for column in batch.columns], some[: len(places)]
            some = some[len(places) :]


def _taken(column: Any, places: list[int]) -> Any:
    import pyarrow

    if places[-1] - places[0] < len(places):
        return column.slice(places[0], len(places))
    return pyarrow.concat_arrays([column.slice(it, 1) for it in places])  # `take` lacks some types


def _in_batches(rows: Iterator[ExtendedRow]) -> Iterator[list[ExtendedRow]]:
    some, size = [], 0
    for row in rows:
        some.append(row)
        size += sum(len(it) for it in (*row[1], *row[2]) if isinstance(it, str | list))
        if len(some) == _BATCH_ROWS or size > _BATCH_SIZE:
            yield some
            some, size = [], 0
    if some:
        yield some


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

"""Reads a Parquet file, a few megabytes at a time."""

from collections.abc import Iterator
from typing import IO, Any

from letup.tables.binary import explained
from letup.tables.cells import cell_text
from letup.tables.json_records import Record

PARQUET_EXTRA = ("a Parquet file", "pyarrow", "parquet")

_BUFFER = 1 << 20
_BATCH_BYTES, _BATCH_ROWS = 4_000_000, 200
_SAMPLE_ROWS = 8


def open_parquet(file: IO[bytes]) -> Any:
    """Opens pyarrow's reader. Raises `Unreadable`."""
    with explained(*PARQUET_EXTRA):
        from pyarrow import parquet

        return parquet.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False)


def batches(table: Any) -> Iterator[Any]:
    """Yields the record batches. Its first rows show their size, which compression hides."""
    sample = next(table.iter_batches(_SAMPLE_ROWS, use_threads=False), None)
    if sample is not None:
        rows = _BATCH_BYTES * sample.num_rows // (sample.nbytes + 1)
        yield from table.iter_batches(min(max(rows, 1), _BATCH_ROWS), use_threads=False)


def parquet_rows(table: Any) -> Iterator[tuple[int, tuple[object, ...], int]]:
    """Yields each row's number, its cells, and roughly their bytes."""
    number = 0
    with explained(*PARQUET_EXTRA):
        for batch in batches(table):
            size = batch.nbytes // max(batch.num_rows, 1)
            for values in zip(*map(_values, batch.columns), strict=True):
                number += 1
                yield number, values, size


def parquet_records(file: IO[bytes]) -> Iterator[Record]:
    table = open_parquet(file)
    names = table.schema_arrow.names
    for number, values, size in parquet_rows(table):
        yield number, dict(zip(names, values, strict=True)), size


def _values(column: Any) -> list[object]:
    import pyarrow
    from pyarrow import types

    if types.is_temporal(column.type):  # Python's own types cannot hold every time
        column = column.cast(pyarrow.string())
    elif types.is_float32(column.type):  # or 0.1 would be 0.10000000149
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    return [cell_text(it) if isinstance(it, bytes) else it for it in column.to_pylist()]

"""A table that is being read, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class TableRow(NamedTuple):
    """One row. `cells` may lack the last columns. A `problem` makes its wanted cells unusable."""

    line: int
    cells: Sequence[object]
    problem: str = ""


@dataclass
class Table:
    """The headings and the rows.

    Attributes:
        headings: More may be added while the rows are read, as for a new key in JSON.
        places: The index of each wanted column.
        is_csv: Whether it is CSV or TSV, in which a cell that looks like a formula is one.
        parquet: pyarrow's reader, if it is Parquet.
    """

    headings: list[str]
    places: list[int]
    rows: Iterator[TableRow]
    is_csv: bool = False
    parquet: Any = None

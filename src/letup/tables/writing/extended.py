"""A table that was read, with the columns that are added to it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from letup.tables.cells import Formatted
from letup.tables.columns import distinct
from letup.tables.table import Table

ExtendedRow = tuple[int, Sequence[object], Sequence[object]]
"""A row's line, a cell for each of the table's headings, and one for each added column."""


class RawJson(str):
    """JSON that is written as it is, since parsing it would round a number with many digits."""


class ExtendedTable(NamedTuple):
    """What a writer needs. `rows` may be called twice, and `warn` is told what did not fit."""

    source: Table
    added: list[str]
    rows: Callable[[], Iterator[ExtendedRow]]
    warn: Callable[[str], object]

    @property
    def headings(self) -> list[str]:
        return [*self.source.headings, *self.added]

    @property
    def keys(self) -> list[str]:
        """The headings, for a format in which none may be empty or repeated."""
        return distinct(self.headings)


def without_format(cell: object) -> object:
    """A cell for a format that has types, but no number formats."""
    if isinstance(cell, Formatted):
        is_plain = cell.number_format == "General" and isinstance(cell.value, int | float)
        return cell.value if is_plain else cell.text
    return cell

"""Opens the input, whichever kind it is, as requests and as the table that the results extend."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from letup.batch.headers import is_credential
from letup.batch.text_files import source_name
from letup.errors import InputError
from letup.send.inputs.destinations import Destinations
from letup.send.inputs.lines import BODIES, Line, LineParser, checked_start, read_lines
from letup.send.inputs.rows import RowParser
from letup.send.options import SendOptions
from letup.tables.cells import as_json
from letup.tables.json_records import is_too_deep
from letup.tables.reading import open_table
from letup.tables.records import Columns, records_of_program, table_of_records
from letup.tables.table import Table
from letup.tables.text import Unreadable

Rows = str | os.PathLike[str] | Iterable[Mapping[str, object]]
KeepRow = Callable[[int, Sequence[object]], object]

TABLE = "table"
"""The form of an input that fills a template."""


class OpenInput(NamedTuple):
    """An open input. `form` gives `TABLE`, or what its lines are once the first has been read."""

    name: str
    lines: Iterator[Line]
    table: Table
    form: Callable[[], str | None]
    destinations: Destinations


@contextmanager
def open_source(rows: Rows, options: SendOptions, keep: KeepRow | None) -> Iterator[OpenInput]:
    """Opens a file, or a program's rows. `keep` is given each row's cells as it is read.

    Raises:
        InputError: Here or from its lines, if the input cannot be used.
    """
    name, verb = "rows", "use"
    if isinstance(rows, str | os.PathLike):
        name, verb = source_name(os.fspath(rows)), "read"
    has_credential = any(map(is_credential, options.headers))
    destinations = Destinations(options.url, options.allow_origin, has_credential=has_credential)
    try:
        with ExitStack() as stack:
            if options.columns:
                table = _table(rows, options, stack)
                templates = options.url_template, options.body
                filler = RowParser(table, options.method, *templates, destinations)
                lines = _lines_of_table(table, filler, keep)
                yield OpenInput(name, lines, table, lambda: TABLE, destinations)
                return
            parser, columns = LineParser(destinations, options.form, options.method), Columns()
            lines = _lines(rows, options, parser)
            if keep:
                lines = _keeping_fields(lines, parser, columns, keep)
            table = Table(columns.headings, [], iter(()))
            yield OpenInput(name, lines, table, lambda: parser.form, destinations)
    except Unreadable as reason:
        raise InputError(f"cannot {verb} {name}: {reason}") from None


def _table(rows: Rows, options: SendOptions, stack: ExitStack) -> Table:
    if isinstance(rows, str | os.PathLike):
        choices = options.encoding, options.sheet, options.quotes
        return stack.enter_context(open_table(os.fspath(rows), options.columns, *choices))
    return table_of_records(records_of_program(rows), options.columns)


def _lines_of_table(table: Table, parser: RowParser, keep: KeepRow | None) -> Iterator[Line]:
    for row in table.rows:
        if keep:
            keep(row.line, row.cells)
        yield parser.parse(row)


def _lines(rows: Rows, options: SendOptions, parser: LineParser) -> Iterator[Line]:
    if isinstance(rows, str | os.PathLike):
        return read_lines(os.fspath(rows), options.encoding, parser)
    records = records_of_program(rows)
    return checked_start((parser.parse(place, as_json(it)) for place, it, _ in records), "rows")


def _keeping_fields(
    lines: Iterator[Line], parser: LineParser, columns: Columns, keep: KeepRow
) -> Iterator[Line]:
    """Gives each line its cells: its number, id and metadata, and the fields of a body."""
    for line in lines:
        notes = {"custom_id": line.custom_id, "metadata": line.metadata}
        cells = {"line": line.number, **{name: json.loads(it) for name, it in notes.items() if it}}
        if parser.form == BODIES and line.body.startswith("{"):
            cells |= json.loads(line.body)
        keep(line.number, columns.cells({k: v for k, v in cells.items() if not is_too_deep(v)}))
        yield line

"""Reads rows from list files, standard input, single URLs, or a program's own iterable."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from letup.batch.text_files import STDIN, ReadError, source_name
from letup.batch.urls import is_url
from letup.errors import InputError
from letup.fetch.inputs.formats import ListFormat, Row, Unreadable, open_list, read_rows
from letup.fetch.inputs.formats.records import rows_of_records
from letup.fetch.inputs.report_columns import PREVIOUS, WIDENED
from letup.redaction import without_url_secrets

StrPath = str | os.PathLike[str]
Rows = Iterator[tuple[str, Row]]
"""Pairs of a source's name and a row."""
Warn = Callable[[str], object]

MAX_WARNINGS = 5
"""Warnings of one kind that a list gets in full. The rest are counted."""


def ignore(warning: str) -> None:
    """Drops a warning, as for a list that will be read again."""


def are_files(lists: Sequence[StrPath]) -> bool:
    """Whether every list is a regular file or a URL, and so is sure to end."""
    return all(is_url(name) or _is_file(name) for name in (os.fspath(n) for n in lists))


def _is_file(name: str) -> bool:
    return name != STDIN and os.path.isfile(name)  # noqa: PTH113 - unlike Path.is_file, it never raises


def report_overwrites(report: Path, name: str) -> bool:
    """Whether the report, or one of the files that it keeps beside it, is the file `name`."""
    path = os.path.realpath(report)
    return any(_is_same_file(Path(path + suffix), name) for suffix in ("", PREVIOUS, WIDENED))


def _is_same_file(path: Path, name: str) -> bool:
    try:
        listed = os.fstat(sys.stdin.fileno()) if name == STDIN else Path(name).stat()
        return os.path.samestat(path.stat(), listed)
    except (OSError, ValueError):
        return False


def from_lists(lists: Sequence[StrPath], form: ListFormat, report: Path | None, warn: Warn) -> Rows:
    """Yields the rows of each list. A list that cannot be opened raises before the first row."""
    names = [os.fspath(name) for name in lists]
    for name in names:
        if report is not None and report_overwrites(report, name):
            source = "on stdin" if name == STDIN else name
            raise InputError(f"the report would overwrite the list {source}: give it another name")
    for name in names[1:]:
        # A pipe can be read only once.
        if _is_file(name) or not (name == STDIN or os.access(name, os.F_OK)):
            next(_from_list(name, 0, form, ignore), None)
    for place, name in enumerate(names, 1):
        yield from _from_list(name, place, form, warn)


def from_program(items: Iterable[str | Mapping[str, object]], form: ListFormat, warn: Warn) -> Rows:
    if isinstance(items, Mapping) or hasattr(items, "columns"):  # these yield keys, not rows
        raise InputError("urls must yield URLs or rows: pass one column, or a list of records")
    records = ((place, item, 0) for place, item in enumerate(items, 1))
    try:
        with _warning_of("urls", form, warn) as form:
            yield from (("urls", row) for row in rows_of_records(records, form))
    except Unreadable as reason:
        raise InputError(f"cannot use urls: {reason}") from None


@contextmanager
def _warning_of(source: str, form: ListFormat, warn: Warn) -> Iterator[ListFormat]:
    """Gives `form` a `warn` that names the source, and that does not flood the screen."""
    counts: Counter[str] = Counter()

    def add(kind: str, text: str) -> None:
        counts[kind] += 1
        if counts[kind] <= MAX_WARNINGS:
            warn(f"{source}: {text}")

    yield form._replace(warn=add)
    for kind, count in counts.items():
        if count > MAX_WARNINGS:
            warn(f"{source}: {count - MAX_WARNINGS:,} more warnings about {kind} are not shown")


def _from_list(name: str, place: int, form: ListFormat, warn: Warn) -> Rows:
    if is_url(name):
        yield "argument", Row(place, name)
        return
    source, line = without_url_secrets(source_name(name)), 0
    try:
        with (
            open_list(name, form) as text,
            _warning_of(source, form, warn) as form,
        ):
            for row in read_rows(text, form):
                line = row.line
                yield source, row
    except (Unreadable, ReadError) as error:
        reason = error.reason if isinstance(error, ReadError) else error
        if not line:
            if "://" in name:
                reason = "only http and https URLs are fetched"
            raise InputError(f"cannot read {source}: {reason}") from None
        # The rows so far are valid, so only the rest of the list fails.
        yield source, Row(line + 1, "", problem=f"the rest of the list cannot be read: {reason}")

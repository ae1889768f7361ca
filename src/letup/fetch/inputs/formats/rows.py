"""Defines a row, and finds the column that holds its URL."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from letup.batch.urls import is_url
from letup.errors import quoted
from letup.tables.text import COMMENT_PREFIXES, Unreadable, listed, shown

_CELL_ERROR = re.compile(r"#(?:N/A\b|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!|NAME\?)")
_URL_HEADING = re.compile(r"(?:url|uri|link|href|src|image|photo|picture)s?$", re.I)


class NoUrls(Unreadable):
    """A text holds no URL at all."""


class ListFormat(NamedTuple):
    """The user's choices on how to read a list. `download` documents them.

    `warn` takes the kind and the text of a warning about something that was assumed or left out.
    """

    column: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    warn: Callable[[str, str], object] = lambda kind, text: None


class Row(NamedTuple):
    """One row of a list. `columns` omit the URL, and `size` is the length of its source text."""

    line: int
    url: str
    columns: Mapping[str, object] | None = None
    size: int = 0
    problem: str | None = None


def is_comment(line: str) -> bool:
    """Whether a line is a comment. A spreadsheet's error, such as `#N/A`, is a row with no URL."""
    return line.startswith(COMMENT_PREFIXES) and not _CELL_ERROR.match(line)


def is_url_heading(heading: str, column: str | None) -> bool:
    """Whether a heading ends in a word such as `url` or `image`, or is the chosen `column`."""
    heading = heading.strip()
    return bool(_URL_HEADING.search(heading[-9:])) or heading.lower() == (column or "\n").lower()


def url_column(names: Sequence[str], values: Sequence[object], column: str | None) -> int:
    """The index of the URL column, from the column names and the first row that has a URL."""
    lowered = [name.strip().lower() for name in names]
    if column is not None:
        if column.strip().lower() in lowered:
            return lowered.index(column.strip().lower())
        if column in map(str, range(1, len(names) + 1)):
            return int(column) - 1
        raise Unreadable(f"it has no column {quoted(column)}, only {listed(names)}")
    holding = [
        place
        for place, value in enumerate(values[: len(names)])
        if isinstance(value, str) and is_url(value.strip())
    ]
    if lowered.count("url") == 1:
        return lowered.index("url")
    # A column of URLs may happen to be empty in this row.
    holding += [
        place
        for place, (name, value) in enumerate(zip(names, values, strict=False))
        if value in ("", None) and is_url_heading(name, None)
    ]
    if len(holding) == 1:
        return holding[0]
    if not holding:
        raise Unreadable(f"none of its columns holds an http or https URL: {listed(names)}")
    several = listed([names[place] for place in sorted(holding)])
    raise Unreadable(f"several columns hold URLs ({several}): choose one with --column")


def warn_left_out(form: ListFormat, line: int, column: str) -> None:
    form.warn(
        "other URLs",
        f"line {line} also has URLs in {shown(column, 60)}, which are left out; "
        "--column chooses the URLs to fetch",
    )

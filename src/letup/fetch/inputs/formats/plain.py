"""Parses a list of one URL a line, where aria2's indented options may follow each URL."""

import re
from collections.abc import Iterator
from contextlib import suppress

from letup.batch.text_files import PADDING
from letup.batch.urls import INVISIBLE, BadRow, address, is_url
from letup.fetch.inputs.formats.rows import ListFormat, Row, is_comment
from letup.fetch.inputs.names import name_in
from letup.tables.text import Line

_OPTION = re.compile(r"[ \t]++([a-z][a-z0-9-]*+)=(.*)")
_USED_OPTIONS = ("out", "dir", "checksum")
_TOO_LATE = "this aria2 option came too late on a pipe: save the list to a file"
_BLANK = PADDING + INVISIBLE


def is_aria2(first: str, start: str) -> bool:
    """Whether the `first` line is a URL, and the list's `start` has a URL with an option below."""
    entry = rf'^\ufeff?[a-z]++:[^"\n]*+\n{_OPTION.pattern}'
    return bool(re.match(r"\s*[a-z]++:[/?]", first) and re.search(entry, start, re.M))


def rows_of_lines(lines: Iterator[Line], form: ListFormat, *, read_ahead: bool) -> Iterator[Row]:
    """Yields a row for each URL. With `read_ahead`, it waits for any options below it."""
    held: Row | None = None
    options: dict[str, str] = {}
    ignored: set[str] = set()
    try:
        for number, line in lines:
            if line.startswith((" ", "\t")) and (option := _OPTION.match(line)):
                name = option[1]
                if held is None:
                    yield Row(number, "", problem="no URL in this row" if read_ahead else _TOO_LATE)
                elif name in _USED_OPTIONS:
                    options[name] = option[2].strip()
                elif name not in ignored:
                    ignored.add(name)
                    form.warn("aria2 options", f"line {number}: aria2's option {name} is ignored")
                continue
            text = line.strip(PADDING)
            if text.startswith('"') and text.endswith('"'):
                text = text[1:-1].replace('""', '"').strip()
            if is_comment(text) or not text.strip(_BLANK):
                continue
            if "\t" in text and all(map(is_url, mirrors := re.split(r"\t+", text))):
                form.warn("mirrors", f"line {number} lists mirrors, and only the first is used")
                text = mirrors[0]
            if not read_ahead:
                yield Row(number, text)
                continue
            if held is not None:
                yield _with_options(held, options) if options else held
            held, options = Row(number, text), {}
    except Exception:
        if held is not None:  # the list breaks off, and the rows so far are valid
            yield _with_options(held, options)
        raise
    if held is not None:
        yield _with_options(held, options)


def _with_options(row: Row, options: dict[str, str]) -> Row:
    """Turns aria2's options into the columns that mean the same."""
    columns = {}
    if options.get("out") or options.get("dir"):
        with suppress(BadRow):  # it is raised again when the row is validated
            name = options.get("out") or name_in(address(row.url).canonical)
            columns["name"] = f"{options.get('dir', '')}/{name}".removeprefix("/")
    if checksum := options.get("checksum"):
        columns["checksum"] = checksum
    return row._replace(columns=columns or None, size=sum(map(len, columns.values())))

"""Parses JSON Lines, and JSON arrays of any length, one record at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO

from letup.batch.text_files import PADDING
from letup.tables.text import COMMENT_PREFIXES, MAX_LINE, Unreadable, check_decoded

MAX_DEPTH = 100

_CHUNK = 65_536
_ARRAY = re.compile(r'\[\s*+(?:["{\[\]0-9]|null|$)')  # and not a heading in brackets
_ROWS = re.compile(r'://|\{\s*"')
_TOO_DEEP = f"JSON nested more than {MAX_DEPTH} deep"
_BETWEEN_FENCES = re.compile(r"`++[^`]*+(?:`{1,2}+[^`]++)*+```\w*+\s*+(?=\[)")
_SPACE = re.compile(r"\s*")
# NaN, as Python and pandas write it, is a missing value.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)

Record = tuple[int, object, int]
"""A line number, a value or the `ValueError` that stands in for it, and the length of its text."""


def json_lines(lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    for number, line in lines:
        text = line.strip().lstrip("\N{BYTE ORDER MARK}")
        if not text or text.startswith(COMMENT_PREFIXES):
            continue
        if text == "{":
            raise Unreadable(f"line {number} opens an object: give an array, or an object a line")
        value: object
        try:
            value, end = _DECODER.raw_decode(text)
            if text[end:] not in ("", ","):
                value = ValueError("not valid JSON")
            elif _too_deep(value, text):
                value = ValueError(_TOO_DEEP)
        except RecursionError:
            value = ValueError(_TOO_DEEP)
        except ValueError:
            value = ValueError("not valid JSON")
        yield number, value, len(text)


def json_array(text: IO[str], lines_above: int, first: str) -> Iterator[Record] | None:
    """The items of an array, or `None` if the `first` line, which has been read, starts none."""
    if not _ARRAY.match(first := first.lstrip(PADDING)):
        return None
    rest = iter(partial(text.read, _CHUNK), "")
    return _items(_JsonWindow(chain(["\n" * lines_above, first], rest)))


def _items(window: "_JsonWindow") -> Iterator[Record]:
    while mark := window.next_mark():
        if mark == "`":
            if not window.skip_to_next_fence():
                return
            continue
        window.step_over("[")
        while window.next_mark() != "]":
            yield window.item()
            if window.next_mark() != "]":
                window.step_over(",")
        window.step_over("]")


class _JsonWindow:
    """The part of a long JSON text that is in memory, and the position in it."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at, self._line = "", 0, 1

    def next_mark(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._move(space.end())
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def skip_to_next_fence(self) -> bool:
        """Goes from a closing code fence to the content of the next. Raises if rows lie between."""
        while len(self._text) - self._at <= MAX_LINE and self._extend():
            pass
        end = _BETWEEN_FENCES.match(self._text, self._at)
        stop = end.end() if end else len(self._text)
        if _ROWS.search(self._text, self._at, stop):
            raise Unreadable(f"there are more rows after the array that ends at line {self._line}")
        self._move(stop)
        return end is not None

    def step_over(self, mark: str) -> None:
        if self.next_mark() != mark:
            raise self._invalid()
        self._at += 1

    def item(self) -> Record:
        while True:
            try:
                with suppress(ValueError):
                    value, end = _DECODER.raw_decode(self._text, self._at)
                    # A number at the edge may continue in the next piece.
                    if not isinstance(value, int | float) or len(self._text) - end > 2:
                        break
                    if not self._extend():
                        break
                    continue
            except RecursionError:
                raise Unreadable(f"line {self._line} has {_TOO_DEEP}") from None
            if len(self._text) - self._at > MAX_LINE:
                raise self._invalid(f", or an item of over {MAX_LINE:,} characters")
            if not self._extend():
                raise self._invalid()
        if _too_deep(value, self._text[self._at : end]):
            raise Unreadable(f"line {self._line} has {_TOO_DEEP}")
        check_decoded(self._line, self._text[self._at : end])
        record = self._line, value, end - self._at
        self._move(end)
        return record

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        piece = next(self._pieces, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None

    def _invalid(self, otherwise: str = "") -> Unreadable:
        return Unreadable(f"line {self._line} has JSON that is not valid or cut short{otherwise}")


def _too_deep(value: object, text: str) -> bool:
    return text.count("[") + text.count("{") > MAX_DEPTH and is_too_deep(value)


def is_too_deep(value: object) -> bool:
    """Whether parsed JSON has more than `MAX_DEPTH` levels, and so cannot be written safely."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (nested := [it for it in level if isinstance(it, list | dict)]):
            return False
        level = [inner for it in nested for inner in (it.values() if isinstance(it, dict) else it)]
    return True

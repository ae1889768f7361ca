"""A cell's value, and the text that it shows."""

import json
import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from math import isnan
from typing import NamedTuple

FORMULA = re.compile(r"'*+(?:[\t\r\n]|\s*+[=+@＝＋－＠-])")  # noqa: RUF001
"""Matches text that a spreadsheet would evaluate, unless an apostrophe is put before it."""

_NUMBER = re.compile(r"[+-][0-9]++(?:[.,][0-9]++)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_DIGEST_SIZES = (16, 20, 32)
_EXACT_INTEGERS = 2**53
_MISSING_TYPES = ("NAType", "NaTType")  # pandas has its own


class Formatted(NamedTuple):
    """A workbook's number or date, with the `text` that its `number_format` makes of it."""

    text: str
    value: object
    number_format: str


def cell_text(value: object) -> str:
    """The text of a cell. 1.0 is 1, since an export writes ids so once one of them is missing."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, Formatted):
        return value.text
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_INTEGERS:
        return str(int(value))
    if isinstance(value, float) and isnan(value):
        return ""
    if isinstance(value, bytes):
        return _bytes_as_text(value)
    return as_json(value) if isinstance(value, bool | list | tuple | dict) else str(value)


as_json = json.JSONEncoder(ensure_ascii=False, default=cell_text).encode


def _bytes_as_text(value: bytes) -> str:
    """Decodes text that an older writer stored as bytes. Other bytes become hexadecimal."""
    if len(value) in _DIGEST_SIZES and _CONTROL_BYTE.search(value):  # it may be UTF-8 by chance
        return value.hex()
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def as_cell(value: object) -> object:
    """A program's value in the types that a cell may have. A missing one is `None`."""
    if value is None or type(value) in (str, int, bool):
        return value
    if hasattr(value, "tolist"):  # as NumPy's arrays and numbers have
        value = value.tolist()
    if type(value).__name__ in _MISSING_TYPES or (isinstance(value, float) and isnan(value)):
        return None
    if isinstance(value, Mapping):
        return {str(name): as_cell(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_cell, value))
    known = str | int | float | bytes | Decimal | date | time | timedelta
    return value if value is None or isinstance(value, known) else str(value)


def without_formula(text: str) -> str:
    """Makes text safe for a CSV file. An apostrophe stops a spreadsheet from evaluating it."""
    text = _CONTROL.sub(" ", text)
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text

"""Refuses JSON that Python would parse: NaN, and so many values that they would fill the memory."""

import re
from typing import NoReturn

MAX_BRACKETS, MAX_COMMAS = 1_000_000, 4_000_000
TOO_MANY_VALUES = f"has more than {MAX_BRACKETS:,} opening brackets or {MAX_COMMAS:,} commas"

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:[\[{:]|data:|event:|id:|retry:)")


def has_too_many_values(text: bytes) -> bool:
    """Whether the text is JSON or a stream of events, and is past a limit."""
    if len(text) <= MAX_BRACKETS or not _START.match(text):
        return False
    return text.count(b"{") + text.count(b"[") > MAX_BRACKETS or text.count(b",") > MAX_COMMAS


def refuse_constant(word: str) -> NoReturn:
    """A decoder's `parse_constant`. JSON has no NaN and no Infinity."""
    raise ValueError(f"{word} is not a JSON number")

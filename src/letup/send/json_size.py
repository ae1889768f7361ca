"""Bounds the memory that parsing JSON takes, which can be thirty times the size of its text."""

import re

MAX_BRACKETS, MAX_COMMAS = 1_000_000, 4_000_000
TOO_MANY_VALUES = f"has more than {MAX_BRACKETS:,} opening brackets or {MAX_COMMAS:,} commas"

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:[\[{:]|data:|event:|id:|retry:)")


def has_too_many_values(text: bytes) -> bool:
    """Whether the text is JSON or a stream of events, and is past a limit."""
    if len(text) <= MAX_BRACKETS or not _START.match(text):
        return False
    return text.count(b"{") + text.count(b"[") > MAX_BRACKETS or text.count(b",") > MAX_COMMAS

"""Bounds the memory that parsing JSON takes, which can be thirty times the size of its text."""

MAX_BRACKETS, MAX_COMMAS = 1_000_000, 4_000_000
TOO_MANY_VALUES = f"has more than {MAX_BRACKETS:,} opening brackets or {MAX_COMMAS:,} commas"

_OPEN = (b"{", b"[")


def has_too_many_values(text: bytes) -> bool:
    if len(text) <= MAX_BRACKETS or not text[:100].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(_OPEN):
        return False
    return sum(map(text.count, _OPEN)) > MAX_BRACKETS or text.count(b",") > MAX_COMMAS

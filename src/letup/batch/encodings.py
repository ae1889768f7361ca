"""Chooses the encoding of a user's text file."""

import codecs
from typing import cast

_BOMS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
INVALID = "\ud800"
"""Stands for bytes that `MARK_INVALID` could not decode. No decoder gives it otherwise."""
MARK_INVALID = "letup.mark"

codecs.register_error(MARK_INVALID, lambda error: (INVALID, cast(UnicodeDecodeError, error).end))


def encoding_of(start: bytes, chosen: str | None) -> str:
    """What a byte order mark at the `start` says, else the user's choice, else UTF-8."""
    for mark, encoding in _BOMS:
        if start.startswith(mark):
            return encoding
    if chosen is not None:
        return chosen
    # UTF-16 without a BOM shows as ASCII letters with a zero beside each.
    zeros = [byte == 0 for byte in start[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "utf-8-sig"

"""Parses a response's headers, which say what its file is, how long, and by what name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from letup.fetch.inputs.names import safe_part

_MEDIA_TYPE = re.compile(r"[a-z0-9!#$&^_.+-]{1,127}/[a-z0-9!#$&^_.+-]{1,127}")
_MAX_DISPOSITION = 4096  # the time to parse it grows with the square of its length


@lru_cache(maxsize=64)
def media_type(content_type: str) -> str | None:
    """`text/html` for `Text/HTML; charset=utf-8`."""
    found = _MEDIA_TYPE.match(content_type.lower())
    return found and found[0]


def content_length(header: str) -> int | None:
    """The length that a Content-Length states, or `None` if no file can have it."""
    digits = header if header.isdecimal() else header.partition(",")[0].strip()
    return (
        int(digits)
        if digits.isdecimal() and len(digits.lstrip("0")) < 19 and len(digits) < 100
        else None
    )


def server_filename(headers: Mapping[str, str]) -> str | None:
    """The name in Content-Disposition, as a browser reads it, made safe and with no folders."""
    from email.message import Message

    message = Message()
    message["content-disposition"] = headers.get("content-disposition", "")[:_MAX_DISPOSITION]
    try:
        # `get_filename` would prefer `filename` to `filename*`, which is listed last.
        name = dict(message.get_params([], "content-disposition")).get("filename", "")
    except (TypeError, ValueError):  # its numbered parts are malformed
        return None
    filename = name[2] if isinstance(name, tuple) else unquote(name, "latin-1")
    # Each character stands for a byte, and most servers mean UTF-8.
    with suppress(UnicodeError):
        filename = filename.encode("latin-1").decode()
    filename = re.split(r"[/\\]", filename)[-1].strip()
    return safe_part(filename) if filename.strip(".") else None

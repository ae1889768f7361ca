"""Parses a response's headers, which say what its file is, how long, and by what name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import unquote

from letup.fetch.inputs.names import safe_part

_MEDIA_TYPE = re.compile(r"[a-z0-9!#$&^_.+-]{1,127}/[a-z0-9!#$&^_.+-]{1,127}")
_PARAMETER = re.compile(r'(?:^|[;,])\s*+([\w*-]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^;]*+))')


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
    parameters: dict[str, str] = {}
    for name, in_quotes, bare in _PARAMETER.findall(headers.get("content-disposition", "")):
        parameters.setdefault(name.lower(), re.sub(r'\\(["\\])', r"\1", in_quotes) or bare.strip())
    if extended := re.fullmatch(
        r"(utf-8|iso-8859-1)'.*?'(.+)", parameters.get("filename*", ""), re.I
    ):
        filename = unquote(extended[2], extended[1])
    else:
        filename = unquote(parameters.get("filename", ""), "latin-1")
        try:
            filename = filename.encode("latin-1").decode()
        except UnicodeDecodeError:
            filename = parameters["filename"]
    filename = re.split(r"[/\\]", filename)[-1].strip()
    return safe_part(filename) if filename.strip(".") else None

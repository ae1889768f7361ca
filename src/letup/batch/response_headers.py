"""Parses the header lines that libcurl receives."""

from functools import lru_cache


def parse_headers(lines: list[bytes]) -> tuple[int, dict[str, str]] | None:
    """The final response's status and headers, or `None` if they have not all come.

    Names are in lower case, and the values of a repeated header are joined by commas, unless they
    are the same: a proxy may add an `ETag` that is there already.
    """
    # Lines after the last blank one are trailers, unless they start another response.
    end = len(lines)
    while end and lines[end - 1].strip():
        end -= 1
        if lines[end].startswith(b"HTTP/"):
            return None
    lines = lines[:end]
    headers = dict(map(_field, lines))
    if len(headers) < len(lines):
        headers = _with_repeats(lines)
    code = headers.get(":status", "")
    return (int(code), headers) if code.isdecimal() and int(code) >= 200 else None


def _with_repeats(lines: list[bytes]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in map(_field, lines):
        if name == ":status":  # an interim response's headers do not carry over
            headers.clear()
        if name not in headers:
            headers[name] = value
        elif name == "content-encoding" or (name != "location" and headers[name] != value):
            headers[name] += f", {value}"
    return headers


@lru_cache(maxsize=64)  # a server sends much the same lines with every response
def _field(line: bytes) -> tuple[str, str]:
    text = line.decode("latin-1")
    if text.startswith("HTTP/"):
        return ":status", text.partition(" ")[2].lstrip()[:3]
    name, _, value = text.partition(":")
    return name.rstrip().lower(), value.strip(" \t\r\n")

"""Decides whether two responses are of the same version of a file, by the rules of RFC 9110."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

from letup.fetch.inputs.spec import Version
from letup.fetch.storage.headers import media_type
from letup.http.headers.dates import http_date

_RANGE = re.compile(r"bytes[ =]([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18}|\*)", re.I | re.ASCII)
_TAG = re.compile(r"[ -~]{1,1000}")
_STRONG_TAG = re.compile(r"(?![Ww]/)[!-~]{1,1000}")


class Span(NamedTuple):
    """Bytes from `start` up to but not including `end`, of `total` if the server says."""

    start: int
    end: int
    total: int | None


def content_range(text: str) -> Span | None:
    found = _RANGE.fullmatch(text.strip())
    if not found:
        return None
    start, end = int(found[1]), int(found[2]) + 1
    total = None if found[3] == "*" else int(found[3])
    return Span(start, end, total) if start < end and (total is None or end <= total) else None


def is_piece(headers: Mapping[str, str]) -> bool:
    """Whether the body is only a part of the file. Some servers send a part with status 200."""
    span = content_range(headers.get("content-range", ""))
    if span is None or (span.start == 0 and span.total in (None, span.end)):
        return False
    # Others repeat the range that was asked for, and send the whole file.
    return span.total is None or headers.get("content-length") != str(span.total)


def strong_validator(headers: Mapping[str, str]) -> str | None:
    """The value to send as `If-Range`, if any. A weak ETag rules out the date as well."""
    if (tag := headers.get("etag")) is not None:
        return tag if _STRONG_TAG.fullmatch(tag) else None
    return _stable_date(headers)


def _stable_date(headers: Mapping[str, str]) -> str | None:
    text = headers.get("last-modified", "")
    modified, sent = http_date(text), http_date(headers.get("date", ""))
    # A file can change twice within the second that it is served in.
    stable = modified is not None and sent is not None and sent - modified >= 1
    return text if stable and text[:3].isalpha() and text.isascii() and text.isprintable() else None


def continues(headers: Mapping[str, str], validator: str | None) -> bool:
    """Whether a 206 is of the version that `validator` names. Some servers ignore `If-Range`."""
    stated = headers.get("etag", headers.get("last-modified"))
    return stated is None or not validator or validator in (stated, headers.get("last-modified"))


def version_of(headers: Mapping[str, str], url: str, *, unframed: bool = False) -> Version:
    """What to keep of a file's response, for the report and for a later refresh."""
    tag, content_type = headers.get("etag"), media_type(headers.get("content-type", ""))
    if tag and _TAG.fullmatch(tag):
        return Version(content_type, tag, None, resource_of(url), unframed)
    date = _stable_date(headers) if "date" in headers else headers.get("last-modified")
    date = date if date and _TAG.fullmatch(date) else None
    return Version(content_type, None, date, resource_of(url), unframed)


def conditions(stored: Version, url: str) -> tuple[str, ...]:
    """The header that asks for the file only if it has changed.

    A validator holds for one resource. If a redirect now leads to another, its 304 means nothing.
    """
    if stored.resource != resource_of(url):
        return ()
    if stored.etag:
        return (f"If-None-Match: {stored.etag}",)
    return (f"If-Modified-Since: {stored.modified}",) if stored.modified else ()


def resource_of(url: str) -> int:
    """A hash of the URL without its query, which changes whenever a signature is renewed."""
    return crc32(url.partition("?")[0].encode())

"""Turns URLs, as people and servers write them, into the requests that a browser would make."""

import re
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import pycurl

from letup.http.origins import ascii_host, origin_of

MAX_URL = 65_536
INVISIBLE = (
    "\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
)
"""Direction marks and zero-width spaces, which come along when a URL is copied from a text."""

# Most URLs are already normalized, and matching this is much cheaper than parsing them.
_NORMALIZED = re.compile(
    r"(https?://[a-z0-9][a-z0-9.-]*+(?::(?!80/|443/)(?:[1-5][0-9]{4}|[1-9][0-9]{0,3}))?)"
    r"/(?:[!$&-;=?-Z_a-z~]++|%[0-9A-Fa-f]{2})*+(?<![?])"
)
_ORIGIN = re.compile(r"https?://(?:\w[\w.-]*+|\[[0-9a-f:.]++(?:%[\w.-]++)?\])(?::[1-9]\d*+)?", re.A)
# A URL may hold another, as an archive's does, but not after a space or after `a.jpg,`.
_SEVERAL = re.compile(
    r"https?://(?:.*?\S\s++[\"'<]?|[^?]*?\.\w{2,5}+[,;|])https?://", re.IGNORECASE | re.DOTALL
)
_EDGES = f"{INVISIBLE} \t\r\n\N{NO-BREAK SPACE}"
_KEPT = "!$%&'()*+,/:;=?@[]~"
_KEPT_IN_PATH, _KEPT_IN_QUERY = f"{_KEPT}|", f"{_KEPT}|^`{{}}\\"


class BadRow(ValueError):
    """One row is invalid. The message is its cause in the summary."""


class Address(NamedTuple):
    """A URL that is ready to send.

    Attributes:
        login: The `user:password` that was removed from it.
        canonical: The URL with every optional escape applied. Download folders know a file by the
            hash of this form, so it must never change.
    """

    url: str
    origin: str
    login: str
    canonical: str


def is_url(text: str) -> bool:
    """Whether the text starts like an http or https URL."""
    return text[:40].lstrip(_EDGES).lower().startswith(("http://", "https://"))


def address(text: str) -> Address:
    """Normalizes a URL. Raises `BadRow` if it is not a valid http or https URL."""
    if len(text) > MAX_URL:
        raise BadRow(f"the URL is longer than {MAX_URL:,} characters")
    if text.find("://", 8) > 0 and _SEVERAL.match(text.strip(_EDGES)):
        raise BadRow("the row holds several URLs: give each a line of its own")
    if normalized := _NORMALIZED.fullmatch(text):
        return Address(text, normalized[1], "", text)
    text = text.partition("#")[0].strip().strip(_EDGES)
    if not is_url(text):
        raise BadRow("not an http or https URL" if text else "no URL in this row")
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise BadRow("the URL holds a control character")
    try:
        parts = urlsplit(re.sub("://+", "://", text, count=1))
        login, _, host = parts.netloc.rpartition("@")
        origin = origin_of(f"{parts.scheme}://{_ascii_authority(host)}")
        # Servers reject a stray % in a path, but a signature may cover one in a query.
        path = _escaped(_without_stray_percent(parts.path or "/"), _KEPT_IN_PATH)
        query = f"?{_escaped(parts.query, _KEPT_IN_QUERY)}" if "?" in text else ""
        login = _escaped(_without_stray_percent(login), "%:")
    except ValueError:
        origin = ""
    if not _ORIGIN.fullmatch(origin):
        raise BadRow("the URL's host or port is not valid")
    canonical = _escaped(_without_stray_percent(path + (query if parts.query else "")), _KEPT)
    return Address(origin + path + query, origin, login, origin + canonical)


def resolve(base: str, reference: str) -> str:
    """The URL that a link or a redirect from `base` leads to. Raises `BadRow` if it is malformed.

    libcurl does it, since `urljoin` would turn `a//b` into `a/b`. It is not given the query, whose
    escapes it would change, although a signature may cover them.
    """
    path, mark, query = reference.partition("#")[0].partition("?")
    # Some Windows servers write backslashes, which a browser takes for slashes.
    path = _escaped(path.replace("\\", "/"), punctuation)
    try:
        url = pycurl.CurlUrl(base)
        url.setpart(pycurl.UPART_URL, path + mark, pycurl.U_NON_SUPPORT_SCHEME)
        return f"{url.getpart(pycurl.UPART_URL, pycurl.U_GET_EMPTY)}{query}"
    except pycurl.error:
        raise BadRow("not a valid http or https URL") from None


def _ascii_authority(authority: str) -> str:
    """`host:port` with the host unescaped, and in ASCII. Raises `ValueError` for a bad host."""
    if authority.startswith("["):
        return authority
    name, colon, port = authority.partition(":")
    name = ascii_host(unquote(name, errors="strict"))
    if re.search(r"[^\w.-]", name):
        raise ValueError(name)
    return name + colon + port


def _without_stray_percent(text: str) -> str:
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text)


def _escaped(text: str, kept: str) -> str:
    """Percent-encodes text, but keeps existing escapes, since a signature may cover them."""
    return quote(text, kept, errors="surrogateescape")

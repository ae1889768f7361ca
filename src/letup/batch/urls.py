"""Turns URLs, as people and servers write them, into the requests that a browser would make."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from letup.http.origins import origin_of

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
        origin = origin_of(f"{parts.scheme}://{_ascii_host(host)}")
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


def resolve(base: str, location: str) -> str:
    """The URL that a redirect from `base` leads to. `urljoin` would turn `a//b` into `a/b`."""
    reference, mark, query = location.partition("#")[0].partition("?")
    reference = reference.replace("\\", "/").replace("\t", "")
    scheme, _, host, path = base.partition("?")[0].split("/", 3)
    if reference.lower().startswith(scheme):
        reference = reference[len(scheme) :]
    elif re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", reference):
        return re.sub(":/*", "://", reference, count=1) + mark + query
    if reference.startswith("//"):
        return scheme + reference + mark + query
    if not reference:
        return f"{scheme}//{host}/{path}?{query}" if mark else base
    folders = [] if reference.startswith("/") else path.split("/")[:-1]
    for segment in re.sub(r"(?:^|(?<=/))\.\.?$", r"\g<0>/", reference).removeprefix("/").split("/"):
        if segment == "..":
            del folders[-1:]
        elif segment != ".":
            folders.append(segment)
    return f"{scheme}//{host}/{'/'.join(folders)}{mark}{query}"


def _ascii_host(host: str) -> str:
    """Encodes a host by UTS 46, as browsers do. Python's own codec turns ß into ss."""
    if not host.startswith("["):
        name, colon, port = host.partition(":")
        if not (name := unquote(name, errors="strict")).isascii():
            import idna

            labels = idna.uts46_remap(name, std3_rules=False).split(".")
            name = ".".join(
                label if label.isascii() else f"xn--{label.encode('punycode').decode()}"
                for label in labels
            )
        if re.search(r"[^\w.-]", name):
            raise ValueError(name)
        host = name + colon + port
    return host


def _without_stray_percent(text: str) -> str:
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text)


def _escaped(text: str, kept: str) -> str:
    """Percent-encodes text, but keeps existing escapes, since a signature may cover them."""
    return quote(text, kept, errors="surrogateescape")

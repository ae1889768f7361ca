"""Rewrites a response's links to the upstream, so that a caller who follows them stays limited."""

import re

from aiohttp import web

from letup.http.origins import origin_of

_ORIGIN = rb"(?P<origin>(?:https?:)?//[^/?#@<>\s]++)(?!@)"
_AT_START = re.compile(rb"^" + _ORIGIN, re.I)
_LINKS = {
    b"location": _AT_START,
    b"content-location": _AT_START,
    b"link": re.compile(rb'"(?:[^"\\]|\\.)*+"?|(?<=<)' + _ORIGIN, re.I),  # a quoted title stays
}


def through_proxy(name: bytes, value: bytes, upstream: str, request: web.BaseRequest) -> bytes:
    """A response header's value, with the proxy's origin in place of the upstream's."""
    if (links := _LINKS.get(name.lower())) is None:
        return value

    def replacement(found: re.Match[bytes]) -> bytes:
        is_upstream = found["origin"] and _is_origin(found["origin"], upstream)
        return _own_origin(request).encode() if is_upstream else found[0]

    return links.sub(replacement, value)


def _is_origin(written: bytes, origin: str) -> bool:
    scheme = origin.partition("//")[0] if written.startswith(b"//") else ""
    try:
        return origin_of(scheme + written.decode()) == origin
    except ValueError:
        return False


def _own_origin(request: web.BaseRequest) -> str:
    """The proxy as the caller has addressed it. `check` lets only a name and a port through."""
    if host := request.headers.get("Host"):
        return f"http://{host.lower()}"
    address, port, *_ = request.get_extra_info("sockname", ("localhost", 80))
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

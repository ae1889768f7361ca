"""Refuses the requests that are not meant for the upstream, or that cannot pass unchanged."""

import re
from collections.abc import Container
from functools import lru_cache
from ipaddress import ip_address

from aiohttp import web

from letup.proxy.problems import ProxyProblem

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::[0-9]*)?", re.ASCII)
_OWN_SITE = ("none", "same-origin")


def check(request: web.BaseRequest, host_names: Container[str]) -> None:
    """Raises `ProxyProblem` unless the request may go on. `host_names` are the proxy's own."""
    headers, target = request.headers, request.raw_path
    if request.method == "CONNECT" or not target.startswith("/"):
        raise ProxyProblem(
            400,
            "not_a_forward_proxy",
            "This proxy has one upstream, and takes only a path. Use its address as the base URL.",
        )
    host = headers.get("Host", "localhost").lower()
    # A page can point a name of its own at this address, and then counts as the same site.
    if not _is_own(host, host_names, request):
        raise ProxyProblem(
            403, "foreign_host", "The Host header does not name this proxy. See --allow-host."
        )
    # A page's image or link has no Origin.
    if (
        headers.get("Origin", f"http://{host}").lower() != f"http://{host}"
        or headers.get("Sec-Fetch-Site", "none") not in _OWN_SITE
    ):
        raise ProxyProblem(403, "foreign_origin", "A web page may not use this proxy.")
    # Any other upgrade, such as h2c, is an offer that the caller can do without.
    if "websocket" in headers.get("Upgrade", "").lower():
        raise ProxyProblem(
            501, "no_websocket", "WebSockets do not pass. Open them to the upstream."
        )
    if headers.get("Transfer-Encoding", "chunked").lower() != "chunked":
        raise ProxyProblem(501, "unknown_transfer_encoding", "Only chunked bodies can be read.")
    try:
        "".join([target, *headers.values()]).encode()
    except UnicodeError:  # aiohttp's client would drop those bytes
        raise ProxyProblem(400, "not_utf8", "The path and the headers must be UTF-8.") from None


def _is_own(host: str, host_names: Container[str], request: web.BaseRequest) -> bool:
    """Whether a `Host` names the proxy. Its port may be another, as behind a container's."""
    name, is_loopback = _read_host(host)
    return is_loopback or name in host_names or name == request.get_extra_info("sockname", [0])[0]


@lru_cache(64)
def _read_host(host: str) -> tuple[str, bool]:
    """The name or the address in a `Host`, and whether it is a loopback address."""
    found = _HOST.fullmatch(host)
    name = (found[1] or found[2]) if found else ""
    try:
        return name, ip_address(name).is_loopback
    except ValueError:
        return name, False

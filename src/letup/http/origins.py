"""Names a URL's origin. The adapters and the downloader name their guards after it."""

from contextlib import suppress
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
# A WebSocket opens with an ordinary request to the same server.
_SCHEMES = {"ws": "http", "wss": "https"}


def origin_of(url: str) -> str:
    """`scheme://host[:port]` in lower-case ASCII, with no default port and no credentials.

    Raises:
        ValueError: The host or the port cannot be read.
    """
    parts = urlsplit(url)
    scheme, host, port = _SCHEMES.get(parts.scheme, parts.scheme), parts.hostname, parts.port
    if not scheme or not host:
        raise ValueError("a URL needs a scheme and a host, as in https://example.com/")
    if not host.isascii():
        with suppress(UnicodeError):
            host = ascii_host(host)
    if ":" in host:
        host = f"[{host}]"
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")


def ascii_host(name: str) -> str:
    """Encodes a host name by UTS 46, as browsers do. Raises `UnicodeError` if it cannot be one.

    Python's own codec turns ß into ss, and `idna.encode` refuses `_` and symbols.
    """
    if name.isascii():
        return name
    import idna

    labels = idna.uts46_remap(name, std3_rules=False).split(".")
    return ".".join(
        it if it.isascii() else f"xn--{it.encode('punycode').decode()}" for it in labels
    )

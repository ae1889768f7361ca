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
            host = host.encode("idna").decode()
    if ":" in host:
        host = f"[{host}]"
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")

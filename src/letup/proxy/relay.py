"""Passes the upstream's response to the caller, each piece as it comes."""

import asyncio
from collections.abc import Mapping

import aiohttp
from aiohttp import web

from letup.proxy.headers import hop_by_hop
from letup.proxy.links import through_proxy
from letup.proxy.status import ProxyCounters


class RelayedAnswer(web.StreamResponse):
    """Tells aiohttp of a response that `relay` has written, and whether the connection lasts.

    aiohttp would add `Server` and `Content-Type`, and drop a header's bytes that are not UTF-8.
    """

    def __init__(self, keep_alive: bool) -> None:
        super().__init__()
        self._lasts = keep_alive

    @property
    def keep_alive(self) -> bool:
        return self._lasts

    async def prepare(self, request: web.BaseRequest) -> None:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        pass


async def relay(
    request: web.BaseRequest,
    response: aiohttp.ClientResponse,
    start: bytes,
    upstream: str,
    counters: ProxyCounters,
    replaced: Mapping[str, str],
) -> RelayedAnswer:
    """Writes the response of the origin `upstream`, of whose body `start` has been read already.

    The `replaced` headers take the place of the upstream's.

    Raises:
        aiohttp.ClientError: The upstream broke off. The caller's connection must then be closed.
        ConnectionError: The caller has left.
    """
    dropped = hop_by_hop(*replaced, *response.headers.getall("Connection", ()))
    reason = (response.reason or "").encode(errors="surrogateescape")
    lines = [b"HTTP/1.1 %d %b" % (response.status, reason)]
    lines += [
        b"%b: %b" % (name, through_proxy(name, value, upstream, request))
        for name, value in response.raw_headers
        if name.lower() not in dropped
    ]
    lines += [f"{name}: {value}".encode() for name, value in replaced.items()]
    has_body = request.method != "HEAD" and response.status not in (204, 304)
    has_length = "Content-Length" in response.headers and b"content-length" not in dropped
    chunked = has_body and not has_length and request.version >= aiohttp.HttpVersion11
    keep_alive = request.keep_alive and request.version >= aiohttp.HttpVersion11
    lines += [b"Transfer-Encoding: chunked"] * chunked + [b"Connection: close"] * (not keep_alive)
    head = b"\r\n".join(lines) + b"\r\n\r\n"
    # Yielding groups the writes of concurrent requests, which raises the throughput.
    await asyncio.sleep(0)
    content, piece = response.content, start
    if not content.exception():
        piece += content.read_nowait()
    while True:
        counters.bytes += len(piece)
        ended = content.at_eof()
        if chunked:
            piece = (piece and b"%x\r\n%b\r\n" % (len(piece), piece)) + b"0\r\n\r\n" * ended
        await request.writer.write(head + piece)
        if ended:
            return RelayedAnswer(keep_alive)
        head, piece = b"", await content.readany()

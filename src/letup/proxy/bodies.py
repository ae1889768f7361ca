"""Reads a request's whole body before it waits, so that it can be sent, and sent again."""

import asyncio
from tempfile import TemporaryFile
from typing import IO

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from letup import formatting
from letup.proxy.problems import ProxyProblem

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"

_IN_MEMORY = 64 * 1024
_LONGEST_SILENCE = 60.0

Body = bytes | IO[bytes] | None


async def read_body(request: web.BaseRequest, most: float) -> Body:
    """Returns a small body as bytes, and a large one as a temporary file for the caller to close.

    Raises:
        ProxyProblem: It has over `most` bytes, does not arrive whole, or does not fit on the disk.
    """
    if not request.body_exists:
        return None
    _check_size(request.content_length or 0, most)
    if "Expect" in request.headers and request.version >= HttpVersion11:
        await request.writer.write(CONTINUE)
    start = bytearray()
    while len(start) <= _IN_MEMORY and (piece := await _next_piece(request)):
        start += piece
        _check_size(len(start), most)
    if len(start) <= _IN_MEMORY:
        return bytes(start)
    try:
        return await _spool(request, bytes(start), most)
    except OSError as error:
        detail = f"The proxy cannot keep the body in its temporary folder: {error.strerror}."
        raise ProxyProblem(507, "no_space", detail) from None


async def _spool(request: web.BaseRequest, piece: bytes, most: float) -> IO[bytes]:
    file = TemporaryFile()  # noqa: SIM115 (the caller closes it)
    try:
        while piece:
            _check_size(file.tell() + len(piece), most)
            file.write(piece)
            piece = await _next_piece(request)
        file.seek(0)
    except BaseException:
        file.close()
        raise
    return file


async def _next_piece(request: web.BaseRequest) -> bytes:
    content = request.content
    try:
        if content.is_eof():
            return content.read_nowait()
        async with asyncio.timeout(_LONGEST_SILENCE):
            return await content.readany()
    except TimeoutError:
        raise ProxyProblem(408, "body_stalled", "No more of the body came for a minute.") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise ProxyProblem(400, "bad_request", "The body is cut short, or badly framed.") from None


def _check_size(size: int, most: float) -> None:
    if size > most:
        detail = f"The body is larger than {formatting.size(most)}. See --max-body."
        raise ProxyProblem(413, "body_too_large", detail)

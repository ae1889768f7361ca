"""Unpacks a body that a server compressed in transit, as its Content-Encoding says.

The label is often wrong, so the first bytes have the last word where the format has a signature.
"""

import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

_CHUNK = 1 << 20
_ALIASES = {"x-gzip": "gzip", "x-compress": "compress"}
_SIGNATURES = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd", "compress": b"\x1f\x9d"}
_EXTENSIONS = {
    "gzip": (".gz", ".tgz", ".svgz"),
    "zstd": (".zst", ".tzst"),
    "br": (".br",),
    "compress": (".z",),
}
MAX_LAYERS = 5
"""A body with more codings than this fails."""
_ANY_WRAPPER = 32 + zlib.MAX_WBITS


class CodingError(Exception):
    """The body cannot be unpacked."""


class Truncated(CodingError):
    """The body ends before its compressed data does."""


def codings_in(header: str) -> list[str]:
    """The compressions in a Content-Encoding, in the order in which to undo them.

    Labels such as `aws-chunked` or `UTF-8` are none.
    """
    labels = (label.strip() for label in reversed(header.lower().split(",")))
    codings = (_ALIASES.get(label, label) for label in labels)
    return [coding for coding in codings if coding in _EXTENSIONS or coding == "deflate"]


def is_own_format(coding: str, name: str) -> bool:
    """Whether a file of this name is itself compressed in this way."""
    return name.lower().endswith(_EXTENSIONS.get(coding, ()))


def unpack(body: IO[bytes], coding: str, name: str = "") -> Iterator[bytes] | None:
    """A whole body's content in pieces of a bounded size, or `None` if it is to stay as it is.

    A file whose `name` says that it has this format is unpacked only if it was packed twice.
    The pieces raise `CodingError`.
    """
    signature = _SIGNATURES.get(coding, b"")
    start = body.read(len(signature) or 1)
    packed = start and start.startswith(signature)
    if packed and is_own_format(coding, name):
        packed = False
        with suppress(CodingError):
            packed = signature and next(_pieces(body, coding), b"").startswith(signature)
    return _pieces(body, coding) if packed else None


def _pieces(body: IO[bytes], coding: str) -> Iterator[bytes]:
    body.seek(0)
    if coding not in _UNPACKERS:
        raise CodingError
    try:
        yield from _UNPACKERS[coding](body)
    except EOFError:
        raise Truncated from None
    except zlib.error:
        raise CodingError from None


def _gzip(body: IO[bytes]) -> Iterator[bytes]:
    import gzip

    try:
        with gzip.open(body) as file:
            while piece := file.read1(_CHUNK):
                yield piece
    except gzip.BadGzipFile as error:
        if not str(error).startswith("Not a gzip"):  # like a browser, ignore junk after the end
            raise CodingError from None


def _zstd(body: IO[bytes]) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(body) as file:
            while piece := file.read1(_CHUNK):
                yield piece
    except zstd.ZstdError:
        raise CodingError from None


def _deflate(body: IO[bytes]) -> Iterator[bytes]:
    data = body.read(_CHUNK)
    # Some servers send it without its zlib wrapper, and some in that of gzip.
    has_zlib_header = data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0
    wrapped = has_zlib_header or data.startswith(_SIGNATURES["gzip"])
    stream = zlib.decompressobj(_ANY_WRAPPER if wrapped else -zlib.MAX_WBITS)
    while not stream.eof:
        if not ((piece := stream.decompress(data, _CHUNK)) or data or stream.eof):
            raise Truncated
        yield piece
        data = stream.unconsumed_tail or body.read(_CHUNK)


def _brotli(body: IO[bytes]) -> Iterator[bytes]:
    import brotli

    stream = brotli.Decompressor()
    try:
        while data := body.read(_CHUNK):
            while piece := stream.process(data, output_buffer_limit=_CHUNK):
                yield piece
                data = b""
    except brotli.error:
        raise CodingError from None
    if not stream.is_finished():
        raise Truncated


_UNPACKERS = {"gzip": _gzip, "zstd": _zstd, "deflate": _deflate, "br": _brotli}

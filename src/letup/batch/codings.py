"""Unpacks a body that a server compressed in transit, as its Content-Encoding says.

The label is often wrong, so the first bytes have the last word where the format has a signature.
"""

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Protocol

MAX_GROWTH = 200
"""How many times the bytes received a body may unpack to, once it is past `GROWTH_FROM` bytes."""
GROWTH_FROM = 64_000_000

_CHUNK = 1 << 20
_ALIASES = {"x-gzip": "gzip", "x-compress": "compress"}
_SIGNATURES = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd", "compress": b"\x1f\x9d"}
_EXTENSIONS = {
    "gzip": (".gz", ".tgz", ".svgz"),
    "zstd": (".zst", ".tzst"),
    "br": (".br",),
    "compress": (".z",),
}
_MAX_LAYERS = 5


class CodingError(Exception):
    """The body cannot be unpacked."""


class Truncated(CodingError):
    """The body ends before its compressed data does."""


def codings_in(header: str) -> list[str]:
    """The compressions in a Content-Encoding. Labels such as `aws-chunked` or `UTF-8` are none."""
    labels = (label.strip() for label in header.lower().split(","))
    codings = (_ALIASES.get(label, label) for label in labels)
    return [coding for coding in codings if coding in _EXTENSIONS or coding == "deflate"]


def is_own_format(coding: str, name: str) -> bool:
    """Whether a file of this name is itself compressed in this way."""
    return name.lower().endswith(_EXTENSIONS.get(coding, ()))


class Decoder:
    """Unpacks one body, piece by piece, for a file called `name`. Raises `CodingError`."""

    def __init__(self, codings: list[str], name: str) -> None:
        if len(codings) > _MAX_LAYERS:
            raise CodingError
        first, *later = codings
        self._layers = [_Layer(coding, False) for coding in reversed(later)]
        self._layers.append(_Layer(first, is_own_format(first, name)))

    @property
    def unpacks(self) -> bool:
        """Whether the output differs from the input. It is known once there is output."""
        return any(layer.stream is not None for layer in self._layers)

    def decode(self, piece: bytes, *, last: bool = False) -> Iterable[bytes]:
        pieces: Iterable[bytes] = [piece]
        for layer in self._layers:
            pieces = layer.decode(pieces, last)
        return pieces


class _Layer:
    """One coding. The file's `own_format` is unpacked only if it was applied twice."""

    def __init__(self, coding: str, own_format: bool) -> None:
        self._coding, self._own_format = coding, own_format
        self._start: bytes | None = b""
        self.stream: _Stream | None = None

    def decode(self, pieces: Iterable[bytes], last: bool) -> Iterator[bytes]:
        for piece in pieces:
            yield from self._decode(piece, last=False)
        if last:
            yield from self._decode(b"", last=True)
            if self.stream is not None and not self.stream.eof:
                raise Truncated

    def _decode(self, piece: bytes, last: bool) -> Iterator[bytes]:
        if self._start is not None:
            piece = self._start = self._start + piece
            packed = self._is_packed(piece)
            if packed is None and not last and len(piece) < _CHUNK:
                return
            self._start, self.stream = None, _open(self._coding, piece) if packed else None
        if piece:
            yield from self.stream.unpack(piece) if self.stream else [piece]

    def _is_packed(self, start: bytes) -> bool | None:
        """Whether to unpack a body that starts so, or `None` if more bytes are needed."""
        signature = _SIGNATURES.get(self._coding, b"")
        if len(start) < (len(signature) or 1 + (self._coding == "deflate")):
            return None
        if not start.startswith(signature):
            return False
        if not self._own_format:
            return True
        if self._coding not in ("gzip", "zstd"):
            return False
        inner = next(_open(self._coding, start).unpack(start), b"")
        return inner.startswith(signature) if len(inner) >= len(signature) else None


class _Stream(Protocol):
    """A decompressor that yields pieces of a bounded size."""

    @property
    def eof(self) -> bool: ...

    def unpack(self, data: bytes) -> Iterator[bytes]: ...


def _open(coding: str, start: bytes) -> _Stream:
    if coding == "compress":
        raise CodingError
    if coding == "br":
        return _Brotli()
    if coding == "zstd":
        return _Zstd()
    # Some servers send deflate without its zlib wrapper.
    wrapped = start[0] & 15 == 8 and int.from_bytes(start[:2]) % 31 == 0
    return _Zlib(31 if start.startswith(_SIGNATURES["gzip"]) else 15 if wrapped else -15)


class _Zlib:
    """gzip, of any number of members, or deflate. Like a browser, it ignores what follows them."""

    def __init__(self, wbits: int) -> None:
        self._wbits, self._member = wbits, zlib.decompressobj(wbits)
        self._after = b""

    @property
    def eof(self) -> bool:
        return self._member.eof

    def unpack(self, data: bytes) -> Iterator[bytes]:
        while True:
            if self.eof:
                data, self._after = self._after + data, (self._after + data)[:2]
                if self._after != _SIGNATURES["gzip"]:
                    return
                self._member, self._after = zlib.decompressobj(self._wbits), b""
            try:
                piece = self._member.decompress(data, _CHUNK)
            except zlib.error:
                raise CodingError from None
            if piece:
                yield piece
            data = self._member.unused_data if self.eof else self._member.unconsumed_tail
            if not data and len(piece) < _CHUNK:
                return


class _Zstd:
    """Zstandard, of any number of frames."""

    def __init__(self) -> None:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        self._zstd, self._frame = zstd, zstd.ZstdDecompressor()

    @property
    def eof(self) -> bool:
        return self._frame.eof

    def unpack(self, data: bytes) -> Iterator[bytes]:
        while data or not (self.eof or self._frame.needs_input):
            if self.eof:
                self._frame = self._zstd.ZstdDecompressor()
            try:
                piece = self._frame.decompress(data, _CHUNK)
            except self._zstd.ZstdError:
                raise CodingError from None
            if piece:
                yield piece
            data = self._frame.unused_data


class _Brotli:
    """Brotli."""

    def __init__(self) -> None:
        import brotli

        self._error, self._decompressor = brotli.error, brotli.Decompressor()

    @property
    def eof(self) -> bool:
        return bool(self._decompressor.is_finished())

    def unpack(self, data: bytes) -> Iterator[bytes]:
        try:
            while piece := self._decompressor.process(data, output_buffer_limit=_CHUNK):
                yield piece
                data = b""
        except self._error:
            raise CodingError from None

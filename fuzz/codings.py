"""Fuzzes content decoding: any body unpacks to the file, or gives a `CodingError`."""

import gzip
from contextlib import suppress

from fuzz.run import fuzz

PIECES = ["\x1f", "\b", "\0", "x", "(", "/", "\x03", "text"]


def decoded(label: str, name: str, body: bytes, size: int) -> bytes:
    from letup.batch.codings import Decoder, codings_in

    decoder, output = Decoder(codings_in(label), name), bytearray()
    for start in range(0, len(body) + 1, size):
        for piece in decoder.decode(body[start : start + size], last=start + size > len(body)):
            output += piece
            if len(output) > 10_000_000:
                return b""
    return bytes(output)


def one_input(data: bytes) -> None:
    from letup.batch.codings import CodingError

    size, packed = len(data) % 7 + 1, gzip.compress(data)
    assert decoded("gzip", "a", packed, size) == data
    assert decoded("gzip", "a.gz", gzip.compress(packed), size) == packed
    for label in ("gzip", "deflate", "br", "zstd", "gzip, zstd"):
        for signature in (b"", b"\x1f\x8b", b"\x28\xb5\x2f\xfd"):
            with suppress(CodingError):
                decoded(label, "a.gz", signature + data, size)


if __name__ == "__main__":
    fuzz(one_input, "letup.fetch", PIECES)

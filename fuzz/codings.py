"""Fuzzes content decoding: any body unpacks to the file, or gives a `CodingError`."""

import gzip
from contextlib import suppress
from io import BytesIO
from itertools import islice

from fuzz.run import fuzz

PIECES = ["\x1f", "\b", "\0", "x", "(", "/", "\x03", "text"]


def decoded(label: str, name: str, body: bytes) -> bytes:
    from letup.http.codings import codings_in, unpack

    for coding in codings_in(label):
        body = b"".join(islice(unpack(BytesIO(body), coding, name) or [body], 100))
    return body


def one_input(data: bytes) -> None:
    from letup.http.codings import CodingError

    packed = gzip.compress(data)
    assert decoded("gzip", "a", packed) == data
    assert decoded("gzip", "a.gz", gzip.compress(packed)) == packed
    for label in ("gzip", "deflate", "br", "zstd", "gzip, zstd"):
        for signature in (b"", b"\x1f\x8b", b"\x28\xb5\x2f\xfd"):
            with suppress(CodingError):
                decoded(label, "a.gz", signature + data)


if __name__ == "__main__":
    fuzz(one_input, "letup.fetch", PIECES)

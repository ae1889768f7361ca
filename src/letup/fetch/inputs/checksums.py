"""Parses a checksum as manifests write it, and computes the one of a file.

A parsed checksum is `algorithm:digits`, or the digits alone for SHA-256, which is how folders
store it. The digits are hexadecimal, in lower case.
"""

import hashlib
import re
import zlib
from base64 import b32decode, b64decode
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol

ALGORITHM = re.compile(
    r"md5|sha[-_ ]?(?:3[-_ ]?(?:224|256|384|512)|(?:2[-_]?)?(?:224|256|384|512)|1)(?!\d)"
    r"|blake(?:2b[-_]?256|2[bs]|3)|crc[-_ ]?(?:32c(?![a-z])|32|64(?:nvme)?)|adler[-_]?32"
    r"|xxh(?:ash)?\d*|ripemd[-_]?160",
    re.I,
)
"""Matches the name of an algorithm, whether or not letup has it."""

_BY_SIZE = {16: "md5", 20: "sha1", 28: "sha224", 32: "sha256", 48: "sha384", 64: "sha512"}
_SIZES = {name: size for size, name in _BY_SIZE.items()} | {
    **{f"sha3_{bits}": bits // 8 for bits in (224, 256, 384, 512)},
    "blake2b": 64,
    "blake2b256": 32,
    "blake2s": 32,
    "crc32": 4,
    "adler32": 4,
}
_LABELLED = re.compile(rf"(?:urn:|\{{)?({ALGORITHM.pattern})(?:\s*[:=]\s*|[-}} ])(.*)", re.I | re.S)
_HEX = re.compile(r"(?:0x|\\x)?([0-9a-f]+)", re.I)


class UnknownAlgorithm(ValueError):
    """A checksum is of an algorithm that letup cannot compute."""


class Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...

    def hexdigest(self) -> str: ...


def algorithm_in(text: str) -> str | None:
    """The algorithm that a text names, in one spelling: `sha256` for `SHA-256` or `sha2_256`."""
    if not (found := ALGORITHM.search(text)):
        return None
    name = re.sub(r"[-_ ]", "", found[0].lower())
    return re.sub(r"^sha3(?=\d{3})", "sha3_", re.sub(r"^sha2(?=\d{3})", "sha", name))


def parse_checksum(value: object, algorithm: str | None) -> str:
    """Reads a digest in hex, base64 or base32, with or without a label such as `md5:`.

    With no algorithm and no label, the digest's length decides. The message of the `ValueError`
    for a bad value follows the name of its column.
    """
    text = value.hex() if isinstance(value, bytes) else str(value).strip()
    if labelled := _LABELLED.fullmatch(text):
        algorithm, text = algorithm_in(labelled[1]), labelled[2]
    if algorithm is not None and algorithm not in _SIZES:
        raise UnknownAlgorithm(f"holds a {algorithm}, which letup cannot compute")
    if type(value) is int and _SIZES.get(algorithm or "") == 4:
        text = f"{value:08x}"
    # md5sum and its like put the file's name after the digest.
    digest = _decoded(re.sub(r"\s[ *]\S.*", "", text, count=1).strip("\"':"))
    algorithm = algorithm or _BY_SIZE.get(len(digest))
    if algorithm is None:
        raise ValueError("is not an MD5, SHA-1 or SHA-2 in hex or base64")
    if len(digest) != _SIZES[algorithm]:
        digits = 2 * _SIZES[algorithm]
        raise ValueError(f"is not a valid {algorithm}: give {digits} hex digits, or base64")
    return digest.hex() if algorithm == "sha256" else f"{algorithm}:{digest.hex()}"


def _decoded(text: str) -> bytes:
    """The bytes that the text stands for, or none."""
    with suppress(ValueError):
        if digits := _HEX.fullmatch(text):
            return bytes.fromhex(digits[1])
        if re.fullmatch(r"[A-Z2-7]{32}", text):  # a SHA-1, as web archives write it
            return b32decode(text)
        return b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    return b""


def split_checksum(checksum: str) -> tuple[str, str]:
    """The algorithm and the digits."""
    algorithm, _, digits = checksum.rpartition(":")
    return algorithm or "sha256", digits


def sha256_among(checksums: Iterable[str]) -> str | None:
    return next((checksum for checksum in checksums if ":" not in checksum), None)


def new_hash(algorithm: str) -> Hash:
    if algorithm in ("crc32", "adler32"):
        return _ZlibHash(getattr(zlib, algorithm))
    if algorithm == "blake2b256":
        return hashlib.blake2b(digest_size=32)
    return hashlib.new(algorithm, usedforsecurity=False)  # or a FIPS system would refuse MD5


def file_digest(path: str, algorithm: str) -> str:
    running = new_hash(algorithm)
    with open(path, "rb") as file:  # noqa: PTH123
        while piece := file.read(1 << 18):
            running.update(piece)
    return running.hexdigest()


class _ZlibHash:
    """CRC-32 or Adler-32, with the methods of `hashlib`."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function, self._value = function, function(b"")

    def update(self, data: bytes, /) -> None:
        self._value = self._function(data, self._value)

    def hexdigest(self) -> str:
        return f"{self._value:08x}"

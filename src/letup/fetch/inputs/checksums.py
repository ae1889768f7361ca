"""Parses the checksum that a row gives for its file."""

import re
from collections.abc import Mapping

from letup.batch.urls import BadRow

_SHA256_COLUMNS = ("sha256", "sha-256", "sha_256", "sha256sum")
_DIGITS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128}


def checksum_in(columns: Mapping[str, object]) -> str | None:
    """The checksum in columns with lower-case names: a SHA-256's digits, or `algorithm:digits`."""
    for column in _SHA256_COLUMNS:
        if (value := columns.get(column)) not in (None, ""):
            found = re.fullmatch(r"(?:sha-?256[:=])?([0-9a-f]{64})", str(value).strip().lower())
            if not found:
                raise BadRow("sha256 is not 64 hexadecimal digits")
            return found[1]
    # This column may hold anything, so it counts only if it names its algorithm, as aria2's does.
    text = columns.get("checksum")
    found = re.fullmatch(r"(md5|sha-?\d+)[:=](.*)", str(text).strip().lower()) if text else None
    if not found:
        return None
    algorithm, digits = found[1].replace("-", ""), found[2]
    if not re.fullmatch(r"[0-9a-f]+", digits) or len(digits) != _DIGITS.get(algorithm):
        raise BadRow("the checksum is not a valid MD5, SHA-1 or SHA-2")
    return digits if algorithm == "sha256" else f"{algorithm}:{digits}"


def split_checksum(checksum: str) -> tuple[str, str]:
    """The algorithm's name in `hashlib`, and the digits."""
    algorithm, _, digits = checksum.rpartition(":")
    return algorithm or "sha256", digits

"""Reads a request's key, and reduces the request to the hashes that the store keeps."""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple
from uuid import UUID

from letup.idempotency.responses import Refused, problem

MAX_KEY = 255

Caller = str | bytes | int | UUID | None

# The IETF's draft quotes a key, and Stripe does not. A comma is how a server joins two headers.
_QUOTED_KEY = re.compile(rf'"((?:[ !#-\[\]-~]|\\["\\]){{1,{MAX_KEY}}})"')
_BARE_KEY = re.compile(rf"[ !#-+\--~]{{1,{MAX_KEY}}}")

# Too wide a match only refuses a repeat. Too narrow a match would show a response to a stranger.
_CREDENTIAL = re.compile(
    "auth|cookie|token|key|secret|password|credential|session|signature|cert|jwt|oidc"
    "|user(?!-agent)|principal|account|tenant|client-id"
)
_BOUNDARY = re.compile(r'(?i)multipart/.*?;\s*boundary="?([^";]+)')


class Identity(NamedTuple):
    """What the store knows of a request. Each field is a hash, and part of the stored format.

    Attributes:
        key: The idempotency key, within its caller's scope.
        credentials: The headers that may identify the sender, or "" if the caller is known.
        fingerprint: The method, the path, the query and the body.
    """

    key: str
    credentials: str
    fingerprint: str


@dataclass(frozen=True, slots=True)
class Request:
    """A request without its body. Header names are in lower case, and text is Latin-1."""

    method: str
    path: str
    query: str
    headers: dict[str, str]

    def key(self) -> str:
        """The idempotency key, without its quotes. Raises `Refused` if it is missing or invalid."""
        if "idempotency-key" not in self.headers:
            detail = f"A {self.method} request needs an Idempotency-Key header, such as a UUID."
            raise Refused(problem(400, "idempotency_key_missing", detail))
        value = self.headers["idempotency-key"].strip(" \t")
        if quoted := _QUOTED_KEY.fullmatch(value):
            return re.sub(r"\\(.)", r"\1", quoted[1])
        if _BARE_KEY.fullmatch(value):
            return value
        detail = (
            f"Send one Idempotency-Key of 1 to {MAX_KEY} printable ASCII characters. "
            "Put it in double quotes if it has a comma."
        )
        raise Refused(problem(400, "idempotency_key_invalid", detail))

    def length(self) -> int | None:
        """The size of the body, if the request states it."""
        text = self.headers.get("content-length", "").strip()
        return int(text) if re.fullmatch("[0-9]{1,100}", text) else None

    def identity(self, key: str, caller: object, body: bytes) -> Identity:
        """Hashes the request. The key is in every hash, as a salt that the store does not have."""
        fingerprint = _hash(key, self.method, self.path, self.query, *self._parts(body))
        if caller is None or caller in ("", b""):
            return Identity(_hash(key), _hash(key, *self._credentials()), fingerprint)
        if isinstance(caller, bool) or not isinstance(caller, Caller):
            # The text of any other object may differ between workers, or be the same for all users.
            raise TypeError(
                f"caller returned a value of type {type(caller).__name__}: return an id or None"
            )
        scoped = _hash(key, caller if isinstance(caller, bytes) else str(caller))
        return Identity(scoped, "", fingerprint)

    def _credentials(self) -> list[str]:
        return sorted(
            f"{name}:{value}"
            for name, value in self.headers.items()
            if _CREDENTIAL.search(name) and "idempotency" not in name
        )

    def _parts(self, body: bytes) -> list[bytes]:
        """The body without its multipart boundary, which a client picks anew for each repeat."""
        found = _BOUNDARY.match(self.headers.get("content-type", ""))
        return body.split(b"--" + found[1].encode("latin-1")) if found else [body]


def _hash(*parts: str | bytes) -> str:
    digest = sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()

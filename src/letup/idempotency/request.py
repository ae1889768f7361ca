"""Reads a request's key, and reduces the request to the hashes that the store keeps."""

import re
from collections.abc import Container
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple
from uuid import UUID

from letup.errors import listed, quoted
from letup.idempotency.responses import Refused, problem
from letup.idempotency.sender import Trait, traits

MAX_KEY = 255

Caller = str | bytes | int | UUID | None

# The IETF's draft quotes a key, and Stripe does not. A comma is how a server joins two headers.
_QUOTED_KEY = re.compile(rf'"((?:[ !#-\[\]-~]|\\["\\]){{1,{MAX_KEY}}})"')
_BARE_KEY = re.compile(rf"[ !#-+\--~]{{1,{MAX_KEY}}}")

_FORMAT_1_CREDENTIAL = re.compile(
    "auth|cookie|token|key|secret|password|credential|session|signature|cert|jwt|oidc"
    "|user(?!-agent)|principal|account|tenant|client-id"
)
_BOUNDARY = re.compile(r'(?i)multipart/.*?;\s*boundary="?([^";]+)')


class RequestIdentity(NamedTuple):
    """A request as the store knows it. The hashes are part of the stored format.

    Attributes:
        key: The hash of the idempotency key, within its caller's scope.
        fingerprint: The hash of the method, the path, the query and the body.
        sender: What shows who sent it and to which tenant, each trait under its hash.
        credentials: The one hash by which a record of format 1 knows the sender.
    """

    key: str
    fingerprint: str
    sender: dict[str, Trait]
    credentials: str

    def difference(self, first: list[str] | str) -> str | None:
        """Says how the sender differs from that of a record, or returns None if it is the same."""
        if isinstance(first, str):
            return None if first == self.credentials else "it has other credentials"
        known = set(first)
        new = [trait for digest, trait in self.sender.items() if digest not in known]
        if known <= self.sender.keys():
            new = [trait for trait in new if not trait.may_be_added]
            if not new:
                return None
        if new:
            return f"it differs in {listed(quoted(trait.name) for trait in new)}"
        return "it lacks a header or a cookie"


@dataclass(frozen=True, slots=True)
class KeyedRequest:
    """A request without its body. Header names are in lower case, and text is Latin-1.

    Attributes:
        mount: The path at which the server has mounted the application.
        certificate: The client's TLS certificate, if the server passes it on.
    """

    method: str
    path: str
    query: str
    headers: dict[str, str]
    mount: str
    certificate: str

    def key(self) -> str:
        """The idempotency key, without its quotes. Raises `Refused` if it is missing or invalid."""
        if "idempotency-key" not in self.headers:
            detail = f"A {self.method} request needs an Idempotency-Key header, such as a UUID."
            raise Refused(problem(400, "idempotency_key_missing", detail))
        value = self.headers["idempotency-key"].strip(" \t")
        if in_quotes := _QUOTED_KEY.fullmatch(value):
            return re.sub(r"\\(.)", r"\1", in_quotes[1])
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

    def identity(
        self, key: str, caller: object, body: bytes, ignore: Container[str]
    ) -> RequestIdentity:
        """Hashes the request. The key is in every hash, as a salt that the store does not have."""
        fingerprint = _hash(key, self.method, self.path, self.query, *self._parts(body))
        if caller is None or caller in ("", b""):
            sender = self._sender(key, ignore, verified=False)
            return RequestIdentity(
                _hash(key), fingerprint, sender, _hash(key, *self._credentials())
            )
        if isinstance(caller, bool) or not isinstance(caller, Caller):
            # The text of any other object may differ between workers, or be the same for all users.
            raise TypeError(
                f"caller returned a value of type {type(caller).__name__}: return an id or None"
            )
        scoped = _hash(key, caller if isinstance(caller, bytes) else str(caller))
        return RequestIdentity(scoped, fingerprint, self._sender(key, ignore, verified=True), "")

    def _sender(self, key: str, ignore: Container[str], verified: bool) -> dict[str, Trait]:
        found = [*traits(self.headers, ignore, verified), Trait("mount path", self.mount)]
        if self.certificate and not verified:
            found.append(Trait("certificate", self.certificate))
        return {_hash(key, trait.name, trait.value)[:32]: trait for trait in found}

    def _credentials(self) -> list[str]:
        return sorted(
            f"{name}:{value}"
            for name, value in self.headers.items()
            if _FORMAT_1_CREDENTIAL.search(name) and "idempotency" not in name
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

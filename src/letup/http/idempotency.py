"""Decides which requests are safe to send again, and generates idempotency keys."""

import os
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import blake2s
from typing import Self
from uuid import uuid4

from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.http.clients.introspection import headers_of, method_of

KEY_HEADER = "Idempotency-Key"

# A generated key lasts for one call. An outer guard's retry would be a new call with a new key, so
# that guard must tell generated keys from the caller's. Redirects and authentication copy a
# request and keep only its headers, so the key itself is the only safe record: its last digits
# are a keyed hash of the rest, which looks random to a server.
_SECRET = os.urandom(16)


def new_key() -> str:
    """A UUID, in the quotes that the IETF's draft asks for."""
    return _signed(f'"{uuid4()}"')


def _signed(key: str) -> str:
    start = key[:-9]
    digest = blake2s(start.encode(errors="replace"), key=_SECRET, digest_size=4).hexdigest()
    return f'{start}{digest}"'


@dataclass(slots=True)
class RequestInfo:
    """The facts that decide whether a request may be sent again.

    Attributes:
        request: The caller's own request, before any redirect. None if it is unknown.
        method: Its method, in upper case.
        keyed: Whether a retry would have the same idempotency key.
        assume_idempotent: Whether the user declared every request safe to repeat.
        retry_refused: Whether the user allowed a repeat of any request that the server refused.
    """

    request: object
    method: str | None
    keyed: bool
    assume_idempotent: bool
    retry_refused: bool = False

    @classmethod
    def of(cls, request: object, assume_idempotent: bool, retry_refused: bool) -> Self:
        """Reads a request of any client, as a guard outside the client sees it."""
        key = headers_of(request).get(KEY_HEADER.lower(), "").strip()
        is_callers = bool(key) and key != _signed(key)
        return cls(request, method_of(request), is_callers, assume_idempotent, retry_refused)

    @property
    def repeatable(self) -> bool:
        return self.assume_idempotent or self.keyed or self.method in IDEMPOTENT_METHODS


current_request: ContextVar[RequestInfo | None] = ContextVar("letup.current_request", default=None)
"""Set by an adapter while `on` runs, since the adapter knows the request and an error may not."""

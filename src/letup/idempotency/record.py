"""What is stored for a key. It is the same JSON in every store, and a stored format."""

import json
from base64 import b64decode, b64encode
from typing import NamedTuple

from letup.errors import StoreError
from letup.idempotency.responses import WholeResponse

_VERSION = 2


class KeyRecord(NamedTuple):
    """A request that is running, or one that has its response.

    Attributes:
        sender: The hashes of `RequestIdentity.sender`, or in format 1 its `credentials`.
        fingerprint: As in `RequestIdentity`.
        owner: A random token of the worker that holds the lease.
        attempt: 1, plus the number of times that the key was taken over from a dead worker.
        expiry: The seconds for which the record outlives its lease. So the lease has ended once
            the record has no more than this left to live, and only the store's clock matters.
        response: None while the request runs.
    """

    sender: list[str] | str
    fingerprint: str
    owner: str
    attempt: int
    expiry: float
    response: WholeResponse | None = None

    def encode(self) -> str:
        fields = {"version": _VERSION, **self._asdict()}
        if self.response is not None:
            body = b64encode(self.response.body).decode()
            fields["response"] = {**self.response._asdict(), "body": body}
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "KeyRecord":
        """Raises `StoreError` for a record that this release cannot read."""
        try:
            fields = json.loads(text)
            if (version := fields.pop("version")) > _VERSION:
                raise StoreError(f"a key was saved by a newer letup (format {version}): upgrade")
            if version == 1:
                fields["sender"] = fields.pop("credentials")
            if saved := fields["response"]:
                headers = [(name, value) for name, value in saved["headers"]]
                fields["response"] = WholeResponse(
                    saved["status"], headers, b64decode(saved["body"])
                )
            return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise StoreError("the record of a key is damaged") from None

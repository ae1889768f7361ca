"""What the middleware needs from a store: values that expire, and one conditional write."""

from typing import NamedTuple, Protocol


class Stored(NamedTuple):
    """A key's value, and the seconds that it has left to live."""

    value: str
    seconds: float


class KeyStore(Protocol):
    """Keeps the record of each idempotency key."""

    def put(self, key: str, value: str, seconds: float, replacing: str | None) -> Stored | None:
        """Writes `value` in one atomic step, if the key is absent or its value is `replacing`.

        Args:
            seconds: How long the value is to live. With 0, the key is absent afterwards.

        Returns:
            None if it was written, or else what the key holds.

        Raises:
            StoreError: The store did not answer, so the value may have been written. Or it takes
                no new key, since it could lose it.
        """

"""The settings of a store that its limiters need."""

from typing import NamedTuple

from letup.runtime.limiters.backend import OnStoreError


class StoreConfig(NamedTuple):
    """How a guard uses its store.

    Attributes:
        label: The store's name in messages, such as "the store at cache:6379".
        lease: The seconds for which a process that stops renewing keeps its slots.
        on_error: Whether calls use local limits, or raise, while the store is unavailable.
    """

    label: str
    lease: float
    on_error: OnStoreError

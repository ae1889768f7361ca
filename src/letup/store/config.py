"""The settings of one guard's use of a store."""

from typing import NamedTuple

from letup.policy import Policy
from letup.runtime.limiters.backend import OnStoreError


class SharedConfig(NamedTuple):
    """One guard's name and limits, and how it uses its store.

    Attributes:
        lease: The seconds for which a process that stops renewing keeps its slots.
        on_error: Whether calls use local limits, or raise, while the store is unavailable.
    """

    name: str
    policy: Policy
    lease: float
    on_error: OnStoreError

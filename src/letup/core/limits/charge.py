"""What one attempt has taken from the quotas, and the corrections that follow it.

A correction is a list of entries, so that the windows may be in this process or in a store.
"""

from collections.abc import Mapping
from typing import NamedTuple

from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Amounts
from letup.core.limits.quota_window import QuotaWindow

LONGEST_CONNECT = 2.0
"""The most seconds by which opening a connection is taken to delay a request."""


class Entry(NamedTuple):
    """An amount that counts against a window until `expiry`. A negative one is taken back."""

    name: str
    expiry: float
    amount: float


class Charge:
    """The `costs` of an attempt that was granted `at` a time. Each method returns a correction.

    Attributes:
        local_start: When the attempt started by its own process's clock. `at` may be a store's.
    """

    __slots__ = ("_arrived", "_real", "_sent", "_started", "_windows", "costs", "local_start")

    local_start: float

    def __init__(self, windows: Mapping[str, QuotaWindow], costs: Amounts, at: float) -> None:
        self._windows, self.costs = windows, costs
        self._started = self._sent = self._arrived = at
        self._real: dict[str, tuple[float, float]] = {}  # the amount, and when it was given

    def start(self, now: float) -> list[Entry]:
        """Corrects for an attempt that starts later than its grant."""
        self._started = max(now, self._started)
        return self.send(now)

    def send(self, now: float) -> list[Entry]:
        """Corrects for a request that leaves later than the attempt started."""
        if now <= self._sent + LATENESS:
            return []
        before, self._sent = self._entries(), now
        return self._correction(before)

    def delay(self, seconds: float) -> list[Entry]:
        """Corrects for a request that may arrive up to that long after the attempt started."""
        before, self._arrived = self._entries(), self._started + seconds
        return self._correction(before)

    def settle(self, real: Amounts, now: float) -> list[Entry]:
        """Replaces costs with the `real` ones. What is above the estimate counts from now."""
        before = self._entries()
        self._real |= {name: (real[name], now) for name in real if name in self.costs}
        return self._correction(before)

    def _correction(self, before: list[Entry]) -> list[Entry]:
        changed = [pair for pair in zip(before, self._entries(), strict=True) if pair[0] != pair[1]]
        taken_back = [old._replace(amount=-old.amount) for old, _ in changed if old.amount]
        return taken_back + [new for _, new in changed if new.amount]

    def _entries(self) -> list[Entry]:
        """For each window, the part of the real cost that was estimated, and the rest."""
        entries, at = [], min(max(self._arrived, self._sent), self._sent + LONGEST_CONNECT)
        for name, cost in self.costs.items():
            window, (real, settled_at) = self._windows[name], self._real.get(name, (cost, 0.0))
            entries.append(Entry(name, window.expiry(at, real), min(real, cost)))
            entries.append(Entry(name, window.expiry(settled_at, real), max(real - cost, 0)))
        return entries

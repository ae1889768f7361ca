"""What one attempt has taken from the quotas, and the corrections that follow it.

A correction is a list of entries, so that the windows may be in this process or in a store.
"""

from collections.abc import Mapping
from typing import NamedTuple

from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Amounts
from letup.core.limits.quota_window import QuotaWindow


class Entry(NamedTuple):
    """An amount that counts against a window until `expiry`. A negative one is taken back."""

    name: str
    expiry: float
    amount: float


SENT_NOW: Amounts = {"(sent)": 0}
"""To settle with, for a request that leaves well after its attempt began. It counts from now."""


class Charge:
    """The `costs` of an attempt that was granted `at` a time. Each method returns a correction."""

    __slots__ = ("_at", "_real", "_started", "_windows", "costs")

    def __init__(self, windows: Mapping[str, QuotaWindow], costs: Amounts, at: float) -> None:
        self._windows, self.costs = windows, costs
        self._at = self._started = at
        self._real: dict[str, tuple[float, float]] = {}  # the amount, and when it was given

    def start(self, now: float) -> list[Entry]:
        """Corrects for an attempt that starts later than its grant."""
        if now <= self._at + LATENESS:
            return []
        self._started = now
        return self.delay(0)

    def delay(self, seconds: float) -> list[Entry]:
        """Counts the attempt from that long after its start."""
        before, self._at = self._entries(), self._started + seconds
        return self._correction(before)

    def settle(self, real: Amounts, now: float) -> list[Entry]:
        """Replaces costs with the `real` ones. What is above the estimate counts from now."""
        before = self._entries()
        if real is SENT_NOW:
            self._at, self._started = self._at + now - self._started, now
        self._real |= {name: (real[name], now) for name in real if name in self.costs}
        return self._correction(before)

    def _correction(self, before: list[Entry]) -> list[Entry]:
        changed = [pair for pair in zip(before, self._entries(), strict=True) if pair[0] != pair[1]]
        taken_back = [old._replace(amount=-old.amount) for old, _ in changed if old.amount]
        return taken_back + [new for _, new in changed if new.amount]

    def _entries(self) -> list[Entry]:
        """For each window, the part of the real cost that was estimated, and the rest."""
        entries = []
        for name, cost in self.costs.items():
            window, (real, settled_at) = self._windows[name], self._real.get(name, (cost, 0.0))
            entries.append(Entry(name, window.expiry(self._at, real), min(real, cost)))
            entries.append(Entry(name, window.expiry(settled_at, real), max(real - cost, 0)))
        return entries

"""Allows for the requests that have to open a connection, and so reach the server late.

A process is taken to have a pool of connections: an attempt that has ended leaves one for a later
attempt. One that finds none is *cold*. All that is known of its request is that it arrives before
the attempt ends, so it counts from its end, or from `LONGEST_CONNECT` after its start if sooner.
A nested attempt that borrows a slot borrows its connection too, which may not be open yet.

The first attempts after a quiet time count as late from the outset. Later cold ones are as slow as
each other, and only a warm one could overtake them. So they count as late only once an attempt has
ended. Otherwise a batch of long calls would run at a fraction of its rate until its first answer.
"""

from collections.abc import Mapping
from math import inf

from letup.core.limits.charge import Charge, Entry
from letup.core.limits.limit import Demand
from letup.core.limits.quota_window import JITTER, QuotaWindow
from letup.core.verdict import Transient, Verdict

_KEEP_ALIVE = 5.0
"""The seconds for which clients and servers commonly keep an unused connection."""


class ColdStarts:
    """Follows one process's attempts. Each method returns a correction of their charges."""

    __slots__ = ("_cold", "_first_until", "_span", "_undelayed", "_unused_since", "_used_at")

    def __init__(self, windows: Mapping[str, QuotaWindow]) -> None:
        self._span = min((it.span for it in windows.values()), default=0)
        self._unused_since: list[float] = []  # for each connection in the pool
        self._cold: dict[Charge, float] = {}  # when each that is running started
        self._undelayed: list[Charge] = []
        self._used_at = self._first_until = -inf

    def start(self, charge: Charge, demand: Demand, now: float) -> list[Entry]:
        # A wait for the window itself is no quiet time. The margin covers a reconnection after it.
        quiet_since = now - _KEEP_ALIVE - self._span
        if self._used_at < quiet_since:
            self._first_until = now + self._span
        self._used_at = now
        if demand.needs_slot:
            if self._unused_since and self._unused_since.pop() >= quiet_since:
                return []
            self._unused_since.clear()
        elif not self._cold:
            return []
        self._cold[charge] = now
        if now < self._first_until:
            return charge.delay(inf)
        self._undelayed.append(charge)
        return []

    def end(self, charge: Charge, demand: Demand, verdict: Verdict, now: float) -> list[Entry]:
        self._used_at = now
        if demand.needs_slot and not isinstance(verdict, Transient):  # which may have broken it
            self._unused_since.append(now)
        if not self._cold:
            return []
        entries = self.expect_warm()
        if (started := self._cold.pop(charge, None)) is not None:
            entries += charge.delay(now - started - JITTER)
        return entries

    def expect_warm(self) -> list[Entry]:
        """Notes that the next attempt may find a connection, as a nested one may its parent's."""
        undelayed, self._undelayed = self._undelayed, []
        return [entry for it in undelayed for entry in it.delay(inf)]

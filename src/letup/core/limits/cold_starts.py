"""Allows for the requests that have to open a connection, and so reach the server late.

A process is taken to have a pool of connections: an attempt that has ended leaves one for a later
attempt. One that finds none is *cold*. All that is known of its request is that it arrives before
the attempt ends, so it counts from its end, or from `LONGEST_CONNECT` after its start if sooner.
A nested attempt that borrows a slot borrows its connection too, which may not be open yet.

The first attempts after a quiet time count as late from the outset. Later cold ones are as slow as
each other, and only a warm one could overtake them. So they count as late only once an attempt has
ended. Otherwise a batch of long calls would run at a fraction of its rate until its first answer.

A large burst can arrive late even on a warm pool, since clients keep few unused connections and
take time to send so many requests. The margin of a long period covers that. Under a short period,
the time by which an attempt of the burst was slower than the fastest counts as its delay. That is
capped at the first attempt's duration plus `_SENDING`, and the rest is taken to be the server's own
time. A warm attempt that starts beside a cold one is treated alike: it may lose its connection.
"""

from collections.abc import Mapping
from math import inf

from letup.core.limits.charge import Charge, Entry
from letup.core.limits.limit import Demand
from letup.core.limits.quota_window import JITTER, QuotaWindow
from letup.core.verdict import Transient, Verdict

_KEEP_ALIVE = 5.0
"""The seconds for which clients and servers commonly keep an unused connection."""
_KEPT_CONNECTIONS = 10
"""The unused connections that requests keeps. httpx keeps 20. A burst of more is a large one."""
_SENDING = 0.1
"""The seconds for which a request of a large burst may wait for the processor."""
_SHORT_PERIOD = 10.0
"""The longest period, in seconds, whose margin is too small for a burst that reconnects."""


class ColdStarts:
    """Follows one process's attempts. Each method returns a correction of their charges."""

    def __init__(self, windows: Mapping[str, QuotaWindow]) -> None:
        self._span = min((it.span for it in windows.values()), default=0)
        self._unused_since: list[float] = []  # for each connection in the pool
        self._cold: set[Charge] = set()  # those that are running
        self._undelayed: list[Charge] = []
        self._used_at = self._first_until = self._burst_until = -inf
        self._fastest, self._first_took = inf, 0.0  # the first to end was surely cold
        short = [it for it in windows.values() if it.period <= _SHORT_PERIOD]
        self._burst_span = min((it.span for it in short if it.burst > 1), default=0)

    def start(self, charge: Charge, demand: Demand, now: float) -> list[Entry]:
        # A wait for the window itself is no quiet time. The margin covers a reconnection after it.
        quiet_since = now - _KEEP_ALIVE - self._span
        if self._used_at < quiet_since or demand.new_client:
            self._first_until = now + self._span
            self._unused_since.clear()
        self._used_at = charge.local_start = now
        if demand.needs_slot:
            unused = self._unused_since
            if len(unused) > _KEPT_CONNECTIONS and unused[-_KEPT_CONNECTIONS - 1] >= quiet_since:
                self._burst_until = now + self._burst_span
            if unused and unused.pop() >= quiet_since:
                return []
            unused.clear()
            self._burst_until = now + self._burst_span
        elif not self._cold:
            return []
        self._cold.add(charge)
        if now < self._first_until:
            return charge.delay(inf)
        self._undelayed.append(charge)
        return []

    def end(self, charge: Charge, demand: Demand, verdict: Verdict, now: float) -> list[Entry]:
        self._used_at, took = now, now - charge.local_start
        if demand.needs_slot and not isinstance(verdict, Transient):  # which may have broken it
            self._unused_since.append(now)
            if self._burst_span and verdict is not None:
                self._fastest = took if took < self._fastest else self._fastest
                self._first_took = self._first_took or took
        entries = self.expect_warm() if self._undelayed else []
        if charge in self._cold:
            self._cold.remove(charge)
            entries += charge.delay(took - JITTER)
        elif now < self._burst_until and self._fastest + JITTER < took < self._span:
            longest = self._first_took + _SENDING
            entries += charge.delay(min(took - JITTER, longest) - self._fastest)
        return entries

    def expect_warm(self) -> list[Entry]:
        """Notes that the next attempt may be warm, as a nested one or another process's may."""
        undelayed, self._undelayed = self._undelayed, []
        return [entry for it in undelayed for entry in it.delay(inf)]

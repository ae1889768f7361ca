"""Paces the requests to an origin that has never responded, and decides that it is dead.

Patience is for an outage of an origin that was working. Most hosts on a list from the web that do
not respond are gone for good, so they get a few quick attempts, provided that the network works.
"""

from math import inf

from letup.batch.scheduling.network import Network

ATTEMPTS = 3
"""An origin is dead after this many attempts, or once they have taken `LONG_WAIT` seconds."""
LONG_WAIT = 20.0

_RETRY_GAPS = (0.25, 0.75)
_PROBE_GAP = 5.0  # while the network may be down
_OVERLAP_AFTER = 1.0  # in case only the first URL hangs
_POLL_INTERVAL = 0.25


class FirstContact:
    """The attempts at one origin before its first response.

    Attributes:
        attempts: The requests that have started.
        hangs: Whether the latest request has been slow to end.
    """

    __slots__ = ("_failed_at", "_failed_from", "_started", "_waited", "attempts", "hangs")

    def __init__(self) -> None:
        self.attempts, self.hangs = 0, False
        self._started = self._failed_at = -inf
        self._failed_from = inf  # the start of the failed attempt by which to judge the origin
        self._waited = 0.0

    def record_start(self, now: float) -> None:
        self.attempts += 1
        self._started, self._failed_from, self.hangs = now, inf, True

    def record_failure(self, started: float, now: float, *, of_proxy: bool) -> None:
        self._waited += now - started
        self._failed_at, self._failed_from = now, inf if of_proxy else started
        self.hangs = now - started >= _OVERLAP_AFTER and not self._exhausted()

    def _exhausted(self) -> bool:
        return self.attempts >= ATTEMPTS or self._waited >= LONG_WAIT

    def give_up(self, network: Network, in_flight: int) -> bool:
        """Whether the last attempt has failed while the network was up. It says so only once."""
        was_up = network.up_since <= self._failed_from <= network.last_up
        if in_flight or not (was_up and self._exhausted()):
            return False
        self._failed_from = inf
        return True

    def ready_at(self, network: Network, in_flight: int, *, quick: bool) -> float:
        """When the next attempt may start. Without `quick`, the origin's breaker paces retries."""
        if in_flight:
            return inf if self._exhausted() else self._started + _OVERLAP_AFTER
        if not (quick and self.attempts):
            return -inf
        if self._exhausted() or (self.attempts > 1 and network.up_since == inf):
            return self._failed_at + _PROBE_GAP
        return self._failed_at + _RETRY_GAPS[self.attempts - 1]

    def poll_at(self, network: Network, now: float) -> float:
        """When new evidence of the network could allow `give_up`, or an earlier attempt."""
        if self._exhausted():
            return now + _POLL_INTERVAL if network.up_since <= self._failed_from < inf else inf
        return now + 4 * _POLL_INTERVAL

"""Keeps the evidence that the network works, so that a dead host is not confused with an outage."""

from math import inf

CHECK_INTERVAL = 1.0
"""The least time between two test connections."""

_CANDIDATES = 8


class Network:
    """The evidence that the network is up, which all the origins of a batch share.

    Any response is evidence. So is a connection to an origin that has served requests, in this run
    or an earlier one, which is opened when no response has come lately.

    Attributes:
        several_origins: Whether the list has more than one origin.
        last_up: The time of the latest evidence.
        needs_check: Whether a host has failed since then.
    """

    def __init__(self) -> None:
        self.several_origins = self.needs_check = False
        self._up_since, self.last_up = inf, -inf
        self._first_listed = ""
        self._candidates: list[str] = []
        self._checked_at = -inf

    @property
    def seen_up(self) -> bool:
        """Whether anything has shown that the network works, since the last failed test."""
        return self._up_since < inf

    def was_up_at(self, time: float) -> bool:
        """Whether there is evidence from before and after that time, and no failed test since."""
        return self._up_since <= time <= self.last_up

    def add_listed(self, origin: str) -> None:
        self._first_listed = self._first_listed or origin
        self.several_origins |= origin != self._first_listed

    def add_candidate(self, origin: str) -> None:
        """Notes an origin that has served a request."""
        if origin not in self._candidates:
            self._candidates = [origin, *self._candidates[: _CANDIDATES - 1]]

    def record_up(self, now: float) -> None:
        self.last_up, self.needs_check = now, False
        if self._up_since == inf:
            self._up_since = now

    def record_failed_check(self) -> None:
        """Forgets the evidence so far. The next test goes elsewhere, as one origin may be down."""
        self._up_since = inf
        self._candidates.append(self._candidates.pop(0))

    def start_check(self, now: float) -> str | None:
        """The origin to connect to, if a test is due."""
        due = now >= max(self._checked_at + CHECK_INTERVAL, self.last_up + CHECK_INTERVAL / 4)
        if not (self.needs_check and due and self._candidates):
            return None
        self._checked_at = now
        return self._candidates[0]

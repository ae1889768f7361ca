"""Decides whether an origin is down, when to probe it, and when to give up on it.

This is the circuit breaker, set to make requests wait while it is open. Its cooldown grows with
the length of the outage, and after `patience` seconds the origin's rows fail. Only a row's own
failures count against its retries: a failure while the origin is down uses none.
"""

from math import inf

from letup.core.limits.breaker import CircuitBreaker
from letup.core.limits.limit import Demand, Permit
from letup.core.verdict import TRANSIENT
from letup.policy import Breaker

STREAK = 5
"""This many failures in a row are an outage. As many 429s in a row are the origin's limit."""
MAX_BEFORE_RESPONSE = 8
"""Requests in flight before the first response, so that a dead host ties up few connections."""
THROTTLED_PATIENCE = 2
"""An origin that only throttles gets a multiple of the patience, to outlast a quota per minute."""
GIVEN_UP_FOR = 60.0
"""After this many seconds, an origin that was given up gets one more probe."""

_COOLDOWN_SHARE = 0.2  # of the outage so far, so a recovery is noticed at most a fifth late
_MIN_COOLDOWN, _MAX_COOLDOWN = 0.1, 5.0
_STILL_SENDING = 1.0
# This cooldown only bounds how long a probe blocks the next. The stall timeout ends it far sooner.
_BREAKER = Breaker(failures=STREAK, wait=True, cooldown="1d")


class OriginHealth(CircuitBreaker):
    """The breaker of one origin.

    Attributes:
        responses: A count of the responses that were not temporary failures.
        since: When the current run of failures or 429s began; infinite if there is none.
        given_up_until: Until this time, the origin's rows fail with no request.
    """

    def __init__(self, patience: float) -> None:
        super().__init__(_BREAKER, on_change=id)
        self.patience = patience
        self.responses = self._throttled = 0
        self.since = inf
        self.given_up_until = self._alive_at = self._sending_until = -inf

    @property
    def down(self) -> bool:
        return self.state != "closed"

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        unproven = not self.responses and not self.down
        return inf if unproven and in_flight >= MAX_BEFORE_RESPONSE else self.until

    def cooldown(self, now: float) -> float:
        """Grows with the outage, but leaves a last probe for the end of the patience."""
        outage = now - self.since
        growing = min(max(outage * _COOLDOWN_SHARE, _MIN_COOLDOWN), _MAX_COOLDOWN)
        return min(growing, self.patience - outage)

    def record_response(self, now: float) -> None:
        """Any response that is not a temporary failure, even a 404, ends an outage."""
        self.close()
        self.responses += 1
        self.since, self._alive_at, self._throttled = inf, now, 0
        self.given_up_until = self._sending_until = -inf

    def record_sending(self, now: float) -> None:
        """An earlier response is still arriving, so the origin may be full but is not dead."""
        self._alive_at, self._sending_until = now, now + _STILL_SENDING
        self.since = max(self.since, now)

    def record_failure(
        self, permit: Permit, now: float, *, repeated: bool = False, own_fault: bool = False
    ) -> bool:
        """Counts a temporary failure, and returns whether it is part of an outage.

        `repeated` says that this row has failed before. `own_fault` says that the cause seems to
        be its URL, so that it is no evidence of an outage.
        """
        if own_fault and not self.down and now >= self._sending_until:
            return False
        self.since = min(self.since, max(permit.started, self._alive_at))
        self.release(permit, TRANSIENT, now, 0)
        if now >= self.since + self.patience:
            # A few requests that hang can outlast the patience long before they make a streak.
            if repeated and self.streak > 1:
                self.open(now)
            if self.down:
                self.given_up_until = now + GIVEN_UP_FOR
        return self.down

    def record_throttled(self, now: float, pause: float = 0.0) -> bool:
        """Counts a throttled request, and returns whether its retry is free.

        The origin is up, so its limits and not the probes set the rate. The patience starts at the
        end of the first `pause` that it asks for.
        """
        self.close()
        self._throttled += 1
        if self._throttled == 1:
            self.since = now + pause
        if self._throttled < STREAK:
            return False
        if now >= self.since + THROTTLED_PATIENCE * self.patience:
            self.given_up_until = now + GIVEN_UP_FOR
        return True

"""Takes permits in batches for a process that starts thousands of attempts a second.

At that speed a round trip for each attempt would cost more than the attempt. It applies only under
a rate alone, where a permit is nothing but a charge. The server gives spare permits only out of an
unused burst, and they expire after `LIFETIME`, so an attempt starts no longer after its charge
than the rate already allows for a late timer.
"""

from math import inf

from letup.core.limits.gcra import LATENESS

LIFETIME = LATENESS / 2

_MAX_SPARE = 64


class SparePermits:
    """The permits that were charged in advance. The limiter holds its lock for each method.

    Args:
        rate: The guard's rate, or 0 if it may not have spare permits.
    """

    def __init__(self, rate: float) -> None:
        # The rate replaces this many within their lifetime, so unused ones cost almost nothing.
        self._most = min(int(rate * LIFETIME), _MAX_SPARE)
        self._count = self._left = 0
        self._expires = -inf

    def take(self, now: float) -> bool:
        """Uses one spare permit, and returns whether there was one."""
        if not self._left or now >= self._expires:
            return False
        self._left -= 1
        return True

    def wanted(self, now: float) -> int:
        """How many to request: more if the last batch ran out early, else as many as were used."""
        ran_out = not self._left and now < self._expires
        return min(2 * self._count + 1, self._most) if ran_out else self._count - self._left

    def refill(self, count: int, now: float) -> None:
        self._count, self._left, self._expires = count, count, now + LIFETIME

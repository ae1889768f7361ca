"""A quota that the service states in its headers: spend it freely, then wait for the reset.

Spreading it over its period would make a hundred calls take a minute under 5,000 an hour.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import LimitParams
from letup.core.verdict import Success


@dataclass(slots=True)
class AdvertisedQuota:
    """Attempts up to `last_serial` may start before `resets_at`."""

    last_serial: float = inf
    resets_at: float = -inf
    amount: float = 1.0
    """The most that one period is known to allow."""
    period: float = 0.0
    """Zero until the quota has been spent and renewed."""
    source: int = 0
    """The serial of the attempt whose response gave these figures."""
    remaining: float = 0.0
    overtaken: int = 0
    """The earlier attempts that it may have overtaken, and that are taken off `remaining`."""
    newest: int = 0
    """The last attempt that had started by then. Those up to it may have overtaken the source."""

    def recall(self, amount: float, period: float) -> None:
        """Keeps the figures that an earlier run found, which one response does not give."""
        self.amount, self.period = max(amount, 1), period

    def apply(self, params: LimitParams, starts: int) -> None:
        params.last_serial, params.resets_at = self.last_serial, self.resets_at
        if starts >= self.last_serial:  # until a response gives the next period's figures
            params.concurrency = min(params.concurrency, int(self.amount))
            params.paused_until = max(params.paused_until, self.resets_at)

    def update(
        self, serial: int, success: Success, now: float, earlier: int = 0, later: int = 0
    ) -> None:
        """Reads a response. One with no figures ends a quota that is past its reset.

        `earlier` is how many attempts that started before this one are still in flight, and `later`
        how many have started since.
        """
        came_first = (success.remaining or 0) > self.remaining and now < self.resets_at
        if serial < self.source:
            if self.overtaken and came_first:
                self.overtaken, self.last_serial = self.overtaken - 1, self.last_serial + 1
        elif came_first and serial <= self.newest:
            self.last_serial += 1
        elif success.remaining is not None and success.reset is not None:
            if serial > self.last_serial + self.overtaken:
                self.period = max(self.period, success.reset)
            # Attempts that started after this one are not in its count, and so use it up.
            self.source, self.last_serial = serial, serial + success.remaining - earlier
            self.remaining, self.overtaken, self.newest = success.remaining, earlier, serial + later
            self.resets_at = now + success.reset
            self.amount = max(self.amount, success.remaining + 1)
        elif now >= self.resets_at:
            self.last_serial = inf

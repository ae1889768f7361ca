"""The rate limit: spaces starts evenly, by the generic cell rate algorithm (GCRA).

Each start moves `theoretical_arrival` one interval later, and a start is allowed once that is no
more than a burst ahead of the clock. A server's bucket refills from when a burst arrives, which may
be late. So only a burst that follows a quiet time goes whole, and later starts allow for jitter.

Timers fire late, and at a few hundred starts a second that alone would lose a tenth of the rate.
So a caller that had to wait is charged from when it was due, up to `LATENESS` earlier. A caller
that finds the limit idle gets no such credit.
"""

from math import inf

from letup.core.limits.limit import Demand, Limit, Permit
from letup.core.limits.quota_window import JITTER, with_margin
from letup.policy.units import whole_amount_and_period

LATENESS = 0.005

BURST_MARGIN = JITTER + LATENESS
"""The seconds by which a server's bucket may start to refill later than ours."""


def interval_of(rate: float) -> float:
    """The seconds between starts. One period's amount is spread over the period and its margin."""
    amount, period = whole_amount_and_period(rate)
    return with_margin(period) / amount


class Gcra(Limit):
    """Allows one start for each `interval`, and `burst` of them together.

    Attributes:
        burst_left: What is left of the burst that the last quiet time allowed.
        due: When the caller that waits could start. It is infinite if none waits for a time.
    """

    __slots__ = ("burst", "burst_left", "due", "interval", "theoretical_arrival")

    def __init__(self, interval: float, burst: float) -> None:
        self.interval, self.burst = interval, burst
        self.theoretical_arrival, self.due = -inf, inf
        self.burst_left = 0.0

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        if demand.cost <= self.burst_left:
            return -inf
        ahead = (self.burst - demand.cost) * self.interval - BURST_MARGIN
        return self.theoretical_arrival - ahead if ahead > 0 else self.theoretical_arrival

    def commit(self, permit: Permit) -> None:
        now, cost = permit.started, permit.demand.cost
        if now >= self.theoretical_arrival + BURST_MARGIN:
            self.burst_left = self.burst
        self.burst_left = self.burst_left - cost if self.burst_left > cost else 0
        since = max(now if now < self.due else self.due, now - LATENESS, self.theoretical_arrival)
        self.theoretical_arrival = since + cost * self.interval
        if self.theoretical_arrival > now:
            self.due = inf

    def idle(self, now: float) -> bool:
        return now >= self.theoretical_arrival

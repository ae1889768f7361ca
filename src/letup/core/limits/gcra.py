"""The rate limit: spaces starts evenly, by the generic cell rate algorithm (GCRA).

The state is one time, `theoretical_arrival`. Each start moves it one interval later, and a start is
allowed once it is no more than a burst ahead of the clock.

Timers fire late, and at a few hundred starts a second that alone would lose a tenth of the rate.
So a caller that had to wait is charged from when it was due, up to `LATENESS` earlier. A caller
that finds the limit idle gets no such credit.
"""

from math import inf

from letup.core.limits.limit import Demand, Limit, Permit

LATENESS = 0.005


class Gcra(Limit):
    """Allows `rate` starts a second, and `burst` of them together.

    `backlogged` is true while callers wait for this limit and for no other.
    """

    __slots__ = ("backlogged", "burst", "interval", "theoretical_arrival")

    def __init__(self, rate: float, burst: float) -> None:
        self.interval = 1 / rate
        self.burst = burst
        self.theoretical_arrival = -inf
        self.backlogged = False

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        return self.theoretical_arrival - (self.burst - demand.cost) * self.interval

    def commit(self, permit: Permit) -> None:
        now = permit.started
        since = now - LATENESS if self.backlogged else now
        if since < self.theoretical_arrival:
            since = self.theoretical_arrival
        self.theoretical_arrival = since + permit.demand.cost * self.interval
        self.backlogged = self.backlogged and self.theoretical_arrival <= now

    def idle(self, now: float) -> bool:
        return now >= self.theoretical_arrival

"""The retry budget.

A count of retries per call multiplies the load just when a service is weakest. A budget ties
retries to the traffic as a whole, so that an outage adds a share of the load and not a multiple.
"""

from collections import deque

from letup.core.limits.limit import Limit, Permit
from letup.core.limits.rolling_counter import RollingCounter
from letup.policy import Budget

ROUNDING = 1e-9  # 0.29 × 100 is just under 29


class RetryBudget(Limit):
    """Allows retries up to a reserve, plus a share of the calls of the last window."""

    __slots__ = ("_budget", "_expiries", "calls")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.calls = RollingCounter(budget.window)
        self._expiries: deque[float] = deque()

    def commit(self, permit: Permit) -> None:
        if permit.demand.first:
            self.calls.add(permit.started)

    def idle(self, now: float) -> bool:
        return not self.spent(now)

    def spent(self, now: float) -> int:
        """How many retries were made in the last window."""
        while self._expiries and self._expiries[0] <= now:
            self._expiries.popleft()
        return len(self._expiries)

    def left(self, now: float) -> int:
        """How many retries could be made now."""
        budget = self._budget
        allowed = int(budget.reserve + budget.ratio * self.calls.count(now) + ROUNDING)
        return max(allowed - self.spent(now), 0)

    def spend(self, now: float) -> bool:
        """Takes one retry, if there is one."""
        if not self.left(now):
            return False
        self._expiries.append(now + self._budget.window)
        return True

    def slices(self) -> list[float]:
        """When each retry stops counting, and then a 1 for each, for a store to save."""
        return [*self._expiries, *[1] * len(self._expiries)]

    def restore(self, expiries: list[float], amounts: list[float]) -> None:
        """Replaces all the retries with the two halves of `slices`."""
        self._expiries = deque(expiries)

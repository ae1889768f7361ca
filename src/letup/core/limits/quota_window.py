"""A sliding window that holds one quota, in constant memory.

At most `amount` in any `period` also satisfies a server that counts in fixed windows, or with a
bucket of that size. The server counts a request when it arrives, and one request may be slower to
arrive than another. So what an attempt spends stays in the window for the period and a margin.
"""

from bisect import bisect_right
from math import floor, inf

JITTER = 0.05
"""The seconds by which one request may take longer than another to reach the server."""

WINDOW_SLICES = 256
"""Charges that expire within one such part of the window are merged, and expire with the last."""

TOLERANCE = 1e-9
"""The share of a quota that is put down to rounding: 0.1 + 0.2 is just over 0.3."""

_LONGEST_MARGIN = 2.0
"""The cap on the margin, in seconds, so that a daily quota does not lose a quarter of an hour."""


def with_margin(period: float) -> float:
    """Adds the margin to a period: the jitter, and 1% for our own delays and clock drift."""
    return period + min(JITTER + period / 100, _LONGEST_MARGIN)


class QuotaWindow:
    """What has been spent of one quota, and when it stops counting.

    Attributes:
        burst: How much of the amount may be spent at one instant. A rate spaces the rest.
        span: The seconds for which a charge counts.
        expiries: When each slice stops counting, in order.
        amounts: What each slice holds.
    """

    __slots__ = ("_used", "_width", "amount", "amounts", "burst", "expiries", "period", "span")

    def __init__(self, amount: float, period: float, burst: float = inf) -> None:
        self.amount, self.period, self.span = amount, period, with_margin(period)
        self.burst = min(burst, amount)
        self._width = self.span / WINDOW_SLICES
        self.expiries: list[float] = []
        self.amounts: list[float] = []
        self._used = 0.0

    def expiry(self, at: float, cost: float) -> float:
        """When a charge made `at` a time stops counting. One above the amount counts for longer."""
        return at + (self.span if cost <= self.amount else self.span * cost / self.amount)

    def left(self, now: float) -> float:
        """What may still be spent. It is below zero if real costs were above their estimates."""
        return self.amount - sum(self.amounts[bisect_right(self.expiries, now) :])

    def ready_at(self, cost: float) -> float:
        """When there is room for `cost`. A cost above the amount waits for an empty window."""
        excess, ready_at = self._used + cost - self.amount * (1 + TOLERANCE), -inf
        if excess > 0:
            for ready_at, amount in zip(self.expiries, self.amounts, strict=True):  # noqa: B007
                if (excess := excess - amount) <= 0:
                    break
        return ready_at

    def add(self, expiry: float, amount: float, now: float) -> None:
        """Counts `amount` until `expiry`. A negative one takes back a charge of that expiry."""
        expiries, amounts = self.expiries, self.amounts
        if expiries and expiries[0] <= now:
            self._drop(0, bisect_right(expiries, now))
        if expiry <= now:
            return
        own, index = floor(expiry / self._width), len(expiries)
        if index and expiries[-1] > expiry:
            index = bisect_right(expiries, own, key=lambda it: floor(it / self._width))
        if index and floor(expiries[last := index - 1] / self._width) == own:
            amounts[last] += amount
            self._used += amount
            if expiry > expiries[last]:
                expiries[last] = expiry
            if amount < 0 and amounts[last] <= self.amount * TOLERANCE:
                self._drop(last, index)
        elif amount > 0:
            expiries[index:index], amounts[index:index] = [expiry], [amount]
            self._used += amount

    def slices(self) -> list[float]:
        """The expiries and then their amounts, for a store to save."""
        return self.expiries + self.amounts

    def restore(self, expiries: list[float], amounts: list[float]) -> None:
        """Replaces all that is spent with the two halves of `slices`."""
        self.expiries, self.amounts, self._used = expiries, amounts, sum(amounts)

    def _drop(self, start: int, stop: int) -> None:
        del self.expiries[start:stop], self.amounts[start:stop]
        self._used = sum(self.amounts)

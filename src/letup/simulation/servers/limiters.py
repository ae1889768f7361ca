"""The rules by which model servers refuse requests."""

from collections import deque
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import inf
from random import Random

_ROUNDING = 1e-9


class ServerLimiter:
    """One rule. A server admits a request only if all its limiters have no wait."""

    def wait(self, now: float) -> float:
        """The seconds until a request would be admitted; 0 or less if it would be now."""
        raise NotImplementedError

    def admitted(self, now: float, ends: float) -> None:
        """Counts a request that is served until `ends`."""

    def refused(self, now: float) -> None:
        """Counts a request that was refused."""


@dataclass
class ServerBucket(ServerLimiter):
    """`burst` tokens that refill at `rate`, or at a quarter of it in every other `slow_for`."""

    rate: float
    burst: float = 1
    slow_for: float = inf
    _refilled: float = 0.0

    def wait(self, now: float) -> float:
        return self._refilled - (self.burst - 1) * self._interval(now) - _ROUNDING - now

    def admitted(self, now: float, ends: float) -> None:
        self._refilled = max(self._refilled, now) + self._interval(now)

    def _interval(self, now: float) -> float:
        return (4 if now // self.slow_for % 2 else 1) / self.rate


@dataclass
class FixedWindow(ServerLimiter):
    """`amount` requests in each `period`. One too many gets all refused for `ban` seconds."""

    amount: int
    period: float
    resets_at: float
    ban: float = 0.0
    used: int = 0
    _banned_until: float = -inf

    def wait(self, now: float) -> float:
        if now >= self.resets_at:
            self.resets_at += ((now - self.resets_at) // self.period + 1) * self.period
            self.used = 0
        return max(self._banned_until, self.resets_at if self.used >= self.amount else now) - now

    def admitted(self, now: float, ends: float) -> None:
        self.used += 1

    def refused(self, now: float) -> None:
        if self.used >= self.amount and now >= self._banned_until:
            self._banned_until = now + self.ban


@dataclass
class SlidingWindow(ServerLimiter):
    """`amount` requests in any `period`. With `counts_refusals`, those use up the amount too."""

    amount: int
    period: float
    counts_refusals: bool = False
    _times: deque[float] = field(default_factory=deque)

    def wait(self, now: float) -> float:
        while len(self._times) > self.amount:
            self._times.popleft()
        return self._times[0] + self.period - now if len(self._times) == self.amount else 0

    def admitted(self, now: float, ends: float) -> None:
        self._times.append(now)

    def refused(self, now: float) -> None:
        if self.counts_refusals:
            self._times.append(now)


@dataclass
class SlidingCounter(ServerLimiter):
    """A sliding window as HAProxy estimates it, from two fixed ones. Refusals count.

    The last window's count fades evenly over the current one.
    """

    amount: int
    period: float
    _opened: float = 0.0
    _last: int = 0
    _current: int = 0

    def wait(self, now: float) -> float:
        while now >= self._opened + self.period:
            self._opened, self._last, self._current = self._opened + self.period, self._current, 0
        left, room = self._opened + self.period - now, self.amount - 1 - self._current
        if room < 0:
            return left
        return left - room * self.period / self._last - _ROUNDING if self._last else 0

    def admitted(self, now: float, ends: float) -> None:
        self._current += 1

    def refused(self, now: float) -> None:
        self._current += 1


@dataclass
class ConnectionLimit(ServerLimiter):
    """`slots` requests at once."""

    slots: int
    _ends: list[float] = field(default_factory=list)

    def wait(self, now: float) -> float:
        while self._ends and self._ends[0] <= now:
            heappop(self._ends)
        return self._ends[0] - now if len(self._ends) >= self.slots else 0

    def admitted(self, now: float, ends: float) -> None:
        heappush(self._ends, ends)


@dataclass
class RandomRefusals(ServerLimiter):
    """Refuses a `share` of requests at any load."""

    share: float
    random: Random

    def wait(self, now: float) -> float:
        return _ROUNDING if self.random.random() < self.share else 0

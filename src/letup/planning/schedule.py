"""A policy's retries as rows and totals, for a call whose every attempt fails.

Rows and totals take each attempt to last its whole `timeout`. The count of attempts takes them to
fail at once. Each is the worse case for its figure.
"""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice
from math import inf
from typing import NamedTuple

from letup.planning.clients import OtherClient
from letup.planning.convolution import ConvolvedWaits
from letup.planning.sampling import SampledWaits, is_sampled
from letup.planning.waits import Wait, ends_at_once, ranges, waits
from letup.policy import Policy, PolicyError

MAX_RETRIES = 1000
RARE = 1e-6
"""Where only a deadline ends the retries, those less likely than this are left out."""

_HALVINGS = 64


class RetryRow(NamedTuple):
    """One retry: its wait, the chance that it happens, and the total time up to it."""

    wait: Wait
    """The wait if the retry happens. For one that cannot happen, the wait as it would be drawn."""
    chance: float
    total: Wait
    """The time to final failure, if this retry were the last."""


class Schedule:
    """The rows and totals of a policy. `after` is the Retry-After of each failure.

    A time that overflows a float is infinite.
    """

    def __init__(self, policy: Policy, after: float | None, client: OtherClient | None) -> None:
        self._waits = partial(waits, policy, after, client)
        self._deadline, self._timeout = policy.deadline or inf, policy.timeout or 0.0
        self.approximate = is_sampled(policy, client)
        self._count = 0 if ends_at_once(policy, after) else _count(policy)
        usual = self._usual_retries()
        self._calls = (
            SampledWaits(policy, after, client, usual)
            if self.approximate
            else ConvolvedWaits(policy, after, client)
        )
        first = min(self._timeout, self._deadline)
        self.total = Wait(first, first, first)
        self.rows = list(self._rows())

    def cdf(self, time: float) -> float:
        """The chance that the final failure has come by `time`."""
        return 1.0 if time >= self.total.max else self._calls.cdf(time)

    def quantile(self, share: float) -> float:
        low, _, high = self.total
        if high == inf:
            return inf
        if self.cdf(low) >= share:
            return low
        for _ in range(_HALVINGS):
            middle = low + (high - low) / 2
            low, high = (low, middle) if self.cdf(middle) >= share else (middle, high)
        return high if high == self.total.max else _within(_rounded(high), *self.total[::2])

    def _usual_retries(self) -> int:
        """How many retries a call makes whose every wait is the mean."""
        most = MAX_RETRIES if self._count is None else self._count
        if self._deadline == inf:
            return most
        means = (wait.mean for wait in islice(self._waits(), most))
        for retry, time in enumerate(accumulate(means), 1):
            if time >= self._deadline:
                return retry
        if self._count is None:
            raise _too_many()
        return most

    def _rows(self) -> Iterator[RetryRow]:
        deadline, timeout = self._deadline, self._timeout
        # Running calls have taken from `low` to `high`, and none gave up before `stopped`.
        low, mean, high = self.total
        stopped, running, certain = inf, True, True
        for retry, drawn in enumerate(islice(self._waits(), self._count), 1):
            if deadline < inf and running:
                running = low + drawn.min < deadline
                if high + drawn.max > deadline or not running:
                    stopped, certain = min(stopped, max(low, deadline - drawn.max)), False
            wait, chance, attempt = drawn, 1.0 if certain else 0.0, timeout
            # Without a deadline a sum can overflow, and then has no distribution to follow.
            if deadline < inf or high + drawn.max + timeout < inf:
                likelihood, waited, attempt = self._calls.retry()
                if running and not certain:
                    most = min(drawn.max, deadline - low)
                    chance = _rounded(likelihood)
                    usual = _rounded(waited) if chance else drawn.mean
                    wait = Wait(drawn.min, _within(usual, drawn.min, most), most)
            if self._count is None and chance < RARE:
                self.total = self.total._replace(min=min(stopped, self.total.mean))
                return
            if retry > MAX_RETRIES:
                raise _too_many()
            if running:
                low = min(low + wait.min + timeout, deadline)
                high = min(high + wait.max + timeout, deadline)
                mean += chance * (wait.mean + (attempt if high == deadline else timeout))
                least = min(low, stopped)
                self.total = Wait(least, _within(mean, least, high), high)
            yield RetryRow(wait, chance, self.total)


def most_attempts(policy: Policy, after: float | None, client: OtherClient | None) -> int:
    """The most attempts that a call can make, which it does when they fail at once."""
    if ends_at_once(policy, after):
        return 1
    retries = _count(policy)
    if retries is None:
        return len(Schedule(policy.replace(timeout=None), after, client).rows) + 1
    if policy.deadline is None:
        return retries + 1
    starts = accumulate(low for low, _ in islice(ranges(policy, after, client), retries))
    return 1 + sum(start < policy.deadline for start in starts)


def _count(policy: Policy) -> int | None:
    """The number of rows, or `None` if the deadline decides it."""
    if policy.retries is not None and policy.retries <= MAX_RETRIES:
        return policy.retries
    if policy.deadline is not None:
        return None
    if policy.retries is None:
        raise PolicyError(
            "retries is none and there is no deadline, so a failing call never ends: "
            "set either to get a plan"
        )
    raise PolicyError(
        f"retries is over {MAX_RETRIES:,}, the most that a plan holds: lower it, or set a deadline"
    )


def _too_many() -> PolicyError:
    return PolicyError(
        f"the deadline leaves time for over {MAX_RETRIES:,} retries, the most that a plan holds: "
        "lower deadline or retries, or lengthen the waits"
    )


def _rounded(estimate: float) -> float:
    """Drops the digits that are only the grid's noise."""
    return float(f"{estimate:.6g}")


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)

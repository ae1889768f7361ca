"""Decides whether one call is retried, and after how long."""

from enum import Enum
from math import inf

from letup.core.retry.backoff import backoff
from letup.core.verdict import FailureVerdict, Fatal
from letup.policy import Policy

MAX_FREE_RETRIES = 200
"""The most free retries that one call gets, so that a call that always fails still ends.

A lone call makes every probe of an hour's wait for a window, and this must be well above those.
"""
LONGEST_WINDOW = 3600.0
"""The longest window, in seconds, that is waited out when the server does not say when it ends."""
_WINDOW_MARGIN = 60.0  # for a window that ends a little late


class StopReason(Enum):
    """Why a call gives up. The value is the reason as users read it."""

    RETRIES = "no retries left"
    DEADLINE = "the deadline leaves no time for another attempt"
    RETRY_AFTER = "the server asked for a longer wait than max_retry_after"
    UNSAFE = "the call is not safe to repeat"
    SPENT_INPUT = "a retry would get only the rest of a file or an iterator"
    BUDGET = "the retry budget is spent"
    BREAKER = "the circuit breaker is open"
    OUTAGE = "the service is down"
    NESTED = "an inner guard already gave up on this failure"
    QUEUE_FULL = "the wait queue is full"
    NO_RESUME = "the stream has delivered items, and has no resume function"
    FATAL = "the failure is fatal"


def exceeds_max_retry_after(policy: Policy, after: float) -> bool:
    """Whether the server asked for too long a wait. Such a wait ends the call; it is never cut."""
    return after == inf or (policy.max_retry_after is not None and after > policy.max_retry_after)


def longest_wait_for_limit(policy: Policy) -> float:
    """The seconds for which a service may refuse every call before it counts as down."""
    accepted = inf if policy.max_retry_after is None else policy.max_retry_after
    return min(accepted, LONGEST_WINDOW) + _WINDOW_MARGIN


def honouring(policy: Policy, drawn: float, after: float | None, draw: float) -> float:
    """The longer of the backoff and the server's wait, which `draw` lengthens by its jitter.

    `draw` is the number in [0, 1) from which the backoff was drawn.
    """
    return drawn if after is None else max(drawn, after * (1 + policy.retry_after_jitter * draw))


class RetryState:
    """One call's count of retries and its backoff. The call must be over by `deadline`."""

    __slots__ = ("_next_is_free", "deadline", "free_retries", "policy", "previous", "retries")

    def __init__(self, policy: Policy, deadline: float = inf) -> None:
        self.policy = policy
        self.deadline = deadline
        self.reset()

    def reset(self) -> None:
        """Starts the count and the backoff again, as after real progress."""
        self.retries = 0
        self.free_retries = 0
        self._next_is_free = False
        self.previous: float | None = None

    def take_over(self, attempts: int, free_retries: int) -> None:
        """Counts the failed attempts of a nested call, which this call's next retry continues.

        That retry stands for one of them, so it is free if they all were.
        """
        free = min(free_retries, MAX_FREE_RETRIES - self.free_retries)
        self._next_is_free = free == attempts > 0
        self.free_retries += free - self._next_is_free
        self.retries += max(attempts - free - 1, 0)

    def next_delay(
        self,
        failure: FailureVerdict,
        now: float,
        draw: float,
        free_retry: bool = False,
        outage: bool = False,
    ) -> float | StopReason:
        """The wait before the next attempt, or why there is none.

        A retry in an `outage` is not counted and has no backoff: `Patience` paces and ends those.
        """
        policy = self.policy
        if not failure.repeat:
            return StopReason.FATAL if isinstance(failure, Fatal) else StopReason.UNSAFE
        if policy.retries == 0 or not (outage or self._count(free_retry)):
            return StopReason.RETRIES
        if failure.after is not None and exceeds_max_retry_after(policy, failure.after):
            return StopReason.RETRY_AFTER
        drawn = 0.0
        if not outage:
            drawn = backoff(policy, self.retries + self.free_retries, self.previous, draw)
            self.previous = drawn
        wait = honouring(policy, drawn, failure.after, draw)
        return wait if now + wait < self.deadline else StopReason.DEADLINE

    def _count(self, free_retry: bool) -> bool:
        """Counts one more retry, or returns False if none is left."""
        free_retry, self._next_is_free = free_retry or self._next_is_free, False
        if free_retry and self.free_retries < MAX_FREE_RETRIES:
            self.free_retries += 1
        elif self.policy.retries is None or self.retries < self.policy.retries:
            self.retries += 1
        else:
            return False
        return True

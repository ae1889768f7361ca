"""A guard's statistics, as users get them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from letup.core.limits.breaker import BreakerState
from letup.runtime.state import GuardState


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """What `Guard.stats` returns: the guard's counts in this process, and its limits now.

    Example:
        >>> guard = Guard(on=OSError)
        >>> guard.call(int)
        0
        >>> guard.stats().calls
        1
    """

    calls: int
    attempts: int
    retries: int
    failures: int
    """Attempts classified as `Transient`."""
    throttled: int
    """Attempts classified as `Throttled`."""
    gave_up: int
    """Calls that the guard ended, those it never let start included."""
    in_flight: int
    """Attempts that are running. A nested one in the outer attempt's slot is not counted."""
    waiting: int
    """Callers that queue for a slot, the rate, a pause or the breaker."""
    breaker: BreakerState | None
    concurrency: int | None
    """The limit in force, which `adaptive` moves."""
    rate: float | None
    found_limit: str | None
    """What `adaptive` has found, such as `"8 at once"`. The wording may change."""
    paused: float
    """The seconds left of a server's pause."""
    hedges: int = 0
    """Second copies of slow attempts. `attempts` counts them too."""
    quotas: Mapping[str, float] = field(default_factory=dict, hash=False)
    """What is left of each quota. It is negative after a real cost that did not fit."""


def snapshot(state: GuardState, key: Hashable) -> Stats:
    counts, limits = state.counters.read(), state.snapshot(key)
    return Stats(
        in_flight=counts.in_flight,
        calls=counts.first + counts.calls - counts.prepaid,
        attempts=counts.first + counts.attempts - counts.prepaid,
        retries=counts.retries,
        failures=counts.failures,
        throttled=counts.throttled,
        gave_up=counts.gave_up,
        waiting=limits.waiting,
        breaker=limits.breaker,
        concurrency=limits.concurrency,
        rate=limits.rate,
        found_limit=limits.found_limit,
        paused=limits.paused,
        hedges=counts.hedges,
        quotas=limits.quotas or {},
    )

"""What a kind of store must do: keep a guard's limits, and run requests on them atomically.

Its methods may block. They are called on background threads, and a call that takes longer than
`TIMEOUT` is abandoned. The waiting, the leases' renewal and the fallback are the limiter's work.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.sample import LimitChange
from letup.core.limits.breaker import BreakerAction, BreakerState
from letup.core.limits.charge import Entry
from letup.core.limits.limit import Amounts, Demand
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.runtime.backends.base import Backend

TIMEOUT = 1.0
"""The seconds that a store has to answer, including the time to connect."""

RECHECK = 1
"""The most seconds that a waiting process lets pass before it asks again."""

GRACE = 0.02
"""The seconds by which a waiting process may always be late for its turn."""

HEAD_START = 5
"""The seconds of waiting that each level of priority counts as, so that none starves."""

UNTIL_CLOSED = 1e9
"""The seconds that stand for a breaker that stays open, in JSON, which has no infinity."""

_SHARED_SETTINGS = ("concurrency", "rate", "burst", "adaptive", "budget", "breaker", "quotas")


class Unavailable(Exception):
    """The store did not run a request. The message reads on from the store's label.

    Args:
        reason: The cause, such as "Connection refused". It must not include a password.
        misconfigured: Whether somebody must change a setting, so that waiting will not help.
    """

    def __init__(self, reason: str, misconfigured: bool = False) -> None:
        super().__init__(f"{'cannot be used' if misconfigured else 'is out of reach'} ({reason})")


class NoAnswer(Unavailable):
    """The store did not answer in time."""

    def __init__(self, seconds: float = TIMEOUT) -> None:
        super().__init__(f"no answer in {seconds:g} s")


class Release(NamedTuple):
    """How the attempt of a `Grant` ended."""

    token: Any
    verdict: Verdict


class Adjustment(NamedTuple):
    """A correction of what the quotas were charged, in the store's time."""

    entries: Sequence[Entry]


class RetryCheck(NamedTuple):
    """A retry that the breaker and the budget must allow. It is due after `wait` seconds."""

    wait: float
    free: bool


class BreakerOverride(NamedTuple):
    """A change of the breaker by hand. If it is opened, that is for `seconds`, which may be inf."""

    action: BreakerAction
    seconds: float


class StoreRequest(NamedTuple):
    """All that one member has pending. The store applies the fields in this order.

    Attributes:
        held: The slots that the member holds after these releases, or None if its limits count no
            slots. It is a total, so that the next request makes up for one that was lost. A member
            that counts none sends only the releases that begin a pause.
        lease: The seconds for which the member and its slots count, unless it sends again.
        demands: What its callers wait for, to be granted in order until one must wait. With none,
            the member gives up its place among the processes that wait.
        horizon: A demand that is due within this many seconds may be granted now, with a delay. A
            distant member could otherwise start only one paced attempt for each round trip.
    """

    held: int | None
    lease: float
    adjustments: Sequence[Adjustment] = ()
    overrides: Sequence[BreakerOverride] = ()
    releases: Sequence[Release] = ()
    retries: Sequence[RetryCheck] = ()
    demands: Sequence[Demand] = ()
    horizon: float = 0.0


class Grant(NamedTuple):
    """A demand that may start after `delay` seconds. `token` comes back with its release."""

    token: object
    delay: float = 0.0


class StoreReply(NamedTuple):
    """The answer to one request. Times are in seconds from the moment of the reply.

    Attributes:
        overloads: For each release, whether our own load caused the attempt's failure.
        stops: For each retry, the reason if it is not allowed.
        grants: One for each of the first demands. The others are `rejected`, or must `wait`.
        rejected: The time for which demands are rejected.
        outage: Whether they are rejected because the service is down, and not by the breaker.
        wait: The time after which to ask again.
        due: The time until the demand that must wait is likely to be granted, for people to see.
        parked: Whether another member's release may end that wait early.
        time: The store's own clock. A grant was charged at exactly this time plus its `delay`.
        members: The number of processes that use the guard.
        other_settings: Another member's `shared_settings`, if they differ from this one's.
        concurrency: The concurrency limit in force.
        rate: The rate limit in force, if the adaptive limit sets it.
        found_limit: The service's limit in words, if the adaptive limit has found it.
        learned: The record of that limit.
        limit_change: The adaptive limit's last change that was large enough for an event.
        next_start: The time until the rate and the quota of requests allow a start, at the soonest.
        paused: The time until a server's pause ends.
        held: The time until the adaptive limit's spent window resets, or until its next probe.
        quotas: What is left of each quota.
        breaker: The breaker's state.
        cooldown: The time until the breaker allows a probe.
    """

    overloads: Sequence[bool] = ()
    stops: Sequence[StopReason | None] = ()
    grants: Sequence[Grant] = ()
    rejected: float | None = None
    outage: bool = False
    wait: float | None = None
    due: float = -inf
    parked: bool = False
    time: float = 0.0
    members: int = 1
    other_settings: dict[str, Any] | None = None
    concurrency: float = inf
    rate: float | None = None
    found_limit: str | None = None
    learned: LearnedLimit | None = None
    limit_change: LimitChange | None = None
    next_start: float = -inf
    paused: float = -inf
    held: float = -inf
    quotas: Amounts | None = None
    breaker: BreakerState | None = None
    cooldown: float = -inf


class Membership(ABC):
    """One process's use of one guard's limits. Its methods raise `Unavailable` if they fail.

    Attributes:
        is_local: Whether `try_exchange` is worth calling.
    """

    is_local = False

    @abstractmethod
    def exchange(self, request: StoreRequest) -> StoreReply:
        """Runs a request. Calls come one at a time, but an abandoned one may still be running."""

    def try_exchange(self, request: StoreRequest) -> StoreReply | None:
        """Runs a request on a caller's thread. Returns None if it would take long, or fails."""
        return None

    @abstractmethod
    def wait_for_release(self, seconds: float) -> bool:
        """Blocks a parked member for up to `seconds`, and returns whether it should ask again.

        A store that cannot notify its members sleeps briefly, and returns True.
        """


class Storage(ABC):
    """One process's access to one store. Making it does no I/O.

    Attributes:
        label: The store's name in messages, such as "the store at cache:6379".
    """

    label: str

    @abstractmethod
    def join(self, name: str, policy: Policy) -> Membership:
        """Makes a new member of the guard called `name`, with no I/O."""

    @abstractmethod
    def read_status(self) -> list[dict[str, Any]]:
        """Returns the rows of `letup status --json`, or raises `Unavailable`. It writes nothing."""

    def check_caller(self, backend: Backend) -> None:
        """Raises `TypeError` if it cannot serve this thread or task, which is about to acquire."""
        return


def shared_settings(policy: Policy) -> dict[str, Any]:
    """The settings that a fleet must agree on. Those that are off are left out."""
    settings = policy.as_dict()
    settings["quotas"] = policy.quotas and {
        name: {"amount": amount, "period": period} for name, amount, period in policy.quotas
    }
    return without_unset({name: settings[name] for name in _SHARED_SETTINGS})


def without_unset(fields: dict[str, Any]) -> dict[str, Any]:
    """Copies nested dicts without the values that are None or False."""
    return {
        name: without_unset(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None and value is not False
    }

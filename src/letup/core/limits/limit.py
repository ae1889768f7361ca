"""What every limit has in common: a demand goes in, and a permit comes out."""

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from letup.core.verdict import Verdict

Amounts = Mapping[str, float]
"""An amount for each of some quotas, by name."""


class Demand(NamedTuple):
    """What one attempt asks of the limits."""

    first: bool = True
    """False for a retry."""
    cost: float = 1
    """How many starts it takes from the rate."""
    needs_slot: bool = True
    """The wait queue makes it false for a nested attempt that gets the slot of its `parent`."""
    amounts: Amounts | None = None
    """What it takes from the quotas, besides one of `requests`."""
    priority: int = 0
    """A higher one goes first in the wait queue."""
    sheddable: bool = True
    """False for the item of a map, which bounds its own waiters: `max_waiting` ignores it."""
    peek: bool = False
    """True to wait until a permit could be granted, and get one that holds and costs nothing."""
    failing_since: float = inf
    """When an attempt of the call first failed."""
    parent: "Permit | None" = None
    """For a nested attempt, the permit of the attempt around it."""
    new_client: bool = False
    """True for the first attempt of an HTTP client or a thread, which may find no connection."""


FIRST = Demand()
RETRY = Demand(first=False)


class Permit:
    """A permit for one attempt.

    Attributes:
        demand: What was asked for.
        started: When the permit was granted.
        in_flight: The slots in use at that time, this attempt's included.
        records: What each limit noted in `commit`, for its `release` to read.
        overload: Set by a limit in `release`, if our own load caused the attempt's failure. The
            retry is then free of `retries` and of the budget, and the breaker ignores the attempt.
        outage: Set by `Patience` in `release`, if the attempt failed because the service is down.
        reported: Whether the limits have had the attempt's verdict.
        ended: Whether the attempt is over, so that its slot can be lent no more.
        held: Whether its slot stays taken after that, as for a response that is still being read.
    """

    __slots__ = (
        "demand",
        "ended",
        "has_slot",
        "held",
        "in_flight",
        "outage",
        "overload",
        "records",
        "reported",
        "started",
    )

    def __init__(self, demand: Demand, started: float, in_flight: int) -> None:
        self.demand = demand
        self.started = started
        self.in_flight = in_flight
        self.records: dict[Limit, Any] = {}
        self.has_slot = demand.needs_slot
        self.reported = self.overload = self.outage = self.ended = self.held = False


class Rejected(NamedTuple):
    """The answer to a demand while no attempt is allowed, for `retry_after` seconds more."""

    retry_after: float
    queue_full: bool = False
    outage: bool = False
    """True if the service is down, as the adaptive limit or the patience has found."""


def ignore(_event: object) -> None:
    """Does nothing. It is the default for a callback, such as `on_change`."""


SHED = Rejected(0.0, queue_full=True)
"""The answer to a demand for which the wait queue has no room."""


class Limit:
    """One limit on attempts. A subclass overrides the steps that it needs.

    Admission checks every limit, and commits to all of them only if all allow the attempt.
    """

    __slots__ = ()

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        """Returns the earliest time at which the demand may start, and changes nothing.

        The time is infinite if only a release can help. Any release may change it.
        """
        return -inf

    def commit(self, permit: Permit) -> None:
        """Charges an attempt that starts now."""

    def release(self, permit: Permit, verdict: Verdict, now: float, in_flight: int) -> None:
        """Records how an attempt ended. `in_flight` counts the other attempts' slots.

        A permit that another controller granted has no record of this limit.
        """

    def idle(self, now: float) -> bool:
        """Whether a new instance would enforce the same, so that this one can be dropped."""
        return True

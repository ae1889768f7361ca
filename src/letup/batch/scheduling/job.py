"""The scheduling state of one row, from its first request to its last."""

from typing import Any, TypeVar

from letup.batch.scheduling.origin import Origin
from letup.core.call import Call
from letup.core.limits.limit import Amounts, Permit
from letup.policy.quotas import REQUESTS


class BatchJob:
    """One row that has had a request. A command adds the fields that it needs.

    Attributes:
        home: The origin of the listed URL. `origin` is that of the current request.
        target: The name of the origin that gets the next request. A redirect changes it.
        permit: The current request's permit from the origin's `limiter`.
        local_permit: Its permit from the origin's `local` limits. With no store it is the same.
        status: That of the latest request's response, if it had one.
        follows_hang: Whether the origin was hanging when the current request started.
        sends: How often libcurl was about to send the current request. It is counted only if the
            origin has `spending`.
    """

    loop = None
    permit: Any
    local_permit: Permit
    status: int | None = None
    follows_hang = False
    sends = 0

    def __init__(self, home: Origin, call: Call) -> None:
        self.home = self.origin = home
        self.target, self.call = home.name, call

    def wake(self) -> None:
        self.origin.wake()

    @property
    def was_stopped(self) -> bool:
        """Whether libcurl was kept from sending more requests than the permit has paid for."""
        return self.sends > self.call.demand.cost

    def pay_for(self, requests: int) -> None:
        """Has each later permit cover this many requests, which libcurl sends in one transfer."""
        self.call.demand = self.call.demand._replace(cost=requests, amounts={REQUESTS: requests})

    def record_cost(self) -> None:
        """Adds the cost of the permit that it has just got to the origin's spending."""
        if (spending := self.origin.spending) is not None:
            self._cost = {REQUESTS: 1, **(self.call.demand.amounts or {})}
            self._second = spending.add(self.origin.name, self._cost)

    def try_send(self, now: float) -> bool:
        """Counts a request that is about to leave, and returns whether it may."""
        self.sends += 1
        origin = self.origin
        if origin.shared:
            origin.shared.record_sent(self.permit, now)
        if origin.quotas:
            origin.quotas.record_sent(self.local_permit, now)
        return not self.was_stopped

    def settle(self, real: Amounts, now: float) -> None:
        """Replaces the current request's estimated cost with its real one. Give each name once."""
        origin = self.origin
        if origin.shared:
            origin.shared.adjust(self.permit, real, now)
        if origin.quotas:
            origin.quotas.adjust(self.local_permit, real, now)
        if origin.spending is not None:
            origin.spending.settle(origin.name, self._second, self._cost, real)

    def settle_requests(self, now: float) -> None:
        """Refunds the requests that never left, as when there was no connection."""
        if self.origin.spending is not None and self.sends < self.call.demand.cost:
            self.settle({REQUESTS: self.sends}, now)


AnyJob = TypeVar("AnyJob", bound=BatchJob)

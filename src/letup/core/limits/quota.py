"""Quotas: a token bucket for each, charged with an estimate that the real cost later replaces.

A bucket holds one period's amount and refills evenly, as those of the large model APIs do. An
attempt starts once every bucket holds its estimate. A real cost above the estimate may leave a
bucket below zero, and later attempts then wait for that too.
"""

from collections.abc import Iterable
from math import inf

from letup.core.limits.limit import Amounts, Demand, Limit, Permit
from letup.policy.quotas import REQUESTS, Quota


class TokenBucket:
    """One quota. It held `level` at the time `updated`."""

    __slots__ = ("amount", "level", "rate", "updated")

    def __init__(self, quota: Quota) -> None:
        self.amount = self.level = quota.amount
        self.rate = quota.amount / quota.period
        self.updated = -inf

    def level_at(self, now: float) -> float:
        return min(self.level + (now - self.updated) * self.rate, self.amount)

    def ready_at(self, cost: float) -> float:
        """When the bucket holds `cost`, or is full if it can never hold as much."""
        missing = min(cost, self.amount) - self.level
        return self.updated + missing / self.rate if missing > 0 else -inf

    def take(self, cost: float, now: float) -> None:
        """A negative cost is a refund, which fills the bucket no further than its amount."""
        self.level, self.updated = min(self.level_at(now) - cost, self.amount), now


class QuotaLimit(Limit):
    """All the quotas of one service."""

    def __init__(self, quotas: Iterable[Quota]) -> None:
        self.buckets = {quota.name: TokenBucket(quota) for quota in quotas}

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        costs = costs_of(demand, self.buckets)
        return max(self.buckets[name].ready_at(cost) for name, cost in costs.items())

    def commit(self, permit: Permit) -> None:
        costs = permit.records[self] = costs_of(permit.demand, self.buckets)
        for name, cost in costs.items():
            self.buckets[name].take(cost, permit.started)

    def adjust(self, permit: Permit, real: Amounts, now: float) -> None:
        """Replaces what an attempt was charged with its `real` cost."""
        for name, extra in replace_charges(permit.records.get(self, {}), real).items():
            self.buckets[name].take(extra, now)

    def levels(self, now: float) -> dict[str, float]:
        return {name: bucket.level_at(now) for name, bucket in self.buckets.items()}

    def idle(self, now: float) -> bool:
        return all(bucket.level_at(now) == bucket.amount for bucket in self.buckets.values())


def costs_of(demand: Demand, names: Iterable[str]) -> dict[str, float]:
    """What a demand takes from each of the named quotas."""
    amounts = demand.amounts or {}
    return {name: amounts.get(name, 1 if name == REQUESTS else 0) for name in names}


def replace_charges(charged: dict[str, float], real: Amounts) -> dict[str, float]:
    """Updates `charged`, and returns the differences. So a repeat refunds nothing more."""
    extra = {name: real[name] - charged[name] for name in real if name in charged}
    charged.update({name: real[name] for name in extra})
    return extra

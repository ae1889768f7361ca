"""Quotas: at most an amount in any period, charged with an estimate that the real cost replaces.

An attempt starts once every window has room for its estimate. A real cost above the estimate may
overfill a window, and later attempts then wait for that too. The rate has a window as well, since
even spacing alone does not make up for a request that was slow to leave.
"""

from collections.abc import Iterable, Mapping
from math import inf

from letup.core.limits.charge import Charge, Entry
from letup.core.limits.cold_starts import ColdStarts
from letup.core.limits.limit import FIRST, Amounts, Demand, Limit, Permit
from letup.core.limits.quota_window import QuotaWindow
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.policy.quotas import REQUESTS
from letup.policy.units import whole_amount_and_period

RATE = "(rate)"
"""The name of the rate's window, which no quota can have."""


def windows_of(policy: Policy) -> dict[str, QuotaWindow]:
    """Makes a policy's windows. A rate has none if its burst asks for more than one period's."""
    windows = {name: QuotaWindow(amount, period) for name, amount, period in policy.quotas or ()}
    if policy.rate:
        amount, period = whole_amount_and_period(policy.rate)
        if policy.burst <= amount:
            windows[RATE] = QuotaWindow(amount, period, policy.burst)
    return windows


def costs_of(demand: Demand, names: Iterable[str]) -> dict[str, float]:
    """What a demand takes from each of the named windows."""
    amounts, costs = demand.amounts or {}, {}
    for name in names:
        costs[name] = demand.cost if name == RATE else amounts.get(name, int(name == REQUESTS))
    return costs


class QuotaLimit(Limit):
    """All the windows of one service. `in_store` is as for `AdmissionController`.

    Attributes:
        deferred: If it is a list, the corrections that follow a start are added to it and not
            applied, for an owner that can change the windows only in a transaction.
    """

    def __init__(self, windows: Mapping[str, QuotaWindow], in_store: bool = False) -> None:
        self.windows = windows
        self.deferred: list[Entry] | None = None
        self._cold_starts = None if in_store else ColdStarts(windows)
        self._usual_costs = costs_of(FIRST, windows)

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        latest = -inf
        for name, cost in self._costs(demand).items():
            if (ready_at := self.windows[name].ready_at(cost)) > latest:
                latest = ready_at
        return latest

    def commit(self, permit: Permit) -> None:
        now, costs = permit.started, self._costs(permit.demand)
        for name, cost in costs.items():
            window = self.windows[name]
            window.add(window.expiry(now, cost), cost, now)
        if self._cold_starts is not None:
            charge = permit.records[self] = Charge(self.windows, costs, now)
            if correction := self._cold_starts.start(charge, permit.demand, now):
                self.apply(correction, now)

    def release(self, permit: Permit, verdict: Verdict, now: float, in_flight: int) -> None:
        if self._cold_starts is None or (charge := permit.records.get(self)) is None:
            return
        if correction := self._cold_starts.end(charge, permit.demand, verdict, now):
            self._correct(correction, now)

    def expect_warm(self, now: float) -> None:
        """As `ColdStarts.expect_warm`. Call it before the check of that next attempt."""
        if self._cold_starts is not None:
            self.apply(self._cold_starts.expect_warm(), now)

    def record_sent(self, permit: Permit, now: float) -> None:
        """Counts an attempt from now, if its request leaves later than was allowed for."""
        if (charge := permit.records.get(self)) is not None:
            self._correct(charge.send(now), now)

    def adjust(self, permit: Permit, real: Amounts, now: float) -> None:
        """Replaces what an attempt was charged with its `real` cost."""
        if (charge := permit.records.get(self)) is not None:
            self._correct(charge.settle(real, now), now)

    def apply(self, entries: Iterable[Entry], now: float) -> None:
        """Applies a correction, or restores `entries`. Those of other quotas are ignored."""
        for name, expiry, amount in entries:
            if name in self.windows:
                self.windows[name].add(expiry, amount, now)

    def entries(self, now: float) -> list[Entry]:
        """All that is spent and still counts."""
        return [
            Entry(name, expiry, amount)
            for name, window in self.windows.items()
            for expiry, amount in zip(window.expiries, window.amounts, strict=True)
            if expiry > now
        ]

    def levels(self, now: float) -> dict[str, float]:
        """What is left of each quota."""
        return {name: window.left(now) for name, window in self.windows.items() if name != RATE}

    def idle(self, now: float) -> bool:
        return not any(it.expiries and now < it.expiries[-1] for it in self.windows.values())

    def _correct(self, entries: list[Entry], now: float) -> None:
        if self.deferred is None:
            self.apply(entries, now)
        else:
            self.deferred += entries

    def _costs(self, demand: Demand) -> Amounts:
        usual = not demand.amounts and demand.cost == 1
        return self._usual_costs if usual else costs_of(demand, self.windows)

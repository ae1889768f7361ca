"""The limits on attempts in flight."""

from math import inf

from letup.core.limits.limit import Demand, Limit, Permit

_MOST_TURNS = 4


class ConcurrencyLimit(Limit):
    """Allows `slots` attempts at once. Lowering `slots` interrupts none of them."""

    __slots__ = ("slots",)

    def __init__(self, slots: float) -> None:
        self.slots = slots

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        return inf if in_flight >= self.slots and demand.needs_slot else now


class TurnLimit(Limit):
    """Allows one attempt at a time, and a few more if each has a higher priority than the rest."""

    def __init__(self) -> None:
        self._holders: list[Permit] = []

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        if not (in_flight and demand.needs_slot):
            return now
        lower = (it.demand.priority < demand.priority for it in self._holders if it.has_slot)
        return now if in_flight < _MOST_TURNS and all(lower) else inf

    def commit(self, permit: Permit) -> None:
        self._holders = [*(it for it in self._holders if it.has_slot), permit]

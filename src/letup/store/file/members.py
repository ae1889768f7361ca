"""The processes that use one guard: their leases, and the queue in which they wait.

A member that gets a permit goes to the back, so none starves. Nothing is reserved: a member with
others ahead of it may start only if that leaves room for them. One that waits for a time is told
the time of its turn. One that waits for a release is *parked*, and watches its place in the file
until another member's request clears that mark. A member that misses its turn is removed, but gets
its place back if it returns.

The rules are those of redis/lua/queue.lua, and tests/store/test_fleet_queue.py holds both to them.
"""

from dataclasses import dataclass
from math import inf
from typing import Any, TypedDict

from letup.core.limits.admission import AdmissionController
from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.store.storage import GRACE, HEAD_START, RECHECK


class _HeldSlots(TypedDict):
    held: int
    expires: float


class _Place(TypedDict):
    """A member's place in the queue. Each level of priority puts `since` back by `HEAD_START`."""

    since: float
    expected_by: float
    parked: bool
    quota_due: float


@dataclass(frozen=True)
class Turn:
    """What a member that has waited `since` a time was promised: a start `due` at another."""

    since: float = inf
    due: float = inf
    promised_at: float = inf


class Members:
    """A guard's members, as `member` finds them in the row's `state`, which this changes."""

    def __init__(
        self, state: dict[str, Any], limits: AdmissionController, member: str, now: float
    ) -> None:
        self._state, self._limits, self._member, self._now = state, limits, member, now
        self.leases = state["members"] = live_leases(state, now)
        self._had_waiters = bool(state.get("queue"))
        self._queue = state["queue"] = live_places(state, now)
        self._queue.pop(member, None)

    def hold(self, slots: int, lease: float) -> None:
        """Records the slots that the member holds, and counts those of all members as in flight."""
        self.leases[self._member] = {"held": slots, "expires": self._now + lease}
        self._limits.in_flight = sum([it["held"] for it in self.leases.values()])

    def try_acquire(self, demand: Demand, turn: Turn) -> Permit | Rejected | float:
        """As `AdmissionController.try_acquire`, but leaves room for the members that are ahead."""
        limits, now = self._limits, self._now
        if not (self._queue and (ahead := self._ahead(demand, turn))) or limits.rejection(now):
            return limits.try_acquire(now, demand)
        if (quota_due := max(it["quota_due"] for it in ahead)) > -inf:
            return max(quota_due, now) + LATENESS  # or cheaper demands would keep the quota spent
        if demand.needs_slot and limits.in_flight + len(ahead) >= limits.limit:
            return inf
        start, interval = self._pace()
        due = start + len(ahead) * interval
        # Once its turn has come it leaves them no room: they are late, and the rate would go idle.
        overtaken = turn.promised_at <= self._state.get("overtaken_at", -inf)
        if now < min(due, inf if overtaken else max(start, turn.due)):
            limits.wait_until(start)
            return due
        return limits.try_acquire(now, demand)

    def enqueue(self, demand: Demand, turn: Turn, due: float) -> tuple[Turn, float, bool]:
        """Queues the member. Returns its turn, the seconds to wait, and whether it is parked."""
        limits, now = self._limits, self._now
        since = self._since(demand, turn)
        since = now if since == inf else since
        if since < turn.since and any(since < it["since"] for it in self._queue.values()):
            self._state["overtaken_at"] = now  # the turns that were promised before are void
        parked, ask_at = due == inf or self._is_probing(), min(due, now + RECHECK)
        if parked:
            ask_at = min([ask_at, *(it["expires"] for it in self.leases.values() if it["held"])])
        quota_due = -inf
        if limits.policy.quotas and limits.quotas and not self._ahead(demand, turn):
            quota_due = limits.quotas.check(demand._replace(cost=0), now, limits.in_flight)
        self._queue[self._member] = {
            "since": since,
            "expected_by": self._expected_by(since, ask_at),
            "parked": parked,
            "quota_due": quota_due if quota_due > now else -inf,
        }
        return Turn(since, due, now), ask_at - now, parked

    def stop_waiting(self) -> None:
        """Notes that the member waits for nothing."""
        if self._had_waiters and not self._queue:
            self._limits.stop_waiting()

    def wake_parked(self) -> None:
        """Clears the mark of the parked members that would now get a permit or a rejection."""
        if not self._queue:
            return
        limits = self._limits
        room = 0 if self._is_probing() else limits.limit - limits.in_flight
        for ahead, place in enumerate(sorted(self._queue.values(), key=lambda it: it["since"])):
            if place["parked"] and (ahead < room or limits.rejection(self._now)):
                place["parked"] = False
                place["expected_by"] = self._expected_by(place["since"], self._now)

    def _since(self, demand: Demand, turn: Turn) -> float:
        if demand.priority:
            return min(turn.since, self._now - demand.priority * HEAD_START)
        return turn.since

    def _ahead(self, demand: Demand, turn: Turn) -> list[_Place]:
        """Parked members are not ahead of a nested attempt: they may wait for its very slot."""
        since = self._since(demand, turn)
        places = (it for it in self._queue.values() if it["since"] < since)
        return [it for it in places if demand.needs_slot or not it["parked"]]

    def _pace(self) -> tuple[float, float]:
        """The earliest start but for the slots and quotas, and the seconds between starts."""
        limits = self._limits
        free = Demand(needs_slot=False, amounts={it.name: 0 for it in limits.policy.quotas or ()})
        start = max(it.check(free, -inf, 0) for it in limits.limits)
        adaptive = 1 / limits.adaptive.params.rate if limits.adaptive else 0.0
        return start, max(adaptive, limits.gcra.interval if limits.gcra else 0.0)

    def _is_probing(self) -> bool:
        breaker = self._limits.breaker
        return breaker is not None and breaker.state == "half-open" and self._now < breaker.until

    def _expected_by(self, since: float, ask_at: float) -> float:
        """The grace grows with the wait, so that a member that is always late gets its turn too."""
        return ask_at + min(GRACE + max(self._now - since, 0) / 2, RECHECK)


def live_leases(state: dict[str, Any], now: float) -> dict[str, _HeldSlots]:
    """The leases in a row's `state` that have not expired, by member."""
    return {member: it for member, it in state.get("members", {}).items() if now < it["expires"]}


def live_places(state: dict[str, Any], now: float) -> dict[str, _Place]:
    """The places in a row's `state` whose members have not missed their turn."""
    return {member: it for member, it in state.get("queue", {}).items() if now <= it["expected_by"]}


def is_parked(state: dict[str, Any], member: str) -> bool:
    """Whether a row's `state` has the member waiting for a release."""
    place = state.get("queue", {}).get(member)
    return place is not None and bool(place["parked"])

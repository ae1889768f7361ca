"""What a process knows of its shared limits from the store's replies. There is no I/O here.

A caller that wants a permit sets `asking`. The next request then has the demands of the first
callers in the queue, so a process costs the store the same however many of its callers wait. The
permits of the reply are kept here, and the callers take them in their turn.
"""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from math import inf
from weakref import WeakSet

from letup.core.limits.charge import Charge
from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Rejected
from letup.core.limits.quota import costs_of, windows_of
from letup.policy import Policy
from letup.store.limiter.permit import SharedPermit
from letup.store.storage import RECHECK, TIMEOUT, StoreReply

MAX_DEMANDS = 64
"""The most permits that a process asks for at once. A request blocks the store while it runs."""

Upcoming = Callable[[], Iterable[Demand]]
"""Gives the demands of the callers that wait, in the order in which they will take permits."""


class RemoteAdmission:
    """Hands out the permits that the store has granted, and decides when to ask for more.

    Args:
        lease: How long a permit waits for its caller, whose event loop may be blocked or stopped.
        give_back: Called with a permit that no caller will take.

    Attributes:
        windows: The sizes of the store's windows. They stay empty.
        held: The permits that hold a slot. If an interrupt loses one, the garbage collector
            removes it, and the next request frees its slot.
        granted: The permits that no caller has taken yet. Each is due at its `started`.
        last: The latest reply, which arrived at `last_at`.
        horizon: How long before a demand is due the store is asked for it.
        asking: Whether a caller wants a request to be sent now.
        waiting: Whether callers wait because the last reply said so.
        parked: The demand that waits for a release, if there is one.
    """

    def __init__(
        self,
        policy: Policy,
        lease: float,
        upcoming: Upcoming,
        give_back: Callable[[SharedPermit], object],
    ) -> None:
        self._policy, self._upcoming, self._give_back = policy, upcoming, give_back
        self._kept_for = max(lease, RECHECK)
        self.windows = windows_of(policy)
        self._stale_after = min((it.span / 2 for it in self.windows.values()), default=inf)
        self._were_stale = False
        self.held: WeakSet[SharedPermit] = WeakSet()
        self.last = StoreReply(
            concurrency=policy.concurrency or inf, breaker="closed" if policy.breaker else None
        )
        self.last_at, self.horizon = -inf, 0.0
        self.asking = self.waiting = self._woken = self._revoked = False
        self.parked: Demand | None = None
        self.granted: deque[SharedPermit] = deque()
        self._rejections: list[Rejected] = []
        self._asked: list[Demand] = []  # in the request that is under way
        self._ask_at = self._asked_at = -inf

    def try_acquire(self, now: float, demand: Demand) -> SharedPermit | Rejected | float:
        """As `AdmissionController.try_acquire`. If it sets `asking`, send a request."""
        self._drop_stale(now)
        self._skip_missed_turns(now)
        permit = self._granted_for(demand)
        if permit is None:
            self._drop_granted()  # they were for callers that this one has overtaken
            if self._rejections:
                return self._rejections.pop()
        elif permit.started <= now:
            self.granted.remove(permit)
            permit.demand, permit.started, self._were_stale = demand, now, False
            return permit
        if not self._asked and now >= self._next_request(demand):
            self.asking = True
        return self.ready_at(now, demand)

    def ready_at(self, now: float, demand: Demand) -> float:
        """When to call `try_acquire`, unless a reply or a wake-up comes first."""
        ask_at = self._next_request(demand)
        if ask_at <= now and (self.asking or self._asked):
            ask_at = now + TIMEOUT
        if permit := self._granted_for(demand):
            ask_at = min(ask_at, permit.started)
        return now if self._rejections and not permit else max(ask_at, now)

    def expected(self) -> int:
        """The permits that have been granted and not taken, or that are being asked for."""
        if self.asking:
            return len(list(islice(self._upcoming(), MAX_DEMANDS)))
        return len(self.granted) + len(self._asked)

    def must_wait(self, now: float, demand: Demand) -> bool:
        """Whether the last reply shows that the store would not grant the demand now."""
        return now < self._next_request(demand)

    def would_miss_deadline(self, now: float, deadline: float, demand: Demand) -> bool:
        """Whether the last reply shows that a wait until `deadline` would end with no answer."""
        last, breaker = self.last, self._policy.breaker
        rejects = breaker and not breaker.wait and now < self.last_at + last.cooldown
        rejects = rejects or last.outage
        if self.granted or rejects or last.breaker == "half-open" or now > self.last_at + RECHECK:
            return deadline <= now
        return deadline <= max(self.last_at + max(last.next_start, last.paused, last.cooldown), now)

    def stop_waiting(self) -> None:
        """Forgets the answers and the wait of callers that have all left."""
        self._drop_granted()
        self._rejections.clear()
        self.asking = self.waiting = False
        self._ask_at, self.parked = -inf, None

    def wake(self) -> None:
        """Ends the wait, so that the next caller asks the store."""
        self._ask_at, self.parked = -inf, None
        self._woken = True  # in case the reply that parks this member is still on its way

    def revoke(self) -> None:
        """Gives back the untaken permits, and those of the request that is under way."""
        self._drop_granted()
        self._revoked = True

    def run_timers(self, now: float) -> bool:
        """Does what is due at `next_timer`, and returns whether there was anything."""
        if self.granted and now >= self.granted[0].started + self._kept_for:
            self.stop_waiting()  # the callers' event loop has stopped, and must hold no slots
        elif self.parked and now >= self._ask_at:
            self.wake()
        else:
            return False
        return True

    def next_timer(self) -> float:
        expiry = self.granted[0].started + self._kept_for if self.granted else inf
        return min(expiry, self._ask_at if self.parked else inf)

    def take_demands(self, now: float) -> list[Demand]:
        """The demands for a request that is sent now. `record` must follow, if there are any."""
        wanted = self.asking or self.waiting
        answered = len(self.granted) + len(self._rejections)
        self._asked = list(islice(self._upcoming(), answered, MAX_DEMANDS)) if wanted else []
        self.asking = self.waiting = self._woken = self._revoked = False
        self._asked_at = now
        if not self._asked:
            self._ask_at, self.parked = -inf, None
        return self._asked

    def record(self, reply: StoreReply, now: float) -> None:
        """Takes in the reply to the request that is under way."""
        if _holds_back(reply) and not _holds_back(self.last):
            self._drop_granted()
        self.last, self.last_at = reply, now
        asked, self._asked = self._asked, []
        if not asked:
            return
        for demand, (token, delay) in zip(asked, reply.grants, strict=False):
            self.granted.append(permit := self.new_permit(demand, now + delay, token))
            if self.windows and not demand.peek:
                costs = costs_of(demand, self.windows)
                permit.charge = Charge(self.windows, costs, reply.time + delay)
                # The fastest round trip delays all starts alike. Whatever is beyond it is lateness.
                permit.clock_offset = reply.time - (self._asked_at + self.horizon / 2)
        denied = asked[len(reply.grants) :]
        if reply.rejected is not None:
            self._rejections += [Rejected(reply.rejected, outage=reply.outage)] * len(denied)
        self.waiting, self._ask_at, self.parked = reply.wait is not None, -inf, None
        if reply.wait is not None and not self._woken:
            self.parked = denied[0] if reply.parked else None
            self._ask_at = now + min(reply.wait, RECHECK) - (0 if reply.parked else self.horizon)
        callers = len(list(islice(self._upcoming(), MAX_DEMANDS)))  # some may have left
        self._drop_granted(keep=0 if self._revoked else callers)
        if not callers:
            self.stop_waiting()

    def abandon(self) -> None:
        """Forgets the request that is under way, and every wait. The store is lost."""
        self._asked = []
        self.stop_waiting()

    def new_permit(self, demand: Demand, started: float, token: object) -> SharedPermit:
        """Makes a permit, and counts its slot as held."""
        permit = SharedPermit(demand, started, self, token)
        if demand.peek:
            permit.has_slot, permit.reported = False, True
        elif permit.has_slot:
            self.held.add(permit)
        return permit

    def _drop_stale(self, now: float) -> None:
        """Gives back permits that are so late that their charges may leave the windows first.

        The second time in a row it keeps one, or an event loop that often blocks would get none.
        """
        if self.granted and now > self.granted[0].started + self._stale_after:
            self._drop_granted(keep=int(self._were_stale))
            self._were_stale = True

    def _skip_missed_turns(self, now: float) -> None:
        """Lets only a burst of overdue permits start, as after the callers' loop was blocked.

        The first callers get the later turns, and the last callers' permits are given back.
        """
        policy = self._policy
        overdue = [it.started for it in self.granted if it.started < now - LATENESS]
        if (policy.rate or policy.adaptive) and len(overdue) > policy.burst:
            turns = [it.started for it in self.granted if it.started >= overdue[-policy.burst]]
            for permit, turn in zip(self.granted, turns, strict=False):
                permit.started = turn
            self._drop_granted(keep=len(turns))

    def _next_request(self, demand: Demand) -> float:
        """When to ask the store for this demand. It is infinite until a wake-up."""
        if self.parked is None:
            return self._ask_at
        # A nested attempt that needs no slot is not held back by the lack of one.
        return -inf if self.parked.needs_slot and not demand.needs_slot else inf

    def _granted_for(self, demand: Demand) -> SharedPermit | None:
        """The first permit that was charged as this demand would be."""
        charge = self._charge(demand)
        for permit in self.granted:
            if self._charge(permit.demand) == charge:
                return permit
        return None

    def _charge(self, demand: Demand) -> tuple[object, ...]:
        amounts = demand.amounts if self._policy.quotas else None
        return demand.needs_slot, demand.peek, demand.cost, amounts

    def _drop_granted(self, keep: int = 0) -> None:
        while len(self.granted) > keep:
            self._give_back(self.granted.pop())


def _holds_back(reply: StoreReply) -> bool:
    """Whether the fleet is paused or rejects calls, which earlier permits must respect."""
    return reply.paused > 0 or reply.outage or reply.breaker == "open"

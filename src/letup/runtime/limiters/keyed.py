"""The limits of one key, under a ceiling that all the keys of a guard share.

An attempt needs a permit of both, and must hold neither while it waits for the other: a key's rate
would be charged long before the start, or one throttled key would fill the ceiling. So one caller
of a key at a time waits until the key has room, then takes the ceiling's permit, then the key's.
The ceiling's queue thus has one place for each key, and the keys take turns. A caller with a
higher priority gets a further place, or it would wait for its key's turn behind a batch.

A nested attempt has a parent in each of the three queues. It borrows the ceiling's slot from the
attempt around it, and the key's slot from the nearest attempt of its own key. It also borrows a
turn, since the caller whose turn it is may be waiting for the outer attempt's slot.
"""

from collections.abc import Callable, Hashable

from letup.core.limits.breaker import BreakerAction
from letup.core.limits.concurrency import TurnLimit
from letup.core.limits.limit import Amounts, Demand, Permit, Rejected
from letup.core.limits.wait_queue import NEXT
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.runtime.backends.clocks import Clock
from letup.runtime.limiters.backend import LimiterBackend, LimiterSnapshot, refund
from letup.runtime.limiters.local import LocalLimiter

_LONGEST_HOLD = 1.0
"""The seconds for which a ceiling's permit is held, if another caller took the key's first."""


class KeyPermit(Permit):
    """The `own` permit of one key's `limiter`, and the ceiling's if there is a ceiling."""

    __slots__ = ("ceiling", "limiter", "own")

    def __init__(
        self, demand: Demand, limiter: "KeyLimiter", own: Permit, ceiling: Permit | None
    ) -> None:
        if demand.parent is not None:
            demand = demand._replace(needs_slot=(ceiling or own).demand.needs_slot)
        super().__init__(demand, own.started, own.in_flight)
        self.limiter, self.own, self.ceiling = limiter, own, ceiling


class KeyLimiter:
    """The `LimiterBackend` of one key.

    Args:
        keep: Called on each use, so that the limiter is not dropped while its state matters.
    """

    def __init__(
        self,
        key: Hashable,
        own: LimiterBackend,
        ceiling: LimiterBackend | None,
        policy: Policy,
        clock: Clock,
        keep: Callable[["KeyLimiter"], object],
    ) -> None:
        self.key, self.ceiling = key, ceiling
        self._own, self._clock, self._keep = own, clock, keep
        self._turn = None
        if ceiling is not None:
            others = policy.max_waiting and policy.max_waiting - 1  # one waits in its turn
            self._turn = LocalLimiter(Policy(max_waiting=others), clock, extra=TurnLimit())

    def try_acquire(self, backend: Backend, demand: Demand) -> Permit | None:
        if self.ceiling is not None or (own := self._own.try_acquire(backend, demand)) is None:
            return None
        return self._granted(demand, own)

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> Permit | Rejected | None:
        if self._turn is None:
            own = await self._own.acquire(backend, self._own_demand(demand), deadline)
            return self._granted(demand, own) if isinstance(own, Permit) else own
        turn = await _acquire(self._turn, backend, demand, deadline)
        if not isinstance(turn, Permit):
            return turn
        try:
            return await self._acquire_both(backend, demand, deadline)
        finally:
            self._turn.release_nowait(turn, None)

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> Permit | None:
        if self._turn is not None and self._turn.admission.in_flight:
            return None
        own, ceiling = await self._own.acquire_if_free(backend, demand), None
        if own is None or self.ceiling is None:
            return own and self._granted(demand, own)
        try:
            ceiling = await self.ceiling.acquire_if_free(backend, demand)
        finally:
            if ceiling is None:
                refund(self._own, own, demand)
        return ceiling and self._granted(demand, own, ceiling)

    def lend(self, parent: Permit) -> Permit | None:
        assert isinstance(parent, KeyPermit)
        own, ceiling, demand = self._own.lend(parent.own), None, Demand(parent=parent)
        if own is None or self.ceiling is None or parent.ceiling is None:
            return own and self._granted(demand, own)
        try:
            ceiling = self.ceiling.lend(parent.ceiling)
        finally:
            if ceiling is None:
                self._own.release_nowait(own, None)
        return ceiling and self._granted(demand, own, ceiling)

    def record_sent(self, permit: Permit) -> None:
        for limiter, part in self.parts(permit):
            limiter.record_sent(part)

    def adjust(self, permit: Permit, real: Amounts) -> None:
        for limiter, part in self.parts(permit):
            limiter.adjust(part, real)
        self._keep(self)

    def release_nowait(self, permit: Permit, verdict: Verdict, keep_slot: bool = False) -> None:
        for limiter, part in self.parts(permit):
            part.held = permit.held
            limiter.release_nowait(part, verdict, keep_slot)

    async def release(
        self, backend: Backend, permit: Permit, verdict: Verdict, keep_slot: bool = False
    ) -> bool:
        try:
            parts = self.parts(permit)
            return any([await it.release(backend, part, verdict, keep_slot) for it, part in parts])
        except BaseException:
            self.release_nowait(permit, verdict, keep_slot)
            raise

    async def allow_retry(
        self, backend: Backend, wait: float, free_retry: bool
    ) -> StopReason | None:
        stop = await self._own.allow_retry(backend, wait, free_retry)
        if stop is None and self.ceiling is not None:
            return await self.ceiling.allow_retry(backend, wait, free_retry)
        return stop

    def override_breaker(self, action: BreakerAction, seconds: float) -> None:
        self._own.override_breaker(action, seconds)
        self._keep(self)

    def snapshot(self) -> LimiterSnapshot:
        own = self._own.snapshot()
        if self._turn is None or not self._turn.admission.in_flight:
            return own
        waiting = self._turn.snapshot().waiting + self._turn.admission.in_flight
        return own._replace(waiting=waiting, idle=False)

    @property
    def limiters(self) -> tuple[LimiterBackend, ...]:
        """The key's own limiter, and the ceiling's if there is one."""
        return (self._own,) if self.ceiling is None else (self._own, self.ceiling)

    def parts(self, permit: Permit) -> list[tuple[LimiterBackend, Permit]]:
        """Each of the `limiters`, with its part of the permit."""
        if not isinstance(permit, KeyPermit):  # it only reports a pause
            return [(self._own, permit)]
        above = [(self.ceiling, permit.ceiling)] if self.ceiling and permit.ceiling else []
        return [(self._own, permit.own), *above]

    async def _acquire_both(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> Permit | Rejected | None:
        assert self.ceiling is not None
        parent, for_key = demand.parent, self._own_demand(demand)
        above = demand._replace(parent=parent.ceiling) if isinstance(parent, KeyPermit) else demand
        while True:
            answer = await _acquire(self._own, backend, for_key._replace(peek=True), deadline)
            if isinstance(answer, Permit):
                answer = await _acquire(self.ceiling, backend, above, deadline)
            if not isinstance(ceiling := answer, Permit):
                return ceiling
            own, soon = None, min(deadline, self._clock.time() + _LONGEST_HOLD)
            try:
                own = await _acquire(self._own, backend, for_key._replace(priority=NEXT), soon)
            finally:
                if not isinstance(own, Permit):
                    refund(self.ceiling, ceiling, demand)
            if own is not None:
                return self._granted(demand, own, ceiling) if isinstance(own, Permit) else own

    def _own_demand(self, demand: Demand) -> Demand:
        """The demand on the key's own limits, whose parent is the nearest attempt of this key."""
        if (parent := demand.parent) is None:
            return demand
        while isinstance(parent, KeyPermit) and parent.limiter is not self:
            parent = parent.demand.parent
        return demand._replace(parent=parent.own if isinstance(parent, KeyPermit) else None)

    def _granted(self, demand: Demand, own: Permit, ceiling: Permit | None = None) -> KeyPermit:
        self._keep(self)
        return KeyPermit(demand, self, own, ceiling)


async def _acquire(
    limiter: LimiterBackend, backend: Backend, demand: Demand, deadline: float
) -> Permit | Rejected | None:
    permit = None if demand.parent else limiter.try_acquire(backend, demand)
    return permit or await limiter.acquire(backend, demand, deadline)

"""The limits of one key, under a ceiling that all the keys of a guard share.

An attempt needs a permit of both, and must hold neither while it waits for the other: a key's rate
would be charged long before the start, or one throttled key would fill the ceiling. So one caller
of a key at a time waits until the key has room, then takes the ceiling's permit, then the key's.
The ceiling's queue thus has one place for each key, and the keys take turns. A caller with a
higher priority gets a further place, or it would wait for its key's turn behind a batch.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from letup.core.limits.breaker import BreakerAction
from letup.core.limits.concurrency import TurnLimit
from letup.core.limits.limit import Amounts, Demand, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.runtime.backends.base import Backend
from letup.runtime.backends.clocks import Clock
from letup.runtime.limiters.backend import LimiterBackend, LimiterSnapshot, OwnLimiter, refund
from letup.runtime.limiters.local import LocalLimiter

_LONGEST_HOLD = 1.0
"""The seconds for which a ceiling's permit is held, if another caller took the key's first."""
_NEXT = 2**31
"""The priority of a caller that holds the ceiling's permit: it has already had its wait."""


class KeyPermit(NamedTuple):
    """The key's own permit, and the ceiling's if there is a ceiling."""

    own: Any
    ceiling: Any = None


class KeyLimiter:
    """The `LimiterBackend` of one key.

    Args:
        keep: Called on each use, so that the limiter is not dropped while its state matters.
    """

    def __init__(
        self,
        key: Hashable,
        own: OwnLimiter[Any],
        ceiling: LimiterBackend[Any] | None,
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

    def try_acquire(self, backend: Backend, demand: Demand) -> KeyPermit | None:
        if self.ceiling is not None or (own := self._own.try_acquire(backend, demand)) is None:
            return None
        return self._granted(own)

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> KeyPermit | Rejected | None:
        if self._turn is None:
            own = await self._own.acquire(backend, demand, deadline)
            return self._granted(own) if _is_permit(own) else own
        # The caller whose turn it is may be waiting for the slot that a nested attempt runs in.
        nested = not (demand.needs_slot and demand.needs_ceiling_slot)
        turn = await _acquire(self._turn, backend, demand._replace(needs_slot=not nested), deadline)
        if not _is_permit(turn):
            return turn  # type: ignore[no-any-return]
        try:
            return await self._acquire_both(backend, demand, deadline)
        finally:
            self._turn.release_nowait(turn, None)

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> KeyPermit | None:
        if self._turn is not None and self._turn.admission.in_flight:
            return None
        own, ceiling = await self._own.acquire_if_free(backend, demand), None
        if own is None or self.ceiling is None:
            return own and self._granted(own)
        try:
            ceiling = await self.ceiling.acquire_if_free(backend, demand)
        finally:
            if ceiling is None:
                refund(self._own, own, demand)
        return ceiling and self._granted(own, ceiling)

    def adjust(self, permit: KeyPermit, real: Amounts) -> None:
        for limiter, part in self._parts(permit):
            limiter.adjust(part, real)
        self._keep(self)

    def release_nowait(self, permit: KeyPermit, verdict: Verdict, keep_slot: bool = False) -> None:
        for limiter, part in self._parts(permit):
            limiter.release_nowait(part, verdict, keep_slot)

    async def release(
        self, backend: Backend, permit: KeyPermit, verdict: Verdict, keep_slot: bool = False
    ) -> bool:
        try:
            parts = self._parts(permit)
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

    async def _acquire_both(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> KeyPermit | Rejected | None:
        assert self.ceiling is not None
        above = demand._replace(needs_slot=demand.needs_slot and demand.needs_ceiling_slot)
        while True:
            answer = await _acquire(self._own, backend, demand._replace(peek=True), deadline)
            if _is_permit(answer):
                answer = await _acquire(self.ceiling, backend, above, deadline)
            if not _is_permit(ceiling := answer):
                return answer  # type: ignore[no-any-return]
            own, soon = None, min(deadline, self._clock.time() + _LONGEST_HOLD)
            try:
                own = await _acquire(self._own, backend, demand._replace(priority=_NEXT), soon)
            finally:
                if not _is_permit(own):
                    refund(self.ceiling, ceiling, demand)
            if own is not None:
                return self._granted(own, ceiling) if _is_permit(own) else own

    def _granted(self, own: Any, ceiling: Any = None) -> KeyPermit:
        self._keep(self)
        return KeyPermit(own, ceiling)

    def _parts(self, permit: KeyPermit) -> list[tuple[LimiterBackend[Any], Any]]:
        pairs = zip((self._own, self.ceiling), permit, strict=True)
        return [(limiter, part) for limiter, part in pairs if limiter is not None]


async def _acquire(
    limiter: LimiterBackend[Any], backend: Backend, demand: Demand, deadline: float
) -> Any:
    return limiter.try_acquire(backend, demand) or await limiter.acquire(backend, demand, deadline)


def _is_permit(answer: object) -> bool:
    return answer is not None and not isinstance(answer, Rejected)

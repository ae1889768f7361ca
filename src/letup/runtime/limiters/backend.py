"""What a guard needs from its limits, whether they are kept in this process or in a store."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from letup.core.limits.breaker import BreakerAction, BreakerState
from letup.core.limits.limit import Amounts, Demand, Permit, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.policy.quotas import REQUESTS
from letup.runtime.backends.base import Backend
from letup.runtime.backends.detect import running_loop

if TYPE_CHECKING:
    from letup.core.limits.admission import AdmissionController, Change

OnStoreError = Literal["local", "raise"]

LEASE = 10.0


class StoreChange(NamedTuple):
    """The store was lost, or is back. `message` says which, in words that hold no password."""

    message: str


OnChange = Callable[["Change | StoreChange"], object]


class LimiterSnapshot(NamedTuple):
    """The limits at one moment, as this process knows them. If `idle`, they can be dropped.

    `wait` is the time until they let a call start, if a slot is free by then.
    """

    waiting: int = 0
    breaker: BreakerState | None = None
    concurrency: int | None = None
    rate: float | None = None
    found_limit: str | None = None
    paused: float = 0.0
    idle: bool = True
    quotas: Amounts | None = None
    wait: float = 0.0

    @classmethod
    def of(cls, limits: "AdmissionController", now: float, waiting: int = 0) -> "LimiterSnapshot":
        """Describes local limits, for which `waiting` callers are queued."""
        due = max(it.check(Demand(needs_slot=False), now, 0) for it in limits.limits)
        return cls(
            waiting=waiting,
            breaker=limits.breaker.state if limits.breaker else None,
            concurrency=None if limits.limit == inf else int(limits.limit),
            rate=limits.rate,
            found_limit=limits.found_limit,
            paused=max(limits.paused_until - now, 0.0),
            idle=not waiting and limits.idle(now),
            quotas=limits.quotas.levels(now) if limits.quotas else None,
            wait=max(due - now, 0.0) if due < inf else 0.0,
        )


class LimiterBackend(Protocol):
    """The limits of one guard. `backend` is the caller's, and says how a method may wait.

    A permit may be released more than once: the first verdict counts, and the slot is freed once.
    """

    def try_acquire(self, backend: Backend, demand: Demand) -> Permit | None:
        """Returns a permit, if that takes no waiting and no I/O. Otherwise `acquire` decides."""

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> Permit | Rejected | None:
        """Waits for a permit. Returns `None` if none can come before `deadline`."""

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> Permit | None:
        """Returns a permit if one is free and nobody waits for it. It may take a round trip."""

    def lend(self, parent: Permit) -> Permit | None:
        """As `WaitQueue.lend`."""

    def record_sent(self, permit: Permit) -> None:
        """As `AdmissionController.record_sent`."""

    def adjust(self, permit: Permit, real: Amounts) -> None:
        """Replaces what the permit took from the quotas with the attempt's `real` cost."""

    def release_nowait(self, permit: Permit, verdict: Verdict, keep_slot: bool = False) -> object:
        """Releases a permit with no waiting, for an attempt that will not be retried."""

    async def release(
        self, backend: Backend, permit: Permit, verdict: Verdict, keep_slot: bool = False
    ) -> bool:
        """As `AdmissionController.release`. The permit is released even if this is cancelled."""

    async def allow_retry(
        self, backend: Backend, wait: float, free_retry: bool
    ) -> StopReason | None:
        """As `AdmissionController.allow_retry`."""

    def override_breaker(self, action: BreakerAction, seconds: float) -> None:
        """As `CircuitBreaker.override`. It stays open for `seconds`, which may be infinite."""

    def snapshot(self) -> LimiterSnapshot: ...


class LimiterSource(Protocol):
    """Makes limiters that processes share, as `letup.store.Store` does."""

    def limits(self, name: str, policy: Policy, on_change: OnChange) -> LimiterBackend:
        """This process's limiter for the guards called `name`. `on_change` is held weakly."""


def refund(limiter: LimiterBackend, permit: Permit, demand: Demand) -> None:
    """Releases a permit that was not used, and gives back what it took from the quotas."""
    limiter.adjust(permit, dict.fromkeys([REQUESTS, *(demand.amounts or ())], 0))
    limiter.release_nowait(permit, None)


def raise_if_loop_running() -> None:
    """Raises if this thread, which is about to wait behind tasks, is running an event loop."""
    if running_loop() is not None:
        raise RuntimeError(
            "waiting here would block the running event loop, and with it the tasks that "
            "are ahead: use the async form, or move the call to a thread"
        )

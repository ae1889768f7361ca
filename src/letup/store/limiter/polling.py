"""Shared limits for a loop that does its own waiting, such as the downloader's."""

from collections.abc import Callable, Sequence
from math import inf

from letup.core.limits.limit import FIRST, Amounts, Demand, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.errors import StoreError
from letup.policy import Policy
from letup.runtime.limiters.backend import OnChange
from letup.store.config import StoreConfig
from letup.store.connection.connection import Connection
from letup.store.limiter.session import Session
from letup.store.protocol import Adjustment, Release, Retry, SharedPermit


class PollingRedisLimiter:
    """Has the methods of `AdmissionController`, with all times on the caller's clock.

    `try_acquire`, `release`, `adjust` and `allow_retry` block for a round trip. The others use
    its reply.

    Args:
        on_change: Gets the events, in the caller's thread. Outages give no warning besides.
        wake: Called on the I/O thread when it may be time to call `try_acquire` again, as when
            another process has freed a slot.
    """

    def __init__(
        self,
        config: StoreConfig,
        connection: Connection,
        name: str,
        policy: Policy,
        on_change: OnChange,
        wake: Callable[[], object],
    ) -> None:
        self.policy = policy
        self._io, self._on_change = connection.io, on_change
        self._session = Session(config, connection, name, policy, wake, warn_of_outages=False)
        self._reply, self._sent_at, self._retry_at = self._session.last, -inf, -inf

    @property
    def limit(self) -> float:
        return self._reply.concurrency

    @property
    def rate(self) -> float | None:
        return self._reply.rate or self.policy.rate

    @property
    def found_limit(self) -> str | None:
        return self._session.last.found_limit

    @property
    def paused_until(self) -> float:
        return self._sent_at + self._reply.paused

    def blocked_until(self) -> float:
        return max(self.paused_until, self._sent_at + self._reply.cooldown)

    def ready_at(self, now: float, demand: Demand = FIRST) -> float:
        return now if self._session.ready_at(demand) == -inf else max(now, self._retry_at)

    def rejection(self, now: float) -> None:
        """Only `try_acquire` rejects, because another process may have closed the breaker."""

    def would_miss_deadline(self, now: float, deadline: float, demand: Demand = FIRST) -> bool:
        return self._session.would_take_longer(deadline - now)

    def try_acquire(self, now: float, demand: Demand = FIRST) -> SharedPermit | Rejected | float:
        """Raises `StoreError` if the store is unavailable and its `on_error` is "raise"."""
        self._session.events.warn()
        if now < (ready_at := self.ready_at(now, demand)):
            return ready_at
        if permits := self._round_trip(now, demands=[demand]):
            return permits[0]
        if isinstance(denial := self._session.denial(self._reply), StoreError):
            raise denial
        self._retry_at = now + (self._reply.wait or 0.0)
        return denial or self._retry_at

    def stop_waiting(self) -> None:
        if self._session.retry_at > -inf or self._session.position:
            self._io.run(self._session.leave_queue())

    def release(
        self, permit: SharedPermit, verdict: Verdict, now: float, keep_slot: bool = False
    ) -> bool:
        if self._session.sends_releases:
            self._round_trip(now, releases=[Release(permit, verdict, keep_slot)])
        return permit.free_retry

    def adjust(self, permit: SharedPermit, real: Amounts, now: float) -> None:
        if permit.charged:
            self._round_trip(now, adjustments=[Adjustment(permit, real)])

    def allow_retry(self, now: float, wait: float, free_retry: bool = False) -> StopReason | None:
        if not self._session.checks_retries:
            return None
        self._round_trip(now, retries=[Retry(wait, free_retry)])
        [stop] = self._reply.stops
        return StopReason[stop] if stop else None

    def idle(self, now: float) -> bool:
        return self._session.idle()

    def _round_trip(
        self,
        now: float,
        releases: Sequence[Release] = (),
        retries: Sequence[Retry] = (),
        demands: Sequence[Demand] = (),
        adjustments: Sequence[Adjustment] = (),
    ) -> list[SharedPermit]:
        sending = self._session.round_trip(releases, retries, demands, adjustments=adjustments)
        self._reply, permits = self._io.run(sending)
        self._sent_at = now
        self._session.events.emit(self._on_change)
        return permits

"""Admission under shared limits: by the store or, while that is unavailable, by a local share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from math import inf
from time import perf_counter
from typing import TypeGuard

from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.models.own_failures import OwnFailures
from letup.core.adaptive.sample import Sample
from letup.core.limits.admission import AdmissionController
from letup.core.limits.charge import Entry
from letup.core.limits.cold_starts import ColdStarts
from letup.core.limits.limit import Amounts, Demand, Permit, Rejected
from letup.core.limits.pause import pause_of
from letup.core.verdict import Success, Verdict, may_be_overload
from letup.errors import StoreError
from letup.runtime.limiters.backend import LimiterSnapshot, OnChange
from letup.store.config import SharedConfig
from letup.store.connection.connection import StoreConnection
from letup.store.limiter.events import EventReporter
from letup.store.limiter.permit import Pending, SharedPermit
from letup.store.limiter.remote import RemoteAdmission, Upcoming
from letup.store.limiter.session import StoreSession
from letup.store.storage import Adjustment, BreakerOverride, Release, RetryCheck


class SharedAdmission:
    """One member of a fleet, with the methods of an `AdmissionController`. None of them blocks.

    Where the store must be asked, `try_acquire` says to wait, and other answers are `Pending`.
    Times are those of `perf_counter`. The callbacks run on any thread, with `lock` held.

    Args:
        upcoming: Tells which permits to ask for.
        notify: Called when a caller that waits should try again.
        on_change: Gets the events.
        warn_of_outages: Whether an outage gives a warning as well as an event.
    """

    def __init__(
        self,
        connection: StoreConnection,
        config: SharedConfig,
        upcoming: Upcoming,
        notify: Callable[[], object],
        on_change: OnChange,
        warn_of_outages: bool = False,
    ) -> None:
        self.connection, self.policy, self._config = connection, config.policy, config
        self.events = EventReporter(config, connection.storage.label, on_change, warn_of_outages)
        self._remote = RemoteAdmission(config.policy, config.lease, upcoming, self._give_back)
        self._session = StoreSession(connection, config, self._remote, self.events, notify)
        self._cold_starts, self._own_failures = ColdStarts(self._remote.windows), OwnFailures()

    @property
    def lock(self) -> AbstractContextManager[object]:
        return self._session.lock

    @property
    def untaken(self) -> int:
        """The number of permits that the store has granted, and no caller has taken yet."""
        return len(self._remote.granted)

    @property
    def expected(self) -> int:
        """The most permits that callers can take before the store is asked anew."""
        return self._remote.expected()

    @property
    def limit(self) -> float:
        return self.snapshot(perf_counter()).concurrency or inf

    @property
    def rate(self) -> float | None:
        return self.snapshot(perf_counter()).rate

    @property
    def retry_priority(self) -> int:
        """1 while no first attempt of this member has been served. See `AdmissionController`."""
        return int(self.policy.adaptive and self._own_failures.prefers_retries)

    @property
    def found_limit(self) -> str | None:
        return self.snapshot(perf_counter()).found_limit

    @property
    def learned(self) -> LearnedLimit | None:
        """The record in the store's last reply."""
        return self._remote.last.learned

    @property
    def paused_until(self) -> float:
        with self.lock:
            if local := self._session.fallback():
                return local.paused_until
            return self._remote.last_at + self._remote.last.paused

    @property
    def held_until(self) -> float:
        with self.lock:
            if local := self._session.fallback():
                return local.held_until
            return self._remote.last_at + self._remote.last.held

    def try_acquire(self, now: float, demand: Demand) -> Permit | Rejected | float:
        """Raises `StoreError` if the store is unavailable, and this process has no share."""
        with self.lock:
            if demand.parent is not None:
                self._correct(self._cold_starts.expect_warm())
            if self._session.failure is None:
                answer = self._remote.try_acquire(now, demand)
                if isinstance(answer, SharedPermit) and answer.charge is not None:
                    late = answer.charge.start(now + answer.clock_offset)
                    late += self._cold_starts.start(answer.charge, demand, now)
                    if self._remote.last.members > 1:
                        late += self._cold_starts.expect_warm()
                    self._correct(late)
                if not isinstance(answer, float):
                    return answer
            self._session.send_soon()
            if (local := self._session.fallback()) is None:
                return self._remote.ready_at(now, demand)
            self.raise_if_lost()
            granted = local.try_acquire(now, demand)
            if not isinstance(granted, Permit):
                return granted
            permit = self._remote.new_permit(demand, now, token=None)
            permit.records = granted.records
            return permit

    def try_acquire_here(self, now: float, demand: Demand) -> Permit | None:
        """Asks a local store on this thread, for the one demand that is `upcoming`. Hold `lock`."""
        remote = self._remote
        if not self._session.can_ask_here() or remote.granted or remote.must_wait(now, demand):
            return None
        try:
            self._session.ask_here()
            answer = self.try_acquire(perf_counter(), demand) if remote.granted else None
        except BaseException:
            remote.abandon()
            raise
        return answer if isinstance(answer, Permit) else None

    def ready_at(self, now: float, demand: Demand) -> float:
        with self.lock:
            return self._limits().ready_at(now, demand)

    def due_at(self, now: float, demand: Demand) -> float:
        """When a demand that waits is likely to start. `ready_at` is only when to ask again."""
        with self.lock:
            if local := self._session.fallback():
                return local.ready_at(now, demand)
            return self._remote.last_at + self._remote.last.due

    def rejection(self, now: float) -> None:
        """Rejects nobody unasked, because another process may have closed the breaker."""

    def would_miss_deadline(self, now: float, deadline: float, demand: Demand) -> bool:
        with self.lock:
            return self._limits().would_miss_deadline(now, deadline, demand)

    def must_wait(self, now: float, demand: Demand) -> bool:
        """Whether the limits are known to deny the demand now, so that it needs a place to wait."""
        with self.lock:
            if local := self._session.fallback():
                return now < local.ready_at(now, demand)
            return self._remote.must_wait(now, demand)

    def stop_waiting(self) -> None:
        with self.lock:
            self._limits().stop_waiting()
            self._session.send_soon()

    def release(
        self, permit: Permit, verdict: Verdict, now: float, keep_slot: bool = False
    ) -> bool:
        """As `AdmissionController.release`. The store's answer comes in the permit's `report`."""
        with self.lock:
            if not self._issued(permit):
                return False
            if not keep_slot:
                permit.has_slot = False
                self._remote.held.discard(permit)
            if permit.charge is not None and not permit.reported:
                self._correct(self._cold_starts.end(permit.charge, permit.demand, verdict, now))
            if local := self._session.fallback():
                permit.report.overload |= local.release(permit, verdict, now, keep_slot=True)
            elif not permit.reported:
                self._report(permit, verdict)
            permit.reported = True
            self._session.send_soon()
            return permit.report.overload

    def record_sent(self, permit: Permit, now: float) -> None:
        """As `QuotaLimit.record_sent`."""
        with self.lock:
            if local := self._session.fallback():
                local.record_sent(permit, now)
            elif self._issued(permit) and permit.charge is not None:
                self._correct(permit.charge.send(now + permit.clock_offset))

    def adjust(self, permit: Permit, real: Amounts, now: float) -> None:
        with self.lock:
            if local := self._session.fallback():
                local.adjust(permit, real, now)
            elif self._issued(permit) and permit.charge is not None:
                self._correct(permit.charge.settle(real, now + permit.clock_offset))

    def check_retry(self, wait: float, free_retry: bool) -> Pending:
        """As `AdmissionController.allow_retry`, whose result is the `stop` of this one."""
        if not (self.policy.budget or self.policy.breaker):
            return Pending(done=True)
        return self._session.submit(RetryCheck(wait, free_retry))

    def override_breaker(self, override: BreakerOverride) -> Pending:
        return self._session.submit(override)

    def raise_if_lost(self) -> None:
        """Raises `StoreError` if the store is unavailable, unless local limits may stand in."""
        if (failure := self._session.failure) and not self._session.has_share:
            error = StoreError(f"{self._config.name}: {self.connection.storage.label} {failure}")
            error._never_reached = not self.connection.fleet.size
            raise error

    def blocked_until(self) -> float:
        """The end of the server's pause or of the open breaker's cooldown, whichever is later."""
        with self.lock:
            if local := self._session.fallback():
                return local.blocked_until()
            return self._remote.last_at + max(self._remote.last.paused, self._remote.last.cooldown)

    def snapshot(self, now: float) -> LimiterSnapshot:
        """The limits in force. They are `idle` if the store has all their state."""
        with self.lock:
            if local := self._session.fallback():
                return LimiterSnapshot.of(local, now)
            last = self._remote.last
            due = last.due if last.due < inf else 0.0  # or it waits for a slot
            due = max(due, last.next_start, last.paused, last.held, last.cooldown)
            return LimiterSnapshot(
                breaker=last.breaker,
                concurrency=None if last.concurrency == inf else int(last.concurrency),
                rate=last.rate or self.policy.rate,
                found_limit=last.found_limit,
                paused=max(self._remote.last_at + last.paused - now, 0.0),
                idle=not self._remote.held,
                quotas=last.quotas,
                wait=max(self._remote.last_at + due - now, 0.0),
            )

    def _limits(self) -> AdmissionController | RemoteAdmission:
        """The limits that callers wait for. Nobody waits for a fallback only to get an error."""
        local = self._session.fallback()
        return local if local and self._session.has_share else self._remote

    def _issued(self, permit: Permit) -> TypeGuard[SharedPermit]:
        """False for a permit that only borrows a slot, and for one of the parent process."""
        return isinstance(permit, SharedPermit) and permit.issuer is self._remote

    def _report(self, permit: SharedPermit, verdict: Verdict) -> None:
        """Tells the store what it needs to know of an attempt's end."""
        sample = Sample(0, permit.started, permit.in_flight, permit.demand.first, paced=False)
        if isinstance(verdict, Success):
            self._own_failures.succeeded(sample)
        elif may_be_overload(verdict):
            self._own_failures.failed(sample, limited=False)
        pauses = pause_of(self.policy, verdict)
        if permit.token is not None and (self._session.counts_slots or pauses):
            permit.report = self._session.submit(Release(permit.token, verdict))
            if pauses or (self.policy.adaptive and may_be_overload(verdict) and verdict.after):
                self._remote.revoke()  # they were granted before this pause was known

    def _correct(self, entries: list[Entry]) -> None:
        if entries:
            self._session.submit(Adjustment(entries))

    def _give_back(self, permit: SharedPermit) -> None:
        """Refunds and releases a permit that was not used."""
        now = perf_counter()
        if permit.charge is not None:
            self.adjust(permit, dict.fromkeys(permit.charge.costs, 0), now)
            permit.charge = None
        self.release(permit, None, now)

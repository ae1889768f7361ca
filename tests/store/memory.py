"""A second kind of store, in memory, which runs core's own limits under a lock."""

import threading
import time
from math import inf

from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Permit, Rejected
from letup.store.storage import Grant, Membership, Storage, StoreReply, Unavailable


class MemoryStorage(Storage):
    """One process's access to `guards`, a dict that it shares with the others of its fleet.

    Attributes:
        down: Set it to fail every request.
        on_request: Called with each request before it runs. It may block.
    """

    label = "the store in memory"
    changed = threading.Condition()

    def __init__(self, guards):
        self.guards, self.down, self.on_request = guards, False, lambda request: None

    def join(self, name, policy):
        new = AdmissionController(policy, in_store=True), {}
        return _Member(self, *self.guards.setdefault(name, new))

    def read_status(self):
        return [{"name": name, "in_flight": it.in_flight} for name, (it, _) in self.guards.items()]


class _Member(Membership):
    def __init__(self, storage, limits, held):
        self._storage, self._limits, self._held = storage, limits, held

    def exchange(self, request):
        self._storage.on_request(request)
        if self._storage.down:
            raise Unavailable("it is down")
        with self._storage.changed:
            self._storage.changed.notify_all()
            return self._run(request, self._limits, time.monotonic())

    def wait_for_release(self, seconds):
        with self._storage.changed:
            limits = self._limits
            return self._storage.changed.wait_for(lambda: limits.in_flight < limits.limit, seconds)

    def _run(self, request, limits, now):
        self._held[self] = request.held or 0
        limits.in_flight = others = sum(self._held.values())
        for adjustment in request.adjustments:
            limits.quotas.apply(adjustment.entries, now)
        for action, seconds in request.overrides:
            limits.breaker.override(action, now + seconds)
        overloads = [limits.release(*release, now, keep_slot=True) for release in request.releases]
        stops = [limits.allow_retry(now, *retry) for retry in request.retries]
        grants, answer = [], None
        for demand in request.demands:
            if not isinstance(answer := limits.try_acquire(now, demand), Permit):
                break
            grants.append(Grant(answer))
        if request.held is not None:
            self._held[self] += limits.in_flight - others
        return StoreReply(
            overloads,
            stops,
            grants,
            rejected=answer.retry_after if isinstance(answer, Rejected) else None,
            wait=answer - now if isinstance(answer, float) else None,
            parked=answer == inf,
            time=now,
            paused=limits.paused_until - now,
            members=len(self._held),
            concurrency=limits.limit,
            quotas=limits.quotas and limits.quotas.levels(now),
            breaker=limits.breaker and limits.breaker.state,
        )

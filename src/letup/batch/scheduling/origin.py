"""The scheduling state of one origin: its limits, and the work that waits for it."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeAlias

from letup.batch.scheduling.spill_queue import RowQueue
from letup.batch.spending import Spending
from letup.core.adaptive.learned import LearnedLimit
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import FIRST, Demand, Rejected
from letup.core.limits.patience import Patience
from letup.core.limits.quota import QuotaLimit, windows_of
from letup.core.limits.wait_queue import WaitQueue
from letup.core.retry.state import StopReason
from letup.policy import Policy

if TYPE_CHECKING:
    from letup.store.limiter.admission import SharedAdmission

ReadyQueue: TypeAlias = "OrderedDict[Origin, None]"
"""Origins that the scheduler polls in turn."""

_NO_LIMITS = Policy(max_retry_after=0)
"""For the local limits beside a store's. The store has the pause too."""


class Origin:
    """One scheme, host and port.

    Its wait queue holds the jobs whose next request is due. The origin itself waits there too, in
    place of its next row, since the rows may be millions and on disk.

    Attributes:
        local: The limits of this process: the patience and, unless they are `shared`, the policy's.
        limiter: The one of `local` and `shared` that has the policy's limits.
        spending: The record of this run's requests and of earlier runs', if one is kept.
        quotas: The windows in `local`. Beside a store it has them only while earlier runs count,
            since the store may not have seen those, or may have lost its data.
        upcoming: The demands to ask the store for. Another thread reads it, under `shared.lock`.
        reserved: The connections that are kept for the permits of those demands.
        rows: The rows that have had no request yet.
        load: The unfinished rows that are listed for this origin or were redirected to it.
        jobs: The unfinished rows of this origin that have had a request.
        hangs: Until it has answered, whether its latest request is running or was slow to fail.
        ready: The scheduler's queue of origins to poll that it belongs in.
        wake_at: The time of its timer, if it has one.
        next_demand: What its latest poll asked of the limits.
        last_cause: The cause of its latest temporary failure.
        proxy_failed: Whether that failure was the proxy's.
    """

    loop = None
    next_demand = FIRST

    def __init__(
        self,
        name: str,
        policy: Policy,
        patience: Patience,
        join_store: "Callable[[Origin], SharedAdmission] | None",
        ready: ReadyQueue,
        spending: Spending | None,
    ) -> None:
        self.name, self.patience, self.ready = name, patience, ready
        self.shared = shared = join_store(self) if join_store else None
        self.upcoming: list[Demand] = []
        self.spending, now = spending, perf_counter()
        if shared:
            earlier = QuotaLimit(windows_of(policy))
            if spending is not None:
                spending.restore_quotas(name, earlier, now)
            self.quotas = None if earlier.idle(now) else earlier
            self.local = AdmissionController(_NO_LIMITS, extra=self.quotas, patience=patience)
        else:
            self.local = AdmissionController(policy, patience=patience)
            self.quotas = self.local.quotas
            if spending is not None and self.quotas:
                spending.restore_quotas(name, self.quotas, now)
            if spending is not None and self.local.gcra:
                spending.restore_rate(name, self.local.gcra, now)
        self.limiter = shared or self.local
        self.queue: WaitQueue[Any] = WaitQueue(self.limiter)
        self.rows = RowQueue(name)
        self.load = self.jobs = self.in_flight = self.reserved = 0
        self.hangs = self.proxy_failed = False
        self.wake_at = inf
        self.last_cause = StopReason.OUTAGE.value

    @property
    def learned(self) -> LearnedLimit | None:
        """The record of the limit that has been found, here or in the store."""
        if self.shared:
            return self.shared.learned
        return self.local.adaptive.estimator.learned() if self.local.adaptive else None

    def recall(self, limit: LearnedLimit) -> None:
        """Starts the adaptive limit from a record. Call it before any request."""
        if adaptive := self.local.adaptive:
            adaptive.recall(limit)

    def wake(self) -> None:
        """Has the scheduler poll this origin's wait queue."""
        self.ready[self] = None

    def wait_out(self, outage: Rejected, now: float) -> Rejected | float:
        """Turns the adaptive limit's rejection into a wait, for as long as the patience lasts.

        The patience knows more: what the user stated, and whether responses are still arriving.
        """
        if not self.patience.rejection(now):
            self.patience.record_rejection(now)
            self.limiter.stop_waiting()
        return self.patience.rejection(now) or now + outage.retry_after

    def may_ask_store(self, demand: Demand, now: float, started: int = 0) -> bool:
        """Whether the limits beside the store's allow the demand, once that many have `started`."""
        in_flight = self.local.in_flight + started
        return all(it.check(demand, now, in_flight) <= now for it in self.local.limits)

    def set_upcoming(self, of_rows: Iterator[Demand], most: int, now: float) -> None:
        """Sets `upcoming` to the demands of its next requests, as far as `local` allows."""
        queue, patience = self.queue, self.patience
        queued = (queue.demands[waiter] for waiter in queue.in_order())
        if patience.down:
            demands = islice(chain(of_rows, queued), 1)
        else:
            demands = islice(chain(queued, islice(of_rows, int(self in queue.demands), None)), most)
        self.upcoming = [
            demand
            for started, demand in enumerate(demands)
            if self.may_ask_store(demand, now, started)
        ]

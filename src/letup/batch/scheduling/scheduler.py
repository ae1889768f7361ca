"""Chooses which row gets the next request: round robin over origins, each within its limits.

Origins that have never responded may hang, so they wait in queues of their own. They go first while
they hold under half of the connections. Beyond that half, a first request may be preempted, and an
origin that has been seen to hang gets no connection.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush
from itertools import chain, count
from math import inf
from typing import Generic, cast

from letup.batch.options import BatchOptions
from letup.batch.row import AnyRow
from letup.batch.scheduling.first_contact import FirstContact
from letup.batch.scheduling.health import GIVEN_UP_FOR
from letup.batch.scheduling.job import AnyJob, BatchJob
from letup.batch.scheduling.network import Network
from letup.batch.scheduling.origin import Limiter, Origin, ReadyQueue
from letup.batch.scheduling.spill_queue import SpillQueue
from letup.core.call import Call
from letup.core.limits.limit import FIRST, Demand, Permit, Rejected
from letup.core.verdict import Verdict

MAX_WAITING = 256
"""An origin starts no new row while this many of its jobs wait for another request."""
UNREACHABLE_ORIGINS = 5
"""Origins that have only failed do not count against `max_origins`, up to this multiple of it."""

_MIN_PREEMPT_AFTER = 0.25
_PREEMPT_FACTOR = 4  # times the usual wait for an origin's first response

LimiterFactory = Callable[[str, Callable[[], object]], Limiter]
"""Takes an origin's name, and a function to call from any thread when a permit may be free."""


class Scheduler(Generic[AnyRow, AnyJob]):
    """Queues rows and retries by origin, and hands out the jobs that may start.

    `demand_of` gives what a row asks of the limits, if that is more than one request.
    """

    def __init__(
        self,
        options: BatchOptions,
        row_type: type[AnyRow],
        make_job: Callable[[AnyRow, Origin, Call], AnyJob],
        make_limiter: LimiterFactory,
        demand_of: Callable[[AnyRow], Demand] | None = None,
    ) -> None:
        self._options, self._make_job, self._make_limiter = options, make_job, make_limiter
        self._demand_of = demand_of
        self.backlog = SpillQueue(row_type, options.queue_memory)
        self.origins: dict[str, Origin] = {}
        self._idle: OrderedDict[str, Origin] = OrderedDict()
        self.network = Network()
        self._ready: ReadyQueue = OrderedDict()
        self._untried: ReadyQueue = OrderedDict()
        self._hanging: ReadyQueue = OrderedDict()
        self._unreachable: set[str] = set()
        self._unanswered = 0  # the requests in flight to origins that have never responded
        self._unanswered_share = max(options.connections // 2, 1)
        self._usual_wait = _MIN_PREEMPT_AFTER / 2
        self._timers: list[tuple[float, int, Origin | BatchJob]] = []
        self._order = count()
        self._forgotten_limits: dict[str, str] = {}
        self._notified: deque[str] = deque()

    def add(self, row: AnyRow) -> None:
        origin = self._add_load(row.origin)
        self.backlog.put(origin.rows, row)
        if origin.wake_at == inf:
            origin.wake()

    def room(self) -> float:
        """How many more rows may be added, even if each is of a new origin."""
        options, unreachable = self._options, len(self._unreachable)
        return min(
            options.max_origins - (len(self.origins) - unreachable),
            options.max_origins * UNREACHABLE_ORIGINS - unreachable,
            options.lookahead - self.backlog.length,
        )

    def next(self, now: float) -> tuple[AnyJob, bool] | None:
        """The next job, and whether it has a permit. One that has none must fail.

        The reason is then `job.call.stop`, or `None` if its origin was given up.
        """
        if not (self._untried or self._hanging):
            return self._next_of(self._ready, now)
        if self._unanswered >= self._unanswered_share:
            return self._next_of(self._ready, now) or self._next_of(self._untried, now)
        first = self._next_of(self._untried, now) or self._next_of(self._hanging, now)
        return first or self._next_of(self._ready, now)

    def _next_of(self, ready: ReadyQueue, now: float) -> tuple[AnyJob, bool] | None:
        while ready:
            origin, _ = ready.popitem(last=False)
            answer = self._poll(origin, now)
            if isinstance(answer, tuple):
                origin.wake()
                return answer
            if answer == inf:
                origin.wake_at = inf
            elif answer < origin.wake_at:
                origin.wake_at = answer
                heappush(self._timers, (answer, next(self._order), origin))
        return None

    def _poll(self, origin: Origin, now: float) -> tuple[AnyJob, bool] | float:
        """Takes the job at the front of the origin's queue, or returns when to poll again.

        A new row joins the queue only if there is a job to wait behind.
        """
        queue, health = origin.queue, origin.health
        waiter: AnyJob | Origin | None = None
        demand = FIRST
        if origin.rows.length and origin.jobs - origin.in_flight < MAX_WAITING:
            waiter = origin
            if self._demand_of is not None:
                demand = self._demand_of(self.backlog.peek(origin.rows, farthest=health.down))
        if queue.demands:
            if waiter is not None:
                queue.join(origin, demand)
                if health.down:  # probe with a new row, in case only the URLs so far are broken
                    queue.demands.move_to_end(origin, last=False)
            waiter = cast("AnyJob | Origin", next(iter(queue.demands)))
        if waiter is None:
            origin.limiter.stop_waiting()
            return inf
        ready_at = health.check(FIRST, now, origin.in_flight)
        if origin.contact and self.network.several_origins:
            ready_at = self._check_contact(origin, origin.contact, ready_at, now)
        if now < health.given_up_until:
            queue.leave(waiter, now)
            return self._new_job(origin, demand, now) if isinstance(
                waiter, Origin
            ) else waiter, False
        if now < ready_at:
            origin.limiter.stop_waiting()
            return ready_at
        deadline = inf if isinstance(waiter, Origin) else waiter.call.deadline
        if queue.demands:
            answer = queue.poll(waiter, queue.demands[waiter], deadline, now)
        else:
            answer = origin.limiter.try_acquire(now, demand)
        if isinstance(answer, float):
            return min(answer, deadline)
        denied = answer is None or isinstance(answer, Rejected)
        if queue.demands:
            queue.leave(waiter, now, admitted=not denied)
        job = self._new_job(origin, demand, now) if isinstance(waiter, Origin) else waiter
        if denied:
            job.call.denied(answer)
        else:
            origin.in_flight += 1
            job.call.admitted(now)
            job.permit, job.health_permit = answer, Permit(FIRST, now, origin.in_flight)
            health.commit(job.health_permit)
            if origin.contact:
                self._record_unanswered(job, origin.contact, now)
        return job, not denied

    def _check_contact(
        self, origin: Origin, contact: FirstContact, ready_at: float, now: float
    ) -> float:
        """Gives up on a dead origin. Returns when to poll again, or a past time to go ahead."""
        network, quick = self.network, not self._options.patience_given
        if quick and contact.give_up(network, origin.in_flight):
            origin.health.given_up_until = now + GIVEN_UP_FOR
        ready_at = max(ready_at, contact.ready_at(network, origin.in_flight, quick=quick))
        return ready_at if origin.in_flight else min(ready_at, contact.poll_at(network, now))

    def _record_unanswered(self, job: BatchJob, contact: FirstContact, now: float) -> None:
        self._unanswered += 1
        job.preemptible = not contact.hangs
        contact.record_start(now)
        if self.network.several_origins:
            job.origin.ready = self._hanging

    def record_answer(self, job: BatchJob, now: float) -> None:
        """Call this before `release`, when the job's origin has sent any response."""
        origin = job.origin
        self.network.record_up(now)
        if origin.contact is None:
            return
        origin.contact = None
        self._unanswered -= origin.in_flight
        self._unreachable.discard(origin.name)
        self._usual_wait += (now - job.call.started - self._usual_wait) / 10
        self.network.add_candidate(origin.name)
        self._move_to(self._ready, origin)

    def record_no_answer(self, job: BatchJob, now: float, *, of_proxy: bool) -> bool:
        """Counts a failed request to an origin that has never responded.

        Returns True if the retry is free, because `FirstContact` decides when to give up.
        """
        origin = job.origin
        if origin.contact is None or not self.network.several_origins:
            return False
        origin.contact.record_failure(job.call.started, now, of_proxy=of_proxy)
        self.network.needs_check = True
        self._unreachable.add(origin.name)
        hangs = origin.contact.hangs or origin.in_flight
        self._move_to(self._hanging if hangs else self._untried, origin)
        return not self._options.patience_given

    def _move_to(self, ready: ReadyQueue, origin: Origin) -> None:
        origin.ready.pop(origin, None)
        origin.ready = ready
        origin.wake()

    def to_preempt(self, jobs: Iterable[AnyJob], now: float) -> list[AnyJob]:
        """Of the jobs that hold all the connections, those to stop so that other origins go on."""
        surplus = self._unanswered - self._unanswered_share
        waiting = chain(self._untried, self._ready)
        if surplus <= 0 or not any(it.rows.length or it.queue.demands for it in waiting):
            return []
        latest = now - max(_PREEMPT_FACTOR * self._usual_wait, _MIN_PREEMPT_AFTER)
        chosen = [j for j in jobs if j.preemptible and j.origin.contact and j.call.started < latest]
        self._unreachable.update(job.origin.name for job in chosen[:surplus])
        return chosen[:surplus]

    def network_seems_down(self) -> bool:
        return len(self._unreachable) > 1 and self.network.up_since == inf

    def _new_job(self, origin: Origin, demand: Demand, now: float) -> AnyJob:
        origin.jobs += 1
        call = Call(self._options.policy, now)
        call.demand = demand
        return self._make_job(
            self.backlog.take(origin.rows, farthest=origin.health.down), origin, call
        )

    def release(self, job: BatchJob, verdict: Verdict, now: float) -> bool:
        """Ends the job's request. Returns True if our own load made it fail."""
        origin = job.origin
        origin.in_flight -= 1
        if origin.contact:
            self._unanswered -= 1
        if origin.health.down:  # this ends a probe, and counts nothing
            origin.health.release(job.health_permit, None, now, 0)
        origin.wake()
        return origin.limiter.release(job.permit, verdict, now)

    def requeue(self, job: BatchJob, when: float) -> None:
        """Has the job join its origin's wait queue at `when`."""
        heappush(self._timers, (when, next(self._order), job))

    def move(self, job: BatchJob, name: str) -> None:
        """Sends the job's next request to the origin of this name."""
        previous = job.origin
        job.origin = job.home if name == job.home.name else self._add_load(name)
        if job.origin is not previous:
            job.responses_at_failure = None
        if previous is not job.home:
            self._remove_load(previous)

    def end(self, job: BatchJob) -> None:
        """Forgets a job that has succeeded or failed."""
        if job.origin is not job.home:
            self._remove_load(job.origin)
            job.home.wake()
        job.home.jobs -= 1
        self._remove_load(job.home)

    def run_timers(self, now: float) -> None:
        """Queues the retries that are due, and wakes the origins that may have a permit."""
        timers = self._timers
        while timers and timers[0][0] <= now:
            when, _, sleeper = heappop(timers)
            if isinstance(sleeper, BatchJob):
                sleeper.origin.queue.join(sleeper, sleeper.call.demand)
                sleeper.wake()
            elif sleeper.wake_at == when:
                sleeper.wake_at = inf
                sleeper.wake()
        while self._notified:
            if origin := self.origins.get(self._notified.popleft()):
                origin.wake()

    def next_timer(self) -> float:
        return self._timers[0][0] if self._timers else inf

    def _add_load(self, name: str) -> Origin:
        if (origin := self.origins.get(name)) is None:
            if (origin := self._idle.pop(name, None)) is None:
                limiter = self._make_limiter(name, partial(self._notified.append, name))
                origin = Origin(name, limiter, self._options.patience, self._untried)
            self.origins[name] = origin
        origin.load += 1
        return origin

    def _remove_load(self, origin: Origin) -> None:
        origin.load -= 1
        if not origin.load:
            self._idle[origin.name] = self.origins.pop(origin.name)
            self._unreachable.discard(origin.name)

    def forget_idle(self, now: float) -> None:
        """Drops the oldest idle origins to keep memory flat, except those that are paused."""
        for _ in range(len(self._idle) - self._options.max_origins):
            name, origin = self._idle.popitem(last=False)
            if now < origin.limiter.blocked_until():
                self._idle[name] = origin
            elif found := origin.limiter.found_limit:
                self._forgotten_limits[name] = found

    def found_limits(self) -> dict[str, str]:
        """The limit in words, for each origin that has shown one."""
        origins = {**self._idle, **self.origins}.items()
        found = {name: text for name, origin in origins if (text := origin.limiter.found_limit)}
        return self._forgotten_limits | found

    def close(self) -> None:
        for origin in self.origins.values():
            origin.limiter.stop_waiting()
        self.backlog.close()

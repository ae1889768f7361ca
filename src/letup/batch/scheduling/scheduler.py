"""Chooses which row gets the next request: round robin over origins, each within its limits.

Origins that have never responded may hang, so they wait in queues of their own. They go first while
they hold under half of the connections. Beyond that half, an origin that has been seen to hang gets
no connection.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import chain, count, islice, repeat
from math import inf
from time import perf_counter
from typing import Any, Generic, cast

from letup.batch.counters import FoundLimit
from letup.batch.learned_limits import LearnedLimits
from letup.batch.options import BatchOptions
from letup.batch.row import AnyRow
from letup.batch.scheduling.job import AnyJob, BatchJob
from letup.batch.scheduling.origin import Origin, ReadyQueue
from letup.batch.scheduling.shared import SharedLimits
from letup.batch.scheduling.spill_queue import SpillQueue
from letup.batch.spending import Spending
from letup.core.call import Call
from letup.core.limit_flags import limit_flags
from letup.core.limits.limit import FIRST, Demand, Permit, Rejected
from letup.core.limits.network import Network
from letup.core.limits.patience import HANGS_AFTER, Patience
from letup.core.retry.state import StopReason
from letup.core.verdict import FailureVerdict, Verdict

MAX_WAITING = 256
"""An origin starts no new row while this many of its jobs wait for another request."""
UNREACHABLE_ORIGINS = 5
"""Origins that have only failed do not count against `max_origins`, up to this multiple of it."""


class Scheduler(Generic[AnyRow, AnyJob]):
    """Queues rows and retries by origin, and hands out the jobs that may start.

    `shared` keeps the origins' limits in a store. `demand_of` gives what a row asks of the
    limits, if that is more than one request. `spending` records each request, and gives a new
    origin what was spent there before. `learned` does the same for the limit that was found,
    unless the store does. `allows` may hold back a row or a job, until some request ends.
    """

    def __init__(
        self,
        options: BatchOptions,
        row_type: type[AnyRow],
        make_job: Callable[[AnyRow, Origin, Call], AnyJob],
        shared: SharedLimits | None = None,
        demand_of: Callable[[AnyRow], Demand] | None = None,
        spending: Spending | None = None,
        learned: LearnedLimits | None = None,
        allows: Callable[[AnyRow | AnyJob], bool] | None = None,
    ) -> None:
        self._options, self._make_job, self._shared = options, make_job, shared
        self._wake: Callable[[Origin], None] = shared.wake if shared else Origin.wake
        self._demand_of, self.spending = demand_of, spending
        self._allows = allows
        self._held: set[Origin] = set()
        self.learned = learned if options.policy.adaptive and not shared else None
        self._used: set[Origin] = set()  # where a request has started or ended since `keep_learned`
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
        self._timers: list[tuple[float, int, Origin | BatchJob]] = []
        self._order = count()
        self._forgotten_limits: dict[str, FoundLimit] = {}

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

    def next(self, now: float, free: int = 1) -> tuple[AnyJob, bool] | None:
        """The next job, and whether it has a permit. One with none must fail for `call.stop`.

        `free` is the number of connections that are not in use.
        """
        if self._shared and (turn := self._next_of(self._shared.answered, now, free)):
            return turn
        if not (self._untried or self._hanging):
            return self._next_of(self._ready, now, free)
        if self._unanswered >= self._unanswered_share:
            return self._next_of(self._ready, now, free) or self._next_of(self._untried, now, free)
        first = self._next_of(self._untried, now, free) or self._next_of(self._hanging, now, free)
        return first or self._next_of(self._ready, now, free)

    def _next_of(self, ready: ReadyQueue, now: float, free: int) -> tuple[AnyJob, bool] | None:
        shared = self._shared
        while ready and (not shared or free > shared.reserved or ready is shared.answered):
            origin, _ = ready.popitem(last=False)
            answer = self._poll_store(origin, now, free) if shared else self._poll(origin, now)
            if isinstance(answer, tuple):
                self._wake(origin)
                return answer
            if answer == inf:
                origin.wake_at = inf
            elif answer < origin.wake_at:
                origin.wake_at = answer
                heappush(self._timers, (answer, next(self._order), origin))
        return None

    def _poll(self, origin: Origin, now: float) -> tuple[AnyJob, bool] | float:
        """Takes the origin's next job, or returns when to poll again.

        A new row waits behind the jobs in the queue. While the origin is down it goes first, as
        the probe, in case only the URLs so far are broken.
        """
        queue, down = origin.queue, origin.patience.down
        has_row = origin.rows.length and origin.jobs - origin.in_flight < MAX_WAITING
        if not (has_row or queue.demands):
            origin.limiter.stop_waiting()
            return inf
        queued = bool(queue.demands) and not (has_row and down)
        if queued and has_row:
            queue.join(origin, self._row_demand(origin))
        waiter = cast("AnyJob | Origin", queue.find_front(now)) if queued else origin
        if isinstance(waiter, Origin):
            demand, deadline = self._row_demand(origin), inf
        else:
            demand, deadline = waiter.call.demand, waiter.call.deadline

        if self._allows and not self._allows(
            self.backlog.peek(origin.rows, farthest=down) if isinstance(waiter, Origin) else waiter
        ):
            self._held.add(origin)
            origin.limiter.stop_waiting()
            return inf

        answer: Any
        origin.next_demand = demand
        if origin.shared and not origin.may_ask_store(demand, now):
            origin.shared.stop_waiting()
            answer = None if now >= deadline else origin.local.try_acquire(now, demand)
        elif queued:
            answer = queue.poll(waiter, demand, deadline, now)
        else:
            answer = origin.limiter.try_acquire(now, demand)
        if isinstance(answer, Rejected) and answer.outage:
            answer = origin.wait_out(answer, now)
        if isinstance(answer, float):
            return min(answer, deadline)
        denied = answer is None or isinstance(answer, Rejected)
        if queue.demands:
            queue.leave(waiter, now, admitted=not denied)
        job = self._new_job(origin, demand, now, down) if isinstance(waiter, Origin) else waiter
        if denied:
            job.call.denied(answer)
        else:
            self._admit(job, answer, now)
        return job, not denied

    def _poll_store(self, origin: Origin, now: float, free: int) -> tuple[AnyJob, bool] | float:
        """As `_poll`. An origin that must wait asks for its share of the `free` connections."""
        assert self._shared is not None
        with self._shared.polling(origin):
            if isinstance(answer := self._poll(origin, now), tuple):
                del origin.upcoming[:1]
                return answer
            rivals = len(self._ready) + len(self._untried)
            share = self._shared.share(origin, free, rivals)
            origin.set_upcoming(self._row_demands(origin), share, now)
            return answer

    def _row_demands(self, origin: Origin) -> Iterator[Demand]:
        """The demands of the rows that may start next."""
        rows, room = origin.rows, MAX_WAITING - (origin.jobs - origin.in_flight)
        if number := max(min(rows.length, room), 0):
            yield self._row_demand(origin)
            demands = map(self._demand_of, rows.in_memory) if self._demand_of else repeat(FIRST)
            yield from islice(demands, 1, number)

    def _row_demand(self, origin: Origin) -> Demand:
        if self._demand_of is None:
            return FIRST
        return self._demand_of(self.backlog.peek(origin.rows, farthest=origin.patience.down))

    def _admit(self, job: BatchJob, permit: Any, now: float) -> None:
        origin = job.origin
        origin.in_flight += 1
        self._used.add(origin)
        job.call.admitted(now)
        job.permit = job.local_permit = permit
        if origin.shared:
            job.local_permit = cast(Permit, origin.local.try_acquire(now, job.call.demand))
        job.record_cost()
        if not origin.patience.reached:
            self._unanswered += 1
            job.follows_hang, origin.hangs = origin.hangs, True
            if self.network.several_origins:
                origin.ready = self._hanging

    def record_answer(self, origin: Origin, now: float) -> None:
        """Notes that the origin has answered a request in some way. Call it before `release`."""
        self.network.record_up(now)
        if not origin.patience.reached:
            origin.patience.record_contact()
            self._unanswered -= origin.in_flight
            self._unreachable.discard(origin.name)
            self.network.add_candidate(origin.name)
            self._move_to(self._ready, origin)

    def _record_no_answer(self, job: BatchJob, verdict: Verdict, now: float) -> None:
        origin = job.origin
        self._unanswered -= 1
        if self.network.several_origins:
            self._unreachable.add(origin.name)
            if isinstance(verdict, FailureVerdict):
                slow = now - job.call.started >= HANGS_AFTER
                origin.hangs = slow and not origin.patience.out_of_attempts
            hangs = origin.hangs or origin.in_flight
            self._move_to(self._hanging if hangs else self._untried, origin)

    def _move_to(self, ready: ReadyQueue, origin: Origin) -> None:
        origin.ready.pop(origin, None)
        origin.ready = ready
        origin.wake()

    def surplus(self) -> int:
        """The connections that silent origins hold beyond their share, while other origins wait."""
        waiting = chain(self._untried, self._ready)
        if any(origin.rows.length or origin.queue.demands for origin in waiting):
            return max(self._unanswered - self._unanswered_share, 0)
        return 0

    def network_seems_down(self) -> bool:
        return len(self._unreachable) > 1 and not self.network.seen_up

    def _new_job(self, origin: Origin, demand: Demand, now: float, farthest: bool) -> AnyJob:
        origin.jobs += 1
        call = Call(self._options.policy, now)
        call.demand = demand
        return self._make_job(self.backlog.take(origin.rows, farthest=farthest), origin, call)

    def release(self, job: BatchJob, verdict: Verdict, now: float) -> None:
        """Ends the request of a job that is not to be retried."""
        if job.origin.shared:
            job.origin.shared.release(job.permit, verdict, now)
        self._release_locally(job, verdict, now)

    def release_failed(
        self, job: BatchJob, verdict: Verdict, now: float, then: Callable[[bool, float], object]
    ) -> None:
        """Ends a request that failed. `then` gets whether our own load caused it, and the time."""
        origin = job.origin
        if not (self._shared and origin.shared):
            then(self._release_locally(job, verdict, now), now)
            return

        def released() -> None:
            job.local_permit.overload, now = report.overload, perf_counter()
            then(self._release_locally(job, verdict, now), now)

        origin.shared.release(job.permit, verdict, now)
        report = job.permit.report
        self._shared.when_done(origin, report, released)

    def check_retry(
        self,
        job: BatchJob,
        free: bool,
        now: float,
        then: Callable[[StopReason | None, float], object],
    ) -> None:
        """Asks the limits for a retry. `then` gets the reason if there is none, and the time."""
        origin = job.origin
        if self._shared and origin.shared:
            check = origin.shared.check_retry(job.call.wait, free)
            self._shared.when_done(origin, check, lambda: then(check.stop, perf_counter()))
        else:
            then(origin.local.allow_retry(now, job.call.wait, free), now)

    def _release_locally(self, job: BatchJob, verdict: Verdict, now: float) -> bool:
        origin = job.origin
        origin.in_flight -= 1
        self._used.add(origin)
        overload = origin.local.release(job.local_permit, verdict, now)
        if not origin.patience.reached:
            self._record_no_answer(job, verdict, now)
        origin.wake()
        while self._held:
            self._held.pop().wake()
        return overload

    def requeue(self, job: BatchJob, when: float) -> None:
        """Has the job join the wait queue of its `target` at `when`."""
        if job.target != (previous := job.origin).name:
            job.origin = job.home if job.target == job.home.name else self._add_load(job.target)
            job.call.demand = job.call.demand._replace(failing_since=inf)
            if previous is not job.home:
                self._remove_load(previous)
        heappush(self._timers, (when, next(self._order), job))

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
                self._wake(sleeper)
        if self._shared:
            self._shared.deliver()

    def next_timer(self) -> float:
        return self._timers[0][0] if self._timers else inf

    def _add_load(self, name: str) -> Origin:
        if (origin := self.origins.get(name)) is None:
            if (origin := self._idle.pop(name, None)) is None:
                policy = self._options.policy
                patience = Patience(policy, self._options.patience, self.network)
                join_store = self._shared.join if self._shared else None
                origin = Origin(name, policy, patience, join_store, self._untried, self.spending)
                if self.learned and (limit := self.learned.recall(name)):
                    origin.recall(limit)
                self._forgotten_limits.pop(name, None)
            self.origins[name] = origin
        origin.load += 1
        return origin

    def _remove_load(self, origin: Origin) -> None:
        origin.load -= 1
        if not origin.load:
            self._idle[origin.name] = self.origins.pop(origin.name)
            self._unreachable.discard(origin.name)

    def keep_learned(self) -> None:
        """Renews in `learned` the records of the origins that were used since the last call."""
        used, self._used = self._used, set()
        if self.learned:
            for origin in used:
                self.learned.keep(origin.name, origin.learned)

    def forget_idle(self, now: float) -> None:
        """Drops the oldest idle origins to keep memory flat.

        Call it after `keep_learned`, and once `spending` is saved. It keeps the origins with state
        that neither those nor a store has, such as a pause.
        """
        for _ in range(len(self._idle) - self._options.max_origins):
            name, origin = self._idle.popitem(last=False)
            unshared = origin.shared and not origin.shared.snapshot(now).idle
            if unshared or now < origin.limiter.blocked_until():
                self._idle[name] = origin
            elif found := self._found_limit(origin):
                self._forgotten_limits[name] = found

    def known_origins(self) -> list[Origin]:
        """Those that have work, and the idle ones that have not been forgotten."""
        return [*self._idle.values(), *self.origins.values()]

    def found_limits(self) -> dict[str, FoundLimit]:
        """The limit of each origin that has shown one."""
        origins = self.known_origins()
        found = {origin.name: it for origin in origins if (it := self._found_limit(origin))}
        return self._forgotten_limits | found

    def _found_limit(self, origin: Origin) -> FoundLimit | None:
        if not (words := origin.limiter.found_limit):
            return None
        learned, shards = origin.learned, 1 if self._shared else self._options.shard[1]
        return FoundLimit(words, limit_flags(learned, shards) if learned else None)

    def finish(self) -> None:
        """Takes the next step of each job that waits for the store, and keeps what was learned."""
        if self._shared:
            self._shared.finish()
        self.keep_learned()

    def stop_waiting(self) -> None:
        """Gives back the store's unused permits, and asks for no more until `next` does."""
        for origin in self.origins.values():
            origin.upcoming = []
            origin.limiter.stop_waiting()

    def close(self) -> None:
        self.stop_waiting()
        self.backlog.close()

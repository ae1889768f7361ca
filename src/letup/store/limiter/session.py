"""Makes one member's round trips: sends what is pending, renews its lease, and rejoins."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import inf
from time import perf_counter
from typing import TypeVar
from weakref import ref

from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Demand
from letup.store.config import SharedConfig
from letup.store.connection.connection import StoreConnection
from letup.store.connection.threads import NoThread
from letup.store.limiter.events import EventReporter
from letup.store.limiter.fallback import answer_locally, local_limits, spent_locally
from letup.store.limiter.permit import Message, Pending
from letup.store.limiter.remote import RemoteAdmission
from letup.store.storage import (
    RECHECK,
    Adjustment,
    BreakerOverride,
    Release,
    RetryCheck,
    StoreReply,
    StoreRequest,
    Unavailable,
)

Kind = TypeVar("Kind", bound=Message)

_MAX_MESSAGES = 1000
_LONGEST_RENEWAL_INTERVAL = 60.0
_RECONNECT_INTERVAL = 0.5
_WAIT_FOR_RELEASE = 0.5  # below TIMEOUT, and below any socket timeout that a user's client may have
_LONGEST_HORIZON = 0.5


class StoreSession:
    """Has at most one request under way, and sends the next as soon as there is anything to say.

    While the store is unavailable, it keeps a fallback and tries to rejoin. Callers hold `lock`,
    and all else happens on the I/O thread.

    Args:
        notify: Called when a caller that waits may be able to go on.

    Attributes:
        counts_slots: Whether the store needs releases. A rate or a budget counts only starts.
        failure: Why the store is unavailable, or None if it is not.
        has_share: Whether calls go on under the fallback while it is unavailable.
    """

    def __init__(
        self,
        connection: StoreConnection,
        config: SharedConfig,
        remote: RemoteAdmission,
        events: EventReporter,
        notify: Callable[[], object],
    ) -> None:
        self._connection, self._threads, self._remote = connection, connection.threads, remote
        self._events, self._notify = events, notify
        self._policy = policy = config.policy
        self._lease, self._on_error = config.lease, config.on_error
        self._membership = connection.storage.join(config.name, policy)
        self.counts_slots = bool(policy.concurrency or policy.adaptive or policy.breaker)
        self.failure: Unavailable | None = None
        self.has_share = False
        self._fallback: AdmissionController | None = None
        # Re-entrant, since the garbage collector may close an abandoned attempt at any point.
        self._lock = threading.RLock()
        self._outbox: deque[Pending] = deque()
        self._sent: list[Pending] | None = None  # in the request that is under way
        self._members, self._slots_in_store = 0, 0
        self._in_queue = self._listening = False
        self._used_at = self._sent_at = self._members_at = -inf
        self._timer_at = self._latency = inf

    @property
    def lock(self) -> AbstractContextManager[object]:
        """The lock of all state. Python's shutdown may stop the I/O thread while it holds it."""
        return nullcontext() if sys.is_finalizing() else self._lock

    def fallback(self) -> AdmissionController | None:
        """The local limits, if the store is unavailable. Slots from before the outage count."""
        if self._fallback is not None:
            self._fallback.in_flight = len(self._remote.held)
        return self._fallback

    def submit(self, message: Message) -> Pending:
        """Sends a message with the next request. In an outage, the fallback answers at once."""
        with self.lock:
            pending = Pending(message)
            if self._fallback is None:
                self._outbox.append(pending)
            else:
                answer_locally(self._fallback, pending)
            self.send_soon()
            return pending

    def send_soon(self) -> None:
        """Has the I/O thread send whatever there is. If no thread can run, the store is lost."""
        self._used_at = perf_counter()
        if self.failure is None:  # the reply to a request that is under way starts the next
            needed = self._has_news() if self._sent is None else sys.is_finalizing()
        else:
            needed = self._timer_at == inf  # a thread that could not start is tried again
        try:
            if needed:
                self._threads.io.call(self._step)
        except NoThread as failure:
            self._lose_store(failure)

    def can_ask_here(self) -> bool:
        """Whether the caller's thread may make the next request: it is one that is safe to lose."""
        is_quiet = self._sent is None and self.failure is None and not self._has_news()
        return (
            self._membership.is_local and self._members > 0 and is_quiet and not self.counts_slots
        )

    def ask_here(self) -> None:
        """Asks for the upcoming permits on this thread, unless the store would make it wait."""
        remote, now = self._remote, perf_counter()
        remote.asking, self._sent_at, self._used_at = True, now, now
        request = StoreRequest(None, self._lease, demands=remote.take_demands(now))
        if (reply := self._membership.try_exchange(request)) is None:
            remote.abandon()
        else:
            self._record(request, reply, perf_counter())

    def _has_news(self) -> bool:
        remote = self._remote
        slots_changed = self.counts_slots and len(remote.held) != self._slots_in_store
        leaves_queue = self._in_queue and not remote.waiting
        return bool(self._outbox or remote.asking or slots_changed or leaves_queue)

    def _step(self) -> None:
        """Starts whatever is due, and sets a timer for the rest."""
        with self.lock:
            now, remote = perf_counter(), self._remote
            if now >= self._timer_at:
                self._timer_at = inf
            if remote.run_timers(now):
                self._notify()
            if self._sent is None and self._is_due(now):
                demands = remote.take_demands(now)
                if demands or self._is_due(now):  # the callers that asked may need nothing more
                    self._send(demands, now)
            if remote.parked and not self._listening:
                self._listen()
            self._set_timer(now)

    def _is_due(self, now: float) -> bool:
        return now >= self._routine_request_at() or (self.failure is None and self._has_news())

    def _routine_request_at(self) -> float:
        """When to try a lost store again, or to renew the lease."""
        if self.failure is not None:
            return self._sent_at + _RECONNECT_INTERVAL
        interval = min(self._lease / 3, _LONGEST_RENEWAL_INTERVAL)
        return self._sent_at + interval if self._slots_in_store else inf

    def _set_timer(self, now: float) -> None:
        """Sets the timer of the next step, unless an earlier one is set.

        For one lease after its last use, the timer keeps a session in memory, so that a series of
        short-lived guards counts as one member. An outage alone keeps none.
        """
        in_use = self._remote.held or now < self._used_at + self._lease
        when = min(self._remote.next_timer(), now + RECHECK if in_use else inf)
        if self._sent is None:
            when = min(when, self._routine_request_at())
        if when < self._timer_at:
            self._timer_at = when
            self._threads.io.call(self._step if in_use else partial(_step, ref(self)), when)

    def _send(self, demands: list[Demand], now: float) -> None:
        outbox = self._outbox
        self._sent = sent = [outbox.popleft() for _ in range(min(len(outbox), _MAX_MESSAGES))]
        self._sent_at = now
        request = StoreRequest(
            held=len(self._remote.held) if self.counts_slots else None,
            lease=self._lease,
            adjustments=_messages(sent, Adjustment),
            overrides=_messages(sent, BreakerOverride),
            releases=_messages(sent, Release),
            retries=_messages(sent, RetryCheck),
            demands=demands,
            horizon=self._remote.horizon,
        )
        is_probe = self.failure is not None
        self._threads.unanswered += not is_probe
        exchange = partial(self._membership.exchange, request)
        self._connection.requests.submit(exchange, partial(self._receive, request), is_probe)

    def _receive(self, request: StoreRequest, answer: StoreReply | Unavailable) -> None:
        with self.lock:
            self._threads.unanswered -= self.failure is None
            if isinstance(answer, Unavailable):
                self._lose_store(answer)
            else:
                self._record(request, answer, perf_counter())
            self._step()

    def _record(self, request: StoreRequest, reply: StoreReply, now: float) -> None:
        sent, self._sent = self._sent or [], None
        if self._fallback is not None:
            last, last_at = self._remote.last, self._remote.last_at
            if spent := spent_locally(
                self._fallback, self._policy, last, last_at, reply.time - now
            ):
                self._outbox.append(Pending(Adjustment(spent)))
        if self.failure is not None:
            self.failure = self._fallback = None
            self._events.report_recovery()
        self._measure_latency(now - self._sent_at)
        # After a restart the store knows only some of the members, until a lease has passed.
        if reply.members >= self._members or now > self._members_at + self._lease:
            self._members, self._members_at = max(reply.members, 1), now
            fleet = self._connection.fleet
            fleet.size = max(fleet.size, self._members)
        if request.held is not None:
            granted = request.demands[: len(reply.grants)]
            taken = sum(demand.needs_slot and not demand.peek for demand in granted)
            self._slots_in_store = request.held + taken
        self._in_queue = reply.wait is not None
        self._remote.record(reply, now)
        self._events.report_reply(reply)
        overloads, stops = iter(reply.overloads), iter(reply.stops)
        for pending in sent:
            if isinstance(pending.message, Release):
                pending.overload = next(overloads)
            elif isinstance(pending.message, RetryCheck):
                pending.stop = next(stops)
            pending.finish()
        self._notify()

    def _measure_latency(self, seconds: float) -> None:
        """Sets the horizon to two round trips, so that new permits come before the last are used.

        The first round trip alone says little, since it may include the time to connect.
        """
        measured_before, self._latency = self._latency < inf, min(self._latency, seconds)
        if measured_before:
            self._remote.horizon = min(2 * self._latency, _LONGEST_HORIZON)

    def _lose_store(self, failure: Unavailable) -> None:
        sent, self._sent, self._sent_at = self._sent or [], None, perf_counter()
        was_lost, self.failure, remote = self.failure is not None, failure, self._remote
        if was_lost:
            return
        # A guard that has had no reply takes the fleet's size from the others on this store.
        members = self._members or self._connection.fleet.size
        self.has_share = members > 0 and self._on_error == "local"
        self._fallback = local_limits(
            self._policy, members or 1, remote.last, remote.last_at, self._events.report_change
        )
        self._events.report_outage(failure, members if self.has_share else None)
        remote.abandon()
        unanswered, self._outbox, self._in_queue = [*sent, *self._outbox], deque(), False
        for pending in unanswered:
            answer_locally(self._fallback, pending)
        self._notify()

    def _listen(self) -> None:
        """Waits on a worker for another member's release to wake this one."""
        self._listening = True
        wait = partial(self._membership.wait_for_release, _WAIT_FOR_RELEASE)
        self._connection.waits.submit(wait, self._on_listened)

    def _on_listened(self, woken: bool | Unavailable) -> None:
        with self.lock:
            self._listening = False
            if woken is True:
                self._remote.wake()
                self._notify()
            if not isinstance(woken, Unavailable):  # else the next request finds out what is wrong
                self._step()


def _step(reference: "ref[StoreSession]") -> None:
    if (session := reference()) is not None:
        session._step()


def _messages(sent: list[Pending], kind: type[Kind]) -> list[Kind]:
    return [pending.message for pending in sent if isinstance(pending.message, kind)]

"""Drives one call's state machine on the event loop, as a guard drives it on a real clock."""

from collections.abc import Callable
from math import inf
from typing import Any

from letup.core.call import BACKOFF, Call
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Permit
from letup.core.limits.wait_queue import WaitQueue
from letup.core.retry.state import StopReason
from letup.core.verdict import FailureVerdict, Success
from letup.policy import Policy
from letup.simulation.engine.event_loop import EventLoop

Response = Success | FailureVerdict

Service = Callable[["SimCall", float], tuple[float, Response] | None]
"""A model server. It takes an attempt that starts now, and returns its response and the time of it.

A service that does not know them yet returns `None`, and calls `SimCall.respond` later.
"""

Done = Callable[["SimCall"], object]
"""Called when a call ends. Its `stop` is `None` if it succeeded."""

SimLimits = tuple[AdmissionController, WaitQueue[Permit]]


class SimCall(Call):
    """One simulated call through all its attempts. `ended` is infinite until it ends."""

    _permit: Any = None  # a Permit, if there are limits
    _poll_time = ended = inf
    _limits: AdmissionController | None
    _queue: WaitQueue[Permit] | None

    def __init__(
        self,
        loop: EventLoop,
        policy: Policy,
        limiter: SimLimits | None,
        service: Service,
        done: Done,
        deadline: float,
    ) -> None:
        super().__init__(policy, loop.now, deadline)
        self.loop, self._service, self._done = loop, service, done
        self._limits, self._queue = limiter or (None, None)
        self._response: Response | None = None

    def acquire(self) -> None:
        """Starts the next attempt if it gets a permit, and else waits in the queue or gives up."""
        queue, now = self._queue, self.loop.now
        if queue is None:
            self._start(now)
            return
        # As in a guard, a call that finds nobody waiting tries before it joins the queue.
        if not queue.demands and now < self.deadline and not queue.admission.rejection(now):
            permit = queue.admission.try_acquire(now, self.demand)
            if isinstance(permit, Permit):
                self._permit = permit
                self._start(now)
                return
        answer = queue.poll(self, self.demand, self.deadline, now)
        if isinstance(answer, float):
            self._poll_at(min(answer, self.deadline))
            queue.shed(self.policy.max_waiting, now)
            return
        self._poll_time = inf
        queue.leave(self, now, admitted=isinstance(answer, Permit))
        if isinstance(answer, Permit):
            self._permit = answer
            self._start(now)
        else:
            self.denied(answer)
            self._finish()

    def wake(self) -> None:
        self._poll_at(self.loop.now)

    def respond(self, attempt: int, time: float, response: Response, retried: bool = False) -> None:
        """Delivers the response to attempt number `attempt` at `time`, unless it has timed out.

        `retried` marks a failure that an inner guard in the same process has already retried.
        """
        if attempt == self.attempts and time < self.expires:
            if retried and self.policy.nested == "stop":
                self.stop = StopReason.NESTED
            self._end_at(time, response)

    def _poll_at(self, time: float) -> None:
        if time != self._poll_time:
            self._poll_time = time
            self.loop.at(time, self._poll, time)

    def _poll(self, time: float) -> None:
        if time == self._poll_time:  # otherwise this timer has been replaced
            self._poll_time = inf
            self.acquire()

    def _start(self, now: float) -> None:
        self.admitted(now)
        self.loop.attempts += 1
        self._response = None
        if (reply := self._service(self, now)) is None:
            self.loop.at(self.expires, self._expire, self.attempts)
        elif reply[0] < self.expires:
            self._end_at(*reply)
        else:
            self._end_at(self.expires, None)

    def _expire(self, attempt: int) -> None:
        if attempt == self.attempts and self._response is None:
            self._end(self.loop.now)

    def _end_at(self, time: float, response: Response | None) -> None:
        """Ends the attempt at `time`. With no limits that is decided now, to halve the events."""
        self._response = response
        if self._limits is None:
            self._end(time)
        else:
            self.loop.at(time, self._end, time)

    def _end(self, time: float) -> None:
        loop = self.loop
        verdict = self.timed_out() if self._response is None else self._response
        step = self.end_attempt(self._limits, self._permit, verdict, time, loop.random.random)
        if self._queue is not None:
            self._queue.notify(time)
        if step is BACKOFF:
            loop.at(time + self.wait, SimCall.acquire, self)
        elif time > loop.now:
            loop.at(time, SimCall._finish, self)
        else:
            self._finish()

    def _finish(self) -> None:
        self.ended = self.loop.now
        self._done(self)

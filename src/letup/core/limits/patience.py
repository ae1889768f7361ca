"""Patience: waits out an outage of a service, and gives up on one that lasts too long.

An outage is an open circuit breaker. This one makes calls wait, and its cooldown grows with the
length of the outage. A failure in an outage is not the call's own, so it uses no retry. When the
patience runs out, every call is rejected.

A service that is only limiting its calls looks down too, until its window ends. So by default the
patience is as long as the longest window while the failures may be a limit. An adaptive limit, if
there is one, says whether they are, and paces the probes itself.

Most hosts on a list from the web that have never responded are gone for good. So where a `Network`
shows that other hosts respond, such a host gets one attempt at a time, and only a few of them.
"""

from math import inf

from letup.core.limits.breaker import CircuitBreaker
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.limits.network import Network
from letup.core.limits.pause import pause_of
from letup.core.retry.state import longest_wait_for_limit
from letup.core.verdict import (
    FailureVerdict,
    Success,
    Throttled,
    Transient,
    Verdict,
    may_be_limit,
    may_be_overload,
)
from letup.policy import Breaker, Policy

DEFAULT_SECONDS = 60
STREAK = 5
"""This many failures in a row are an outage."""
MAX_BEFORE_RESPONSE = 8
"""Attempts in flight before the first response, so that a dead host ties up few connections."""
GIVEN_UP_FOR = 60.0
"""After this many seconds, a service that was given up gets one more probe."""
SILENT_ATTEMPTS, SILENT_SECONDS = 3, 20.0
"""A silent host is dead after this many attempts, or once they have taken this long."""
HANGS_AFTER = 1.0
"""A silent host gets another attempt after this many seconds, in case only one URL hangs."""

_COOLDOWN_SHARE = 0.2  # of the outage so far, so a recovery is noticed at most a fifth late
_MIN_COOLDOWN, _MIN_SILENT_COOLDOWN, _MAX_COOLDOWN = 0.1, 0.5, 5.0
_SHORTEST_WINDOW = 5.0  # a service that is back after this many seconds of 503s throttles with them
_STILL_SENDING = 1.0
_POLL_INTERVAL = 0.25  # for evidence of the network, which no release announces
# This cooldown only bounds how long a probe blocks the next. The attempt's timeout is far shorter.
_BREAKER = Breaker(failures=STREAK, wait=True, cooldown="1d")


class NotSent(Transient):
    """The verdict for a request that never reached the service, so its URL is not at fault."""


class ProxyFailed(NotSent):
    """The verdict for a failure of the proxy, which does not show that a host is dead."""


class Patience(CircuitBreaker):
    """The limit that makes calls wait for up to `seconds` while their service is down.

    With `seconds` as `None` the wait is `DEFAULT_SECONDS`, but longer for a service that may be
    limiting its calls, and shorter for a dead host.

    Attributes:
        since: When the current run of failures began; infinite if there is none.
        limited: Whether those failures may be the service's limit.
        reached: Whether the service has ever answered, if only with an error.
    """

    def __init__(self, policy: Policy, seconds: float | None, network: Network) -> None:
        super().__init__(_BREAKER)
        self._policy, self._network = policy, network
        self._stated = seconds
        self.since, self.limited, self.reached = inf, False, False
        self._responded_at = self._sending_at = self._given_up_at = -inf
        self._rejects_until = -inf  # whatever the service answers meanwhile
        self._throttled = self._has_window = False
        # Until the service is reached: its attempts, and the last one if that has failed.
        self._attempts, self._waited, self._last_start = 0, 0.0, -inf
        self._last_failure: tuple[float, float] | None = None

    @property
    def down(self) -> bool:
        """Whether calls wait for probes, after failures that a broken URL could cause too."""
        return self.state != "closed" and not self._throttled

    @property
    def runs_out_at(self) -> float:
        """The time after which one more failure gives the service up."""
        default = longest_wait_for_limit(self._policy) if self.limited else DEFAULT_SECONDS
        return self.since + (default if self._stated is None else self._stated)

    @property
    def silent(self) -> bool:
        """Whether the host has never answered, and there are others to compare it with."""
        return not self.reached and self._network.several_origins

    @property
    def may_be_dead(self) -> bool:
        """Whether the host is silent, and is given up after a few attempts if the network works."""
        return self.silent and self._stated is None

    @property
    def out_of_attempts(self) -> bool:
        return self._attempts >= SILENT_ATTEMPTS or self._waited >= SILENT_SECONDS

    def rejection(self, now: float) -> Rejected | None:
        until = self._given_up_until()
        return Rejected(until - now, outage=True) if now < until else None

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        if now < (until := self._given_up_until()):
            return until
        if self.silent and in_flight:
            return inf if self.out_of_attempts else self._last_start + HANGS_AFTER
        if self.state != "closed":
            if self.state == "half-open" and now < self.until:
                return inf
            may_prove_dead = self.may_be_dead and self.out_of_attempts and self._network.needs_check
            return min(self.until, now + _POLL_INTERVAL) if may_prove_dead else self.until
        return inf if in_flight >= MAX_BEFORE_RESPONSE and self._responded_at == -inf else -inf

    def commit(self, permit: Permit) -> None:
        super().commit(permit)
        if not self.reached:
            self._attempts += 1
            self._last_start, self._last_failure = permit.started, None

    def release(self, permit: Permit, verdict: Verdict, now: float, in_flight: int) -> None:
        if isinstance(verdict, Success):
            self.record_response(now)
            return
        if self.silent or isinstance(verdict, ProxyFailed):
            permit.overload = False  # no load of ours has reached the service
        if verdict is not None:
            self._release_failed(permit, verdict, now, in_flight)
        if self.state != "closed":
            super().release(permit, None, now, in_flight)  # a probe that proved nothing is over

    def cooldown(self, now: float) -> float:
        """Grows with the outage, but leaves a last probe for the end of the patience."""
        outage = now - self.since
        least = _MIN_COOLDOWN
        if self.may_be_dead:
            # After its last attempt, the network must have time to show that it works.
            least = _MAX_COOLDOWN if self.out_of_attempts else _MIN_SILENT_COOLDOWN
        growing = min(max(outage * _COOLDOWN_SHARE, least), _MAX_COOLDOWN)
        return min(growing, self.runs_out_at - now)

    # A driver that sees an attempt's progress reports it with the next methods.

    def record_contact(self) -> None:
        """Notes that the service has answered in some way, so it is no dead host."""
        if self.may_be_dead:
            self.close()
        self.reached = True

    def record_response(self, now: float) -> None:
        """Notes a response that is not a temporary failure. Even a 404 ends an outage."""
        if self.limited and not self._policy.adaptive:
            self._has_window |= now - self.since >= _SHORTEST_WINDOW
        self.close()
        self.reached, self.since, self._responded_at, self.limited = True, inf, now, False
        self._given_up_at = self._sending_at = -inf

    def record_sending(self, now: float) -> None:
        """Notes that a response is still arriving, so the service may be full but is not dead."""
        self._sending_at, self.since = now, max(self.since, now)

    def record_rejection(self, now: float) -> None:
        """Notes that the adaptive limit has found the service down, perhaps in another process."""
        self.since, self.limited = min(self.since, now), False
        if now >= self.runs_out_at:
            self._given_up_at = now

    def abandon(self) -> None:
        """Rejects every later demand, whatever the service answers."""
        self._rejects_until = inf

    def _given_up_until(self) -> float:
        if self._last_failure and self.may_be_dead and self.out_of_attempts:
            started, ended = self._last_failure
            if self._network.was_up_at(started):
                return max(ended + GIVEN_UP_FOR, self._rejects_until)
        return max(self._given_up_at + GIVEN_UP_FOR, self._rejects_until)

    def _release_failed(
        self, permit: Permit, failure: FailureVerdict, now: float, in_flight: int
    ) -> None:
        self._throttled = isinstance(failure, Throttled) or (
            self._has_window and may_be_limit(failure)
        )
        if may_be_limit(failure):
            self.limited = self._is_limit(permit)
        if self._stated is not None and (pause := pause_of(self._policy, failure)) > self._stated:
            self._rejects_until = max(self._rejects_until, now + pause)
        if permit.overload or (self._throttled and self._policy.adaptive):
            # The adaptive limit waits for these, and only a stated patience overrules it.
            if now >= self.runs_out_at and not (permit.overload and self._stated is None):
                self._given_up_at = now
            self._extend_run(permit)
        elif self.down or self._throttled or self._is_evidence(permit, failure, now):
            if not self.reached:
                self._record_silence(permit, failure, now, in_flight)
            self._count_towards_outage(permit, now)
            permit.outage = self.state != "closed"

    def _is_limit(self, permit: Permit) -> bool:
        """Whether a failure with which a limiter may answer is taken for a limit.

        A 503 is one only from a service that has served calls, and has now refused more than one.
        """
        if self._throttled or self._policy.adaptive:
            return self._throttled or permit.overload
        another_call = self.since < inf and permit.demand.failing_since == inf
        served = self._responded_at > -inf
        return self.limited or (served and another_call)

    def _is_evidence(self, permit: Permit, failure: FailureVerdict, now: float) -> bool:
        """Whether a failure may start an outage: it is not due to its URL.

        The URL is at fault if the service has served others since the call first failed, or if it
        repeats an error such as a 500: a server that is down sends 502, 503 or 504.
        """
        failing_since = permit.demand.failing_since
        if failing_since == inf or isinstance(failure, NotSent):
            return True
        if now < self._sending_at + _STILL_SENDING:
            return True
        return self._responded_at <= failing_since and may_be_overload(failure)

    def _record_silence(
        self, permit: Permit, failure: FailureVerdict, now: float, in_flight: int
    ) -> None:
        self._waited += now - permit.started
        if not (in_flight or isinstance(failure, ProxyFailed)):
            self._last_failure = permit.started, now
        self._network.needs_check |= self.silent

    def _extend_run(self, permit: Permit) -> None:
        self.since = min(self.since, max(permit.started, self._responded_at, self._sending_at))

    def _count_towards_outage(self, permit: Permit, now: float) -> None:
        self._extend_run(permit)
        if permit.records.get(self) == self.generation:
            self._record_failure(now)
        overdue = now >= self.runs_out_at
        # A few attempts that hang can outlast the patience long before they make a streak.
        hangs = overdue and self.streak > 1 and permit.demand.failing_since < inf
        if (hangs or self.may_be_dead) and self.state == "closed":
            self.open(now)
        if overdue and self.state != "closed":
            self._given_up_at = now

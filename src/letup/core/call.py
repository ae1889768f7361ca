"""The state machine of one call, from its first admission to its result.

A driver does the waiting and the I/O. It reports each event, and is given the next `Step`:

           .-> acquire `demand` --denied()------------------------------------.
           |      | admitted()                                                |
           |   attempt, until `expires` (then timed_out() gives the verdict)  |
           |      |                                                           v
           |   release the permit --released()--> DONE                    GIVE_UP
           |      |                     '-------------------------------------^
           |   CHECK_RETRY with the breaker and the budget --retry_checked()--'
           |      |
           '-- BACKOFF for `wait` seconds

So the order of the policies is fixed: deadline, retry and budget, breaker, slot and rate, timeout.
"""

from collections.abc import Callable
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from letup.core.limits.limit import FIRST, Permit, Rejected
from letup.core.retry.state import RetryState, StopReason
from letup.core.verdict import NOT_A_LIMIT, FailureVerdict, Fatal, Verdict
from letup.policy import Policy

if TYPE_CHECKING:
    from letup.core.limits.admission import AdmissionController


class Step(Enum):
    """What the driver of a call does next."""

    DONE = auto()
    """Return the attempt's value or raise its error: it is not a temporary failure."""
    CHECK_RETRY = auto()
    """Ask the limits to `allow_retry`, and report the answer to `retry_checked`."""
    BACKOFF = auto()
    """Sleep for `wait` seconds, then acquire a permit again."""
    GIVE_UP = auto()
    """End the call, for the reason in `stop`."""


# Every attempt reads these, and a member of an enum is slow to look up in Python 3.11.
DONE, CHECK_RETRY, BACKOFF, GIVE_UP = Step.DONE, Step.CHECK_RETRY, Step.BACKOFF, Step.GIVE_UP

_OWN_REASONS = (StopReason.RETRIES, StopReason.UNSAFE, StopReason.SPENT_INPUT, StopReason.DEADLINE)


def for_limits(verdict: Verdict) -> Verdict:
    """The verdict to release a permit with. An isolated or fatal failure says nothing of load."""
    silent = isinstance(verdict, FailureVerdict) and (
        verdict.isolated or isinstance(verdict, Fatal)
    )
    return None if silent else verdict


class Fallback(NamedTuple):
    """A call of `fn` that gave up with `error`, and whose fallback gave `value`."""

    fn: object
    error: BaseException
    value: object
    may_have_acted: bool


class Stopwatch:
    """Adds up the time in which at least one of several waits is going on."""

    def __init__(self) -> None:
        self.running = 0
        self._total = self._since = 0.0

    def start(self, now: float) -> None:
        self._total, self._since, self.running = self.total(now), now, self.running + 1

    def stop(self, now: float) -> None:
        self._total, self._since, self.running = self.total(now), now, self.running - 1

    def total(self, now: float) -> float:
        return self._total + (now - self._since if self.running else 0.0)


class Call:
    """One call through a policy. It began at `now`, and any enclosing scope ends at `deadline`.

    Attributes:
        start_by: When it stops waiting for another attempt. That is its deadline, unless a driver
            sets an earlier time, which cuts no attempt short.
        demand: What the next attempt asks of the limits.
        started: When the latest attempt started.
        expires: When the latest attempt must end: at its timeout, or at the call's deadline.
        waits: The time for which the latest attempt has waited for further permits, if it has.
            Its timeout does not count that.
        wait: The length of the next backoff.
        may_hedge: False if two attempts must not run at once.
        may_have_acted: Whether the attempt that failed last may have had an effect that is not safe
            to repeat.
        inner_fallback: The latest fallback of a guard inside the latest attempt.
        stop: Why the call gives up. A driver that knows a reason of its own, such as a failure
            that an inner guard gave up on, sets it before `released`.
    """

    started: float
    expires: float
    wait: float
    waits: Stopwatch | None = None
    may_hedge = True
    may_have_acted = False
    inner_fallback: Fallback | None = None

    def __init__(self, policy: Policy, now: float, deadline: float = inf) -> None:
        if policy.deadline is not None and now + policy.deadline < deadline:
            deadline = now + policy.deadline
        self.policy = policy
        self.began = now
        self.deadline = self.start_by = deadline
        self.demand = FIRST
        self.attempts = 0
        self.stop: StopReason | None = None
        self._retries: RetryState | None = None

    def admitted(self, now: float) -> None:
        """Counts an attempt that starts now, and sets when it `expires`."""
        timeout, deadline = self.policy.timeout, self.deadline
        self.attempts += 1
        self.started = now
        self.expires = now + timeout if timeout and now + timeout < deadline else deadline

    def restart_timeout(self, now: float) -> None:
        """Gives the running attempt its whole timeout again, as for a stream's next read."""
        self.admitted(now)
        self.attempts -= 1
        self.waits = None

    def update_expiry(self, now: float) -> float:
        """Moves `expires` on by the running attempt's `waits`, and returns it."""
        waited = self.waits.total(now) if self.waits else 0.0
        self.expires = min(self.started + (self.policy.timeout or inf) + waited, self.deadline)
        return self.expires

    def inherit(self, limit: float) -> None:
        """Takes a new time at which the enclosing scopes end."""
        deadline = min(limit, self.own_deadline)
        self.start_by = deadline if self.start_by == self.deadline else min(self.start_by, deadline)
        self.deadline = deadline
        if self._retries is not None:
            self._retries.deadline = self.start_by

    @property
    def own_deadline(self) -> float:
        """The deadline that the policy sets, whatever encloses the call."""
        return inf if self.policy.deadline is None else self.began + self.policy.deadline

    def denied(self, rejected: Rejected | None) -> StopReason:
        """Ends a call that was rejected, or (`None`) gets no permit before its deadline."""
        if rejected is None:
            self.stop = StopReason.DEADLINE
        elif rejected.queue_full:
            self.stop = StopReason.QUEUE_FULL
        else:
            self.stop = StopReason.OUTAGE if rejected.outage else StopReason.BREAKER
        return self.stop

    def timed_out(self) -> Verdict:
        """Gives the verdict to release the permit of an attempt that was cut off at `expires`.

        At the call's deadline, the attempt counts as a failure only if it had half of the policy's
        deadline. A caller's tighter deadline, or a long wait in the queue, is not the service's.
        """
        if self.expires < self.deadline:
            return NOT_A_LIMIT
        self.stop, allowed = StopReason.DEADLINE, self.policy.deadline
        if allowed is None or self.deadline != self.began + allowed:
            return None
        return NOT_A_LIMIT if self.deadline - self.started >= allowed / 2 else None

    def released(
        self,
        verdict: Verdict,
        free_retry: bool,
        now: float,
        draw: Callable[[], float],
        outage: bool = False,
    ) -> Step:
        """Decides what follows an attempt whose permit has been released.

        `free_retry` is the limits' answer to the release, and `outage` is that of the permit.
        `draw` gives a random number in [0, 1).
        """
        if self.stop is not None:
            return GIVE_UP
        if not isinstance(verdict, FailureVerdict):
            return DONE
        wait = self.retries.next_delay(verdict, now, draw(), free_retry, outage)
        if isinstance(wait, StopReason):
            self.stop = wait
            return GIVE_UP
        self.wait = wait
        if self.demand.first or self.demand.failing_since == inf:
            since = min(self.demand.failing_since, now)
            self.demand = self.demand._replace(first=False, failing_since=since)
        return CHECK_RETRY

    def retry_checked(self, stop: StopReason | None) -> Step:
        """Takes the answer of the breaker and the budget: `None`, or why there is no retry."""
        self.stop = stop
        return BACKOFF if stop is None else GIVE_UP

    def end_attempt(
        self,
        limits: "AdmissionController | None",
        permit: Permit | None,
        verdict: Verdict,
        now: float,
        draw: Callable[[], float],
    ) -> Step:
        """Takes every step from the release to `DONE`, `BACKOFF` or `GIVE_UP`, with no waiting."""
        if limits is None or permit is None:
            step = self.released(verdict, False, now, draw)
            return self.retry_checked(None) if step is CHECK_RETRY else step
        free_retry = limits.release(permit, for_limits(verdict), now)
        step = self.released(verdict, free_retry, now, draw, permit.outage)
        if step is not CHECK_RETRY:
            return step
        return self.retry_checked(limits.allow_retry(now, self.wait, free_retry or permit.outage))

    def reset(self) -> None:
        """Starts the count of retries and the backoff again, as after real progress."""
        self._retries = None
        self.demand = self.demand._replace(failing_since=inf)

    @property
    def retries(self) -> RetryState:
        """The count of retries and the backoff, which a call that succeeds never needs."""
        self._retries = self._retries or RetryState(self.policy, self.start_by)
        return self._retries

    @property
    def blocks_outer_retry(self) -> bool:
        """Whether an outer guard must not retry this call's failure, so as not to multiply.

        A call that made one attempt leaves retrying to the outer guard, unless a budget, a breaker,
        the server or an inner guard ruled a retry out.
        """
        return self.attempts > 1 or self.stop not in _OWN_REASONS

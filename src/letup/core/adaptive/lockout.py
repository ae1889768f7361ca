"""A lockout: the time from a refusal until the service admits a probe, and what happened in it.

The attempts that were on their way are the overshoot. Those after them are probes, one at a time.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import FailedAttempt, Sample

SHORT = 1.0  # seconds: the shortest window, and a longer lockout is no bucket's unless it is slow
_LONGEST_ROUND_TRIP = 5.0  # seconds, as a failure that takes longer says nothing of the next
_ROUNDING = 1.0  # seconds by which Retry-After may be rounded up
_LEAST_TOTAL = 3  # refusals that, with few admitted among them, show that the service has closed
_LEAK = 0.3  # "few", as a share of those refusals: requests overtake each other


@dataclass(slots=True)
class Lockout:
    """A `planned` lockout is the wait for a spent window, and begins with no refusal."""

    serial: int
    """The last attempt of the overshoot, or the latest probe that was refused."""
    refused_before: int
    first: Sample
    last: Sample
    """With `first`, the attempts that were refused first and last."""
    planned: bool = False
    may_be_limit: bool = True
    refusals: int = 0
    probes: int = 0
    new_calls: int = 0
    """The refusals that were of first attempts."""
    closed: float = inf
    """When the last refused attempt of the overshoot started."""
    refused_until: float = -inf
    asked_until: float = -inf
    misled: bool = False
    """Whether the server's last wait was of no use: only a second, or over and still refused."""
    least_load: int = 0
    served_load: int = 0
    """The attempts in flight once the overshoot's refusals had come."""
    successes: int = 0
    freed: int = 0
    """The `successes` that had come by then."""
    round_trip: float = 0.0

    def refused(self, failure: FailedAttempt) -> None:
        sample = failure.sample
        if not self.refusals:
            self.first = self.last = sample
            self.closed, self.least_load = sample.start, sample.in_flight
        elif sample.serial > self.serial:
            self.probes += 1
        if sample.serial <= self.serial:
            self.freed = self.successes
            self.closed, self.served_load = max(self.closed, sample.start), failure.in_flight
        self.first, self.last = min(self.first, sample), max(self.last, sample)
        self.serial, self.refusals = max(self.serial, sample.serial), self.refusals + 1
        self.new_calls += sample.first
        self.least_load = min(self.least_load, sample.in_flight)
        self.round_trip = min(max(self.round_trip, failure.latency), _LONGEST_ROUND_TRIP)
        self.may_be_limit = failure.may_be_limit
        if self.probes:
            self.misled = failure.pause <= _ROUNDING or sample.start < self.asked_until + _ROUNDING
        if failure.pause:
            self.asked_until = max(self.asked_until, sample.start + failure.latency + failure.pause)
        refused_until = sample.start + max(failure.pause - _ROUNDING, 0)
        self.refused_until = max(self.refused_until, refused_until)

    @property
    def has_pause(self) -> bool:
        """Whether a refusal asked for a wait, as with Retry-After."""
        return self.asked_until > -inf

    @property
    def may_be_one_call(self) -> bool:
        """Whether one broken call may explain all the refusals, so a new call is a better probe."""
        return self.new_calls <= 1 and not (self.planned or self.has_pause)

    @property
    def length(self) -> float:
        """For how long the service is known to have refused everything."""
        return self.refused_until - self.closed

    @property
    def admitted(self) -> int:
        """How many attempts the service had admitted in all, by the last refusal."""
        return self.last.serial - self.refused_before - self.refusals

    @property
    def overshoot(self) -> int:
        """How many attempts were refused before the probes."""
        return self.refusals - self.probes

    @property
    def leaked(self) -> int:
        """How many attempts were admitted between the first refusal and the last."""
        return self.last.serial - self.first.serial + 1 - self.refusals

    @property
    def is_total(self) -> bool:
        """Whether the service closed altogether, where a bucket would still have admitted some."""
        many = self.refusals >= _LEAST_TOTAL
        return self.probes > 0 or (many and self.leaked < _LEAK * self.refusals)

    def ends_with(self, latest: Sample) -> bool:
        """Whether the lockout is over if the `latest` attempt is not refused.

        One of the overshoot ends it too, if it is too late to have overtaken the last refused one.
        """
        late = latest.start - self.last.start > self.round_trip / 2
        return latest.serial > self.serial or (late and self.refusals > 0 and self.length < SHORT)

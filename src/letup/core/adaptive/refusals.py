"""Infers a limit from refusals: stops, probes, and gives the lockout to the model that explains it.

    running --too many failures, or a spent window--> lockout --a probe is admitted--> running

A lockout is the connection limit's if the refused attempts had the most in flight. A long one is
the window's. Any other is the bucket's.
"""

from dataclasses import dataclass, field
from math import inf

from letup.core.adaptive.guarantees.slow_start import ASSUMED_ROUND_TRIP
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.lockout import SHORT, Lockout
from letup.core.adaptive.models.bucket import BucketModel
from letup.core.adaptive.models.connections import ConnectionsModel
from letup.core.adaptive.models.noise import NoiseModel
from letup.core.adaptive.models.window import WindowModel
from letup.core.adaptive.probes import short_probe
from letup.core.adaptive.sample import FailedAttempt, LimitParams, Sample

_PATIENCE = 1.5  # round trips without a refusal, after which a probe counts as admitted
_LONG_PATIENCE = 4.0  # the same in a long lockout, as the probe may need a new connection
_LEAST_PATIENCE = 0.01  # seconds more, for the client's own delays
_AFTER_PROBE = 0.8  # of the rate that was refused, at which an attempt may follow a probe
_LONG_TOKENS = 3  # a lockout is long if the bucket would have gained this many in it
_LEAST_SERVED = 3  # attempts before a first long lockout, for it to say anything of the limit
_IDLE = 2.0  # seconds without use, after which a count of attempts says nothing about the limit
_CONNECTION_LATENCIES = 3  # a connection limit refuses for no longer than this many attempts take
_WINDOW_RATES = 2.5  # a rate under this many times a window's own is no limit of its own
_TEST_RATES = 3.5  # times a window's rate, at which a burst goes on once it has passed a test
_TEST_SHARE = 0.05  # of the period, after which it speeds up
_SLOW_BURST = 0.75  # of the period: an amount that takes longer is no window's, until that agrees
_LATENCY_MEMORY = 8  # successes over which the latency is averaged


@dataclass(slots=True)
class Refusals:
    """`count` is the refusals so far, and `throttled` says which kind of failure they are."""

    throttles: NoiseModel = field(default_factory=NoiseModel)
    errors: NoiseModel = field(default_factory=NoiseModel)
    bucket: BucketModel = field(default_factory=BucketModel)
    window: WindowModel = field(default_factory=WindowModel)
    connections: ConnectionsModel = field(default_factory=ConnectionsModel)
    lockout: Lockout | None = None
    long: bool = False
    next_probe: float = -inf
    last: Sample = Sample(0, -inf, 0, first=True, paced=False)  # noqa: RUF009 - a tuple
    last_end: float = -inf
    count: int = 0
    throttled: bool | None = None
    settled: int = 0
    """Attempts up to this serial belong to a lockout that is over."""
    latency: float = inf
    round_trip: float = ASSUMED_ROUND_TRIP

    @property
    def admitted(self) -> int:
        return self.last.serial - self.count

    @property
    def limited(self) -> bool:
        return bool(self.bucket.estimate or self.window.amount or self.connections.estimate)

    def gives(self, throttled: bool) -> bool:
        """Whether a limit is known that refuses with this kind of failure."""
        return self.limited and self.throttled in (throttled, None)

    def learned(self) -> LearnedLimit | None:
        """The best guess. A window hides the other limits, and a connection limit the rate."""
        when = self.last.start
        window = self.window.learned(when, self.admitted)
        if window and (self.window.agreed or not self.bucket.agreed):
            return window
        if self.connections.agreed:
            return LearnedLimit(slots=self.connections.estimate, when=when)
        return self.bucket.learned(when)

    def recall(self, limit: LearnedLimit, now: float, starts: int) -> None:
        self.count = starts
        if limit.kind:
            (self.window if limit.kind == "window" else self.bucket).recall(limit, now)
        if limit.slots:
            self.connections.recall(limit.slots)

    def forget_recalled(self) -> None:
        """Drops a rate or a window that only an earlier run has met."""
        if self.throttled is None and self.lockout is None:
            self.window.forget()
            self._forget_rate()

    def apply(self, params: LimitParams, latest_probe: float) -> None:
        params.rate, params.no_burst = min(params.rate, self.bucket.rate), self.bucket.no_burst
        slots, starts = self.connections.slots, self.last.serial
        if lockout := self.lockout:
            params.rate = min(params.rate * _AFTER_PROBE, 1 / self._patience)
            slots = self.connections.estimate or inf
            if not lockout.ends_with(self.last):
                is_held = params.last_serial <= starts
                params.holds_only_retries = self.long and lockout.may_be_one_call and not is_held
                params.hold(lockout.serial, min(self.next_probe, latest_probe), starts)
        elif self.window.amount:
            params.hold(self.window.last_admitted + self.count, self.next_probe, starts)
        params.concurrency = min(params.concurrency, slots)

    def started(self, sample: Sample, ceiling: float, paced: bool) -> Lockout | None:
        """Returns the lockout that is over, if this attempt shows that its probe was admitted."""
        now, window = sample.start, self.window
        lockout = self.lockout
        ended = (
            self._end_lockout(lockout, now) if lockout and lockout.ends_with(self.last) else None
        )
        self.last = sample
        if self.lockout:
            self.lockout.serial = sample.serial if ended else self.lockout.serial
            return ended
        idle = sample.in_flight == 1 and now > self.last_end + _IDLE + 2 / self.bucket.rate
        if not self.bucket.history.points or (idle and now > window.opened + window.period):
            self.bucket.count_from(now, self.admitted - 1)
            if now > window.opened + window.period:
                window.open(now, self.admitted - 1)
            self.next_probe = window.first_probe()
        self.bucket.started(now, self.admitted - 1, paced)
        self.connections.started(sample, ceiling)
        self._check_window()
        return ended

    def succeeded(self, sample: Sample, now: float, in_flight: int) -> Lockout | None:
        """Returns the lockout that is over, if this was its probe."""
        latency, self.last_end = now - sample.start, now
        known = latency if self.latency == inf else self.latency
        self.latency = max(known + (latency - known) / _LATENCY_MEMORY, _LEAST_PATIENCE / 10)
        self.connections.succeeded(sample)
        if (lockout := self.lockout) is None:
            return None
        lockout.successes += 1
        if sample.serial == self.last.serial and lockout.ends_with(sample):
            return self._end_lockout(lockout, now)
        if in_flight < lockout.least_load - 1 and self.connections.explains(lockout):
            self.next_probe = min(self.next_probe, now)
        return None

    def suspects(self, failure: FailedAttempt, callers: float) -> tuple[bool, list[FailedAttempt]]:
        """Returns whether a failure is too many to be noise, and those that suggest it.

        `callers` is the most attempts that have been in flight, or infinite if a header states
        the limit.
        """
        noise = self.throttles if failure.throttled else self.errors
        paced = self.window.amount > 0 or (self.limited and failure.sample.paced)
        window = self.window.testing or failure.throttled
        expected = self.bucket.estimate or self.connections.estimate or window
        limited = bool(expected) and self.gives(failure.throttled)
        certain = limited and self.connections.failed(failure.sample)
        return noise.failed(failure, limited, paced, callers, certain)

    def is_part_of_lockout(self, failure: FailedAttempt) -> bool:
        """Whether a failure belongs to the current lockout, or comes late from the last one."""
        late = failure.sample.serial <= self.settled
        return (late or self.lockout is not None) and self.throttled in (failure.throttled, None)

    def refused(self, failures: list[FailedAttempt], now: float) -> None:
        first, lockout = failures[0].sample, self.lockout
        self.last_end, self.throttled = now, failures[0].throttled
        if failures[-1].sample.serial <= self.settled:
            self.count += len(failures)
            return
        if lockout is None or not (lockout.refusals or first.serial > lockout.serial):
            self.window.closed(first.serial - 1 - self.count)
            lockout = self.lockout = Lockout(self.last.serial, self.count, first, first)
            self.long = False
        for failure in failures:
            lockout.refused(failure)
        self.count, self.round_trip = self.count + len(failures), lockout.round_trip
        interval = 1 / self.bucket.rate
        waited = max(now, lockout.refused_until) - lockout.closed
        self.long |= waited > max(SHORT, _LONG_TOKENS * interval) or self.window.expects(lockout)
        if lockout.asked_until > now and not lockout.misled:
            self.next_probe = lockout.asked_until
        elif self.long:
            self.next_probe = self.window.next_probe(lockout, now)
        else:
            self.next_probe = short_probe(lockout, now, interval)

    @property
    def _patience(self) -> float:
        return self.round_trip * (_LONG_PATIENCE if self.long else _PATIENCE) + _LEAST_PATIENCE

    @property
    def _rate_mirrors_window(self) -> bool:
        low = self.bucket.estimate * self.window.period < _WINDOW_RATES * self.window.amount
        return low or not self.bucket.agreed

    def _check_window(self) -> None:
        """Starts the wait for the next window if this one is spent, unless it is nearly over."""
        window, last = self.window, self.last
        if self.admitted < window.last_admitted:
            return
        if last.start < window.opened + window.period * (1 if window.agreed > 1 else _SLOW_BURST):
            self.lockout, self.long = (
                Lockout(last.serial, self.count, last, last, planned=True),
                True,
            )
            if self.bucket.estimate and self._rate_mirrors_window:
                window.count_from(last.start)
        else:
            window.open(last.start, self.admitted)
            if self.bucket.estimate:
                window.forget()
        self.next_probe = window.first_probe()

    def _end_lockout(self, lockout: Lockout, now: float) -> Lockout:
        probe, admitted, window = self.last, self.admitted - 1, self.window
        self.lockout, self.settled = None, probe.serial - 1
        resumed = max(min(now, probe.start + self._patience), lockout.asked_until)
        noise = self.throttles if self.throttled else self.errors
        tolerated = noise.lockout_ended(lockout, probe.serial)
        brief = not lockout.planned and lockout.length < _CONNECTION_LATENCIES * self.latency
        if brief and self.connections.explains(
            lockout, probe.in_flight * (probe.serial > lockout.serial)
        ):
            if self.connections.refused(lockout, resumed - lockout.last.start, self.latency):
                self.bucket.count_from(probe.start, admitted)
            else:
                self.bucket.refused(lockout, resumed, tolerated, self.long)
        elif self._shows_no_limit(lockout):
            window.open(probe.start, admitted)
            self.bucket.count_from(probe.start, admitted)
        else:
            if lockout.refusals:
                self.connections.forget()
            if self.long and self.bucket.is_past_recalled:
                window.suspect_ban(lockout, probe.start)
            if self.long and window.reopened(lockout, probe.start, admitted, bool(self.throttled)):
                self._start_burst()
            else:
                ban = window.ban_amount
                if collapsed := self.bucket.refused(lockout, resumed, tolerated, self.long, ban):
                    self.errors.suspect()
                if noise.explains(collapsed):
                    self._forget_rate()
                    self.connections.forget()
        self.bucket.started(probe.start, admitted, paced=False)
        self.next_probe = window.first_probe()
        self._check_window()
        return lockout

    def _shows_no_limit(self, lockout: Lockout) -> bool:
        """Whether it was an outage or a broken call, or the run began in a spent limit."""
        if self.long and lockout.may_be_one_call and self.last.first:
            return True
        least = _LEAST_SERVED if self.long and not self.limited else 1
        began_spent = not lockout.refused_before and lockout.admitted < least
        return began_spent or (self.long and not lockout.may_be_limit)

    def _start_burst(self) -> None:
        """Drops a rate that only mirrors the window. Past a test, the rate climbs from there."""
        window = self.window
        if self._rate_mirrors_window:
            self._forget_rate()
            if window.testing and not window.may_be_outage:
                rate = _TEST_RATES * window.amount / window.period
                self.bucket.search_from(rate, _TEST_SHARE * window.period)
        self.bucket.count_from(self.last.start, self.admitted - 1)

    def _forget_rate(self) -> None:
        self.bucket = BucketModel()
        self.bucket.count_from(self.last.start, self.admitted - 1)

"""Decides whether a failure means overload, and whether to cut the rate or the concurrency."""

from dataclasses import dataclass, field
from math import inf

from letup.core.adaptive.background import BURST, MOST_SHARE, Background, ProbeBurst
from letup.core.adaptive.concurrency import ConcurrencyModel
from letup.core.adaptive.rate import RateModel
from letup.core.adaptive.sample import SUCCESSES_PER_REFUSAL, FailedAttempt, Sample

# A burst opens new connections, so its refusals take longer to come than the last one did.
_LEAST_BURST_WAIT = 0.05


@dataclass(slots=True)
class CapacityModel:
    """The rate and the concurrency that a service sustains, under the policy's ceilings."""

    max_rate: float
    max_concurrency: float
    rate: RateModel
    concurrency: ConcurrencyModel
    throttles: Background = field(default_factory=Background)
    errors: Background = field(default_factory=Background)
    burst: ProbeBurst | None = None
    last_cut: int = 0
    """Attempts up to this serial started before the last cut, so their failures cut no further."""
    next_burst: int = 0
    """How many attempts must have been admitted before the next probe burst."""
    limit_throttles: bool = True
    """Whether the limit was found from throttling, and not from errors."""
    uncut_rate: float = 0.0
    """The rate before the first cut, to which it returns if the failures prove to be background."""

    @property
    def limited(self) -> bool:
        return bool(self.rate.search.estimate or self.concurrency.confirmed)

    def background(self, throttled: bool) -> Background:
        return self.throttles if throttled else self.errors

    def succeeded(self, sample: Sample) -> None:
        if sample.serial > self.last_cut and not self.burst:
            self.concurrency.succeeded(sample, self.max_concurrency)
            held_back = sample.paced and sample.in_flight < self.max_concurrency
            if held_back and self.rate.search.value < self.max_rate:
                self.rate.succeeded(sample)

    def is_overload(self, failed: FailedAttempt) -> bool:
        """Counts a failure. One is enough if it is of the kind that the known limit gives."""
        background = self.background(failed.throttled)
        too_many = background.exceeded(failed.sample.serial, self.limited)
        known = self.limited and failed.throttled == self.limit_throttles and not background.share
        if self.concurrency.explains(failed.sample):
            return too_many or known or self.concurrency.confirmed
        return (too_many or known) and not failed.slow

    def add_refusal(self) -> None:
        """Counts one more failure of the attempts that were under way at the last cut."""
        self.rate.search.add_refusal()
        self.concurrency.search.add_refusal()

    def cut(self, failed: FailedAttempt, starts: int, latency: float) -> bool:
        """Lowers the limit, and returns whether a probe burst should test the cut."""
        sample, rate, concurrency = failed.sample, self.rate, self.concurrency
        before, admitted = rate.search, failed.admitted - rate.admitted
        could_be_random = admitted > 0 and (
            rate.measured or sample.serial - self.last_cut < 1.5 * admitted
        )
        unexpected = concurrency.confirmed and sample.in_flight <= concurrency.search.estimate
        self.last_cut, self.limit_throttles = starts, failed.throttled
        if not before.estimate:
            self.uncut_rate = before.value
        elif rate.confirmed:
            self.uncut_rate = 0.0
        if concurrency.explains(sample) and (concurrency.loads or not before.estimate):
            could_be_random &= sample.in_flight != concurrency.search.estimate + 1
            concurrency.refused(failed, rate.measured, latency)
        else:
            concurrency.forget(self.max_concurrency)
        if concurrency.confirmed:
            rate.forget(before.value)
            rate.restart_count(sample.start, failed.admitted, anchored=True)
        else:
            rate.refused(failed, min(self.throttles.share + self.errors.share, MOST_SHARE))
            if concurrency.search.estimate and not failed.pause:  # test soon which limit it is
                rate.search.length = min(rate.search.length, SUCCESSES_PER_REFUSAL / 2)
            unexpected |= min(before.value / 1.02, rate.search.estimate / 0.8) < before.estimate
        estimate = rate.search.estimate or inf
        background = self.background(failed.throttled)
        needed = background.needs_burst(estimate, unexpected and could_be_random, rate.measured)
        collapsed = estimate < background.limited_at / BURST
        return needed and (failed.admitted >= self.next_burst or collapsed)

    def start_burst(self, throttled: bool, starts: int, now: float, round_trip: float) -> None:
        rate = self.rate.search.value
        self.burst = ProbeBurst(starts, throttled, now + 3 / rate, rate * round_trip)

    def follow_burst(self, starts: int, admitted: int, now: float, round_trip: float) -> None:
        """Ends the probe burst when its time has come, and takes the cut back if it passed."""
        if (burst := self.burst) is None:
            return
        if not burst.sent and starts == burst.after + BURST and now < burst.decide_at:
            burst.sent, burst.decide_at = True, now + max(4 * round_trip, _LEAST_BURST_WAIT)
        if now >= burst.decide_at or burst.failures >= BURST:
            self.burst, self.last_cut = None, starts
            search, background = self.rate.search, self.background(burst.throttled)
            if burst.sent and background.explains_burst(search.estimate, burst):
                self.forget(max(2 * search.value, self.uncut_rate))
                self.rate.restart_count(now, admitted)
            elif burst.failures >= BURST - 1:  # some services count refusals against the limit
                self.next_burst = admitted + SUCCESSES_PER_REFUSAL

    def forget(self, rate: float) -> None:
        """Drops both estimates, and searches upwards from `rate`."""
        self.rate.forget(rate)
        self.concurrency.forget(self.max_concurrency)

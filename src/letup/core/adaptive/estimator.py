"""Turns the outcomes of attempts into limits, by giving each to the model that explains it.

    running --too many failures--> cut the rate or the concurrency, and go on running
    running --a run of failures, or a pause--> blocked --a probe is admitted--> running

A long block was a window or an outage, and not a bucket, so the cut that began it is taken back.
"""

from dataclasses import dataclass, field
from math import floor, inf
from typing import Self

from letup.core.adaptive.advertised_bucket import AdvertisedBuckets
from letup.core.adaptive.advertised_quota import AdvertisedQuota
from letup.core.adaptive.background import BURST
from letup.core.adaptive.blocked import Block, FailureRun
from letup.core.adaptive.capacity import CapacityModel
from letup.core.adaptive.concurrency import ConcurrencyModel
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.queueing import QueueingModel
from letup.core.adaptive.rate import RateModel
from letup.core.adaptive.sample import FEW, FailedAttempt, LimitParams, Sample
from letup.core.adaptive.search import Search
from letup.core.adaptive.window import WindowModel
from letup.core.retry.state import exceeds_max_retry_after
from letup.core.verdict import FailureVerdict, Success, Throttled, Verdict, may_be_overload
from letup.policy import Policy

FIRST_RATE = 200.0  # a quarter of a second's climb from no pacing at all
UNPACED_RATE = 5000.0  # no timer spaces starts more closely

_IDLE = 2.0  # seconds without use, after which a count of attempts says nothing about the limit
_SLOW_FAILURE = 0.2  # seconds within which a failure is a refusal, and no timeout
_OUTAGE_AFTER = 5.0  # seconds of nothing but errors, after which they are not due to our load
_LONGEST_HOLD = 120.0  # seconds for which errors hold calls back, to outlast a quota per minute
_LONGEST_FREE_WAIT = 300.0  # seconds of nothing but throttling, after which it uses retries


@dataclass(slots=True)
class LimitEstimator:
    """Learns one service's limits from `started` and `ended`, and gives them in `params`."""

    policy: Policy
    capacity: CapacityModel
    window: WindowModel = field(default_factory=WindowModel)
    queueing: QueueingModel = field(default_factory=QueueingModel)
    quota: AdvertisedQuota = field(default_factory=AdvertisedQuota)
    buckets: AdvertisedBuckets = field(default_factory=AdvertisedBuckets)
    run: FailureRun = field(default_factory=FailureRun)
    block: Block | None = None
    starts: int = 0
    failures: int = 0
    latency: float = inf
    """Of the last success; infinite before the first."""
    round_trip: float = 0.0
    """The time within which a refusal comes: the longest of the latest ones."""
    last_end: float = -inf
    paused_until: float = -inf
    outage: bool = False
    """Whether errors are ignored until the next success, since holding calls back did not help."""
    failing_since: float = inf
    rejects_until: float = -inf

    @classmethod
    def for_policy(cls, policy: Policy) -> Self:
        slots = policy.concurrency or inf
        models = RateModel(Search(policy.rate or FIRST_RATE)), ConcurrencyModel(Search(slots))
        return cls(policy, CapacityModel(policy.rate or UNPACED_RATE, slots, *models))

    def recall(self, limit: LearnedLimit) -> None:
        """Starts from what an earlier run learned. Only for use before the first attempt."""
        capacity = self.capacity
        if limit.kind == "window":
            amount, period = int(limit.amount), limit.period
            self.window = WindowModel(amount, amount, period, period, period, confirmed=True)
            self.window.opened, self.window.bursts_until_test = limit.when, 2 * FEW
            self.window.base = -round(limit.spent)
        elif limit.kind and (rate := limit.amount / limit.period) < capacity.max_rate:
            capacity.rate.search, capacity.rate.confirmed = (
                Search(0.95 * rate, rate, 200, 200, 0.1),
                True,
            )
        if limit.slots and limit.slots < capacity.max_concurrency:
            capacity.concurrency = ConcurrencyModel(Search.from_limit(limit.slots), confirmed=True)
        self.last_end = limit.when

    def learned(self) -> LearnedLimit | None:
        """The limit that was found, or that was recalled and has not been refuted."""
        capacity, window, quota, when = self.capacity, self.window, self.quota, self.last_end
        slots = round(self.queueing.workers) or None
        if not slots and capacity.concurrency.confirmed:
            slots = round(capacity.concurrency.search.estimate) or None
        if binding := self.buckets.binding():
            period = binding.last.limit / binding.last.refill_rate
            amount = binding.steady_rate * period
            return LearnedLimit("bucket", amount, period, slots, amount, when)
        if quota.period and quota.last_serial < inf:
            spent = quota.amount - max(quota.last_serial - self.starts, 0)
            return LearnedLimit("window", quota.amount, quota.period, slots, max(spent, 0), when)
        if window.confirmed:
            spent = min(max(self.starts - self.failures - window.base, 0), window.amount)
            return LearnedLimit("window", window.amount, window.period, slots, spent, when)
        if capacity.rate.confirmed and not slots:
            return LearnedLimit("bucket", 1, 1 / capacity.rate.search.estimate, None, 1, when)
        return LearnedLimit(slots=slots, when=when) if slots else None

    def slots(self) -> float:
        capacity = self.capacity
        slots = min(
            capacity.concurrency.search.value, self.queueing.limit, capacity.max_concurrency
        )
        return floor(slots) if slots < inf else inf

    def params(self) -> LimitParams:
        capacity, window, quota = self.capacity, self.window, self.quota
        rate = capacity.rate.search.value
        params = LimitParams(
            rate if rate < capacity.max_rate else inf, self.slots(), self.paused_until
        )
        params.no_burst, params.rejects_until = capacity.rate.no_burst, self.rejects_until
        if quota.last_serial < inf:
            if not exceeds_max_retry_after(self.policy, quota.resets_at - self.last_end):
                quota.apply(params, self.starts)
        elif window.confirmed:
            window.apply(params, self.failures)
        if block := self.block:
            params.rate = min(params.rate, 0.5 / self.round_trip if self.round_trip else inf)
            params.last_serial, params.resets_at = block.serial, block.next_probe
        elif burst := capacity.burst:
            params.last_serial, params.resets_at = burst.after + BURST, burst.decide_at
            if not burst.sent:
                params.rate, params.concurrency = inf, capacity.max_concurrency
        if self.rejects_until > -inf:
            params.concurrency = 1
        if self.buckets.models:
            params.rate = min(params.rate, self.buckets.rate(self.starts - self.failures))
        return params

    def started(self, sample: Sample) -> None:
        first, self.starts, now = not self.starts, sample.serial, sample.start
        self.buckets.last_start = now
        admitted, rate, window = sample.serial - 1 - self.failures, self.capacity.rate, self.window
        idle_after = self.last_end + _IDLE + 2 / rate.search.value
        if block := self.block:
            if sample.serial == block.serial + 1:
                block.probe_start = now
            elif sample.serial >= block.serial + FEW:  # the probes before it were not refused
                self._unblock(block)
        elif first or (sample.in_flight == 1 and now > idle_after):
            rate.restart_count(now, admitted)
            if not window.confirmed or now > window.opened + window.period:
                window.opened, window.base = now, admitted
        rate.started(now, admitted)
        self.capacity.follow_burst(self.starts, admitted + 1, now, self.round_trip)
        if window.confirmed and not self.block and window.ends_burst(now, admitted + 1):
            self.block = Block(now, sample.serial, window.next_probe(now))

    def ended(self, sample: Sample, verdict: Verdict, now: float, in_flight: int) -> bool:
        """Returns whether the attempt failed because of our own load."""
        self.last_end, overload = now, False
        if isinstance(verdict, Success):
            self.latency, self.outage = now - sample.start, False
            self.failing_since, self.rejects_until = inf, -inf
            self.run.succeeded(sample)
            self.quota.update(sample.serial, verdict, now)
            if verdict.buckets or self.buckets.models:
                self.buckets.update(verdict.buckets, sample, self.failures)
            self.queueing.succeeded(sample, self.latency, self.starts)
            if self.block and sample.serial > self.block.serial:
                self._unblock(self.block)
            self.capacity.succeeded(sample)
        elif may_be_overload(verdict):
            overload = self._failed(self._describe(sample, verdict, now), now, in_flight)
        self.capacity.follow_burst(self.starts, self.starts - self.failures, now, self.round_trip)
        return overload

    def _describe(self, sample: Sample, failure: FailureVerdict, now: float) -> FailedAttempt:
        pause, latency = failure.after or 0.0, now - sample.start
        return FailedAttempt(
            sample,
            admitted=sample.serial - 1 - self.failures,
            throttled=isinstance(failure, Throttled),
            pause=0.0 if exceeds_max_retry_after(self.policy, pause) else pause,
            latency=latency,
            slow=latency > max(3 * self.queueing.base_latency, _SLOW_FAILURE),
        )

    def _failed(self, failed: FailedAttempt, now: float, in_flight: int) -> bool:
        sample, capacity = failed.sample, self.capacity
        self.failures += 1
        if self.block and not self.block.refusals and sample.serial <= self.block.serial:
            self.block = None  # the burst is now short of the window's amount
        block, burst = self.block, capacity.burst
        self.failing_since = min(self.failing_since, now)
        if self.outage and not failed.throttled:
            if now >= self.failing_since + 60:
                self.rejects_until = now + _OUTAGE_AFTER
            return False
        if not (block or burst) and sample.serial > capacity.last_cut and self.run.is_own(sample):
            if failed.pause or sample.first:  # the earlier failures were no limit either
                capacity.forget(capacity.rate.search.value)
            return failed.throttled and in_flight > 0
        self.run.add(failed)
        recent = 0.9 * min(self.round_trip, _SLOW_FAILURE)
        self.round_trip = max(failed.latency, recent)
        if failed.pause:
            self.paused_until = max(self.paused_until, now + failed.pause)
        serving = self.latency < inf or in_flight > 0
        if burst and not failed.pause:
            burst.failures += sample.serial > burst.after
            self.run.last_serial = -1
        elif block and sample.serial <= block.serial + 1:
            if sample.serial > block.serial:
                self._probe_later(block, failed, now)
        elif self._paced_by_headers(failed) or not self._slow_down(failed, now):
            in_a_run = self.run.length > 1 and (capacity.limited or not capacity.errors.share)
            return serving and (failed.throttled or in_a_run)
        waited = sample.start - self.block.since if self.block else 0.0
        if failed.throttled:
            return serving and waited < _LONGEST_FREE_WAIT
        expected = max(
            2 * self.window.period * self.window.confirmed, FEW / capacity.rate.search.value
        )
        expected = max(expected, 8 * self.round_trip * bool(self.queueing.workers))
        if not serving or waited > max(_LONGEST_HOLD, expected):
            self.outage, self.block = True, None
            capacity.forget(max(capacity.rate.search.value, FIRST_RATE))
        return serving and waited < max(_OUTAGE_AFTER, expected)

    def _paced_by_headers(self, failed: FailedAttempt) -> bool:
        """Whether an advertised bucket sets the rate, and this failure is no reason to cut it."""
        occasional = self.run.length <= FEW and not (failed.throttled or failed.slow)
        return bool(self.buckets.binding() and (failed.pause or occasional))

    def _slow_down(self, failed: FailedAttempt, now: float) -> bool:
        """Cuts the limit, or blocks, or both. Returns False for a background failure."""
        capacity, window, run = self.capacity, self.window, self.run
        first, background = run.first or failed, capacity.background(failed.throttled)
        was_probing = self.block is not None and not background.share
        if self.block:
            self._unblock(self.block)
        outlasts_cut = first.sample.serial <= capacity.last_cut < failed.sample.serial
        blocks = bool(failed.pause) or run.length >= background.longest_run
        blocks |= outlasts_cut and not (was_probing or background.share)
        certain = run.length > 1 or (failed.throttled and window.confirmed and not capacity.limited)
        if window.is_spent(failed.admitted) and (blocks or (certain and not background.share)):
            blocks = True
        elif window.confirmed and blocks:
            pass  # the window explains the refusals, so the rate is not at fault
        elif failed.sample.serial <= capacity.last_cut or (outlasts_cut and blocks):
            capacity.add_refusal()
        elif capacity.is_overload(failed) or blocks or was_probing:
            cause = first if first.sample.serial > capacity.last_cut else failed
            blocks |= failed.slow  # the server may be busy with abandoned requests for a while
            if self._cut(cause._replace(pause=failed.pause)) and not blocks:
                capacity.start_burst(failed.throttled, self.starts, now, self.round_trip)
        else:
            return False
        if blocks:
            began_with_cut = capacity.rate.since >= first.sample.start
            forgets = began_with_cut and not (failed.pause or failed.slow)
            self.block, capacity.burst = (
                Block(first.sample.start, self.starts, forgets=forgets),
                None,
            )
            self._probe_later(self.block, failed, now)
        return True

    def _cut(self, failed: FailedAttempt) -> bool:
        queued = self.latency > failed.latency / 2
        if failed.slow and (queued or not self.capacity.concurrency.explains(failed.sample)):
            self.queueing.timed_out(failed.sample, self.starts, queued)
            return False
        return self.capacity.cut(failed, self.starts, self.latency)

    def _probe_later(self, block: Block, failed: FailedAttempt, now: float) -> None:
        rate, admitted = self.capacity.rate, self.starts - self.failures
        self.capacity.last_cut = self.starts
        gap = block.refused(failed, now, self.starts, 1 if rate.measured else 2, self.latency < inf)
        gap = self.window.refused(now, admitted, block.since, max(gap, 1 / rate.search.value))
        block.next_probe = now + (failed.pause or gap)

    def _unblock(self, block: Block) -> None:
        self.block, window, rate, now = None, self.window, self.capacity.rate, block.probe_start
        admitted = block.serial - self.failures
        used, elapsed = admitted - window.base, now - window.opened
        long = block.is_long(min(used / max(elapsed, 1e-9), rate.search.value), elapsed)
        long |= window.confirmed and block.length > window.period  # a ban, or an outage
        planned = window.confirmed and used >= window.amount / 2 and elapsed > 0.3 * window.period
        if not (long or planned or window.is_spent(admitted)):
            if elapsed < _IDLE and not window.confirmed:  # the end of a short window, perhaps
                window.reopened(now, admitted, block.since, block.last_refusal)
                window.confirmed = False
            elif window.confirmed and elapsed < window.period / 4:
                window.began_too_soon(now)
            return
        if block.forgets:
            self.capacity.forget(rate.search.value)
            # A bucket has had the last gap to refill in. All of a long gap would be too much.
            rate.blocked = now - min(now - block.last_refusal, 0.5) - rate.since
        elif rate.since < block.since:
            rate.restart_count(now, admitted)
        if planned or not window.confirmed or elapsed > 0.9 * window.period:
            window.reopened(now, admitted, block.since, block.last_refusal)
            window.confirmed &= long or planned

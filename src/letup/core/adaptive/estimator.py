"""Turns the outcomes of attempts into limits: the strictest that a guarantee or a model sets."""

from dataclasses import dataclass, field
from math import floor, inf
from typing import Self

from letup.core.adaptive.guarantees.findings import Findings
from letup.core.adaptive.guarantees.outage import Outage
from letup.core.adaptive.guarantees.refusal_budget import RefusalBudget
from letup.core.adaptive.guarantees.slow_start import SlowStart
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.lockout import Lockout
from letup.core.adaptive.models.advertised_bucket import AdvertisedBuckets
from letup.core.adaptive.models.advertised_quota import AdvertisedQuota
from letup.core.adaptive.models.delays import DelayModel
from letup.core.adaptive.models.own_failures import OwnFailures
from letup.core.adaptive.models.queueing import QueueingModel
from letup.core.adaptive.models.window import RECALLED_MARGIN
from letup.core.adaptive.refusals import Refusals
from letup.core.adaptive.sample import FailedAttempt, LimitParams, Sample
from letup.core.retry.state import exceeds_max_retry_after
from letup.core.verdict import Success, Throttled, Verdict, may_be_limit, may_be_overload
from letup.policy import Policy

_FIRST_TOKEN = 1.2  # intervals for which a bucket that an earlier run has spent is waited for


@dataclass(slots=True)
class LimitEstimator:
    """Learns one service's limits from `started` and `ended`, and gives them in `params`."""

    policy: Policy
    slow_start: SlowStart = field(default_factory=SlowStart)
    budget: RefusalBudget = field(default_factory=RefusalBudget)
    outage: Outage = field(default_factory=Outage)
    findings: Findings = field(default_factory=Findings)
    refusals: Refusals = field(default_factory=Refusals)
    own: OwnFailures = field(default_factory=OwnFailures)
    queueing: QueueingModel = field(default_factory=QueueingModel)
    delays: DelayModel = field(default_factory=DelayModel)
    quota: AdvertisedQuota = field(default_factory=AdvertisedQuota)
    buckets: AdvertisedBuckets = field(default_factory=AdvertisedBuckets)
    recalled: LearnedLimit | None = None
    """The record to start from, until the first attempt shows how long ago that was."""
    starts: int = 0
    failures: int = 0
    served: bool = False
    most_in_flight: int = 0
    last_start: float = -inf
    last_end: float = -inf
    paused_until: float = -inf

    @classmethod
    def for_policy(cls, policy: Policy) -> Self:
        return cls(policy)

    @property
    def is_limiting(self) -> bool:
        """Whether any model holds attempts back."""
        inferred = self.refusals.limited or self.queueing.limit < inf or self.delays.amount
        return bool(inferred or self.quota.period or self.buckets.binding())

    def recall(self, limit: LearnedLimit) -> None:
        """Starts from what an earlier run learned. Only for use before the first attempt."""
        self.recalled = limit

    def learned(self) -> LearnedLimit | None:
        """The best guess at the limit, to start another run from."""
        when, workers = self.last_start, round(self.queueing.workers) or None
        limit = self.recalled or self.advertised() or self.delays.learned(when, self.starts)
        limit = limit or self.refusals.learned()
        return limit or (LearnedLimit(slots=workers, when=when) if workers else None)

    def found(self) -> LearnedLimit | None:
        """The limit, if the headers state it or the evidence for it has repeated."""
        limit = self.learned()
        return limit if limit and (self.advertised() or self.findings.confirm(limit)) else None

    def advertised(self) -> LearnedLimit | None:
        """The limit that the headers state, once it has run low or been renewed."""
        quota, when = self.quota, self.last_start
        if binding := self.buckets.binding():
            period = binding.last.limit / binding.last.refill_rate
            amount = binding.steady_rate * period
            return LearnedLimit("bucket", amount, period, None, amount, when)
        if quota.period and quota.last_serial < inf:
            spent = max(quota.amount - max(quota.last_serial - self.starts, 0), 0)
            return LearnedLimit("window", quota.amount, quota.period, None, spent, when)
        return None

    def params(self) -> LimitParams:
        policy, outage, starts = self.policy, self.outage, self.starts
        slots = policy.concurrency or inf
        rate = self.slow_start.rate(slots) if starts >= policy.burst or not starts else inf
        params = LimitParams(rate, min(slots, self.queueing.limit), self.paused_until)
        if self.quota.last_serial < inf:
            if not exceeds_max_retry_after(policy, self.quota.resets_at - self.last_end):
                self.quota.apply(params, starts)
        elif (limit := self.recalled) and limit.kind and limit.spent >= limit.amount:
            token = _FIRST_TOKEN * limit.period / limit.amount
            wait = limit.period + RECALLED_MARGIN if limit.kind == "window" else token
            params.hold(starts, limit.when + wait, starts)
        if self.buckets.models:
            params.rate = min(params.rate, self.buckets.rate(starts - self.failures))
        if self.delays.amount:
            self.delays.apply(params, starts)
        self.refusals.apply(params, outage.latest_probe)
        if self.budget.tokens <= 0:
            next_start = min(self.budget.next_start(self.last_start), outage.latest_probe)
            params.hold(starts, next_start, starts)
            params.holds_only_retries = False
        if outage.down:
            params.concurrency, params.rejects_until = 1, outage.rejects_until
        if params.concurrency < inf:
            params.concurrency = floor(params.concurrency)
        return params

    def started(self, sample: Sample) -> None:
        if self.recalled:
            self.refusals.recall(self.recalled, sample.start, sample.serial - 1)
            self.recalled = None
        self.starts, self.last_start = sample.serial, sample.start
        self.most_in_flight = max(self.most_in_flight, sample.in_flight)
        self.buckets.last_start = sample.start
        paced = sample.paced and self.refusals.bucket.rate <= self.slow_start.rate(inf)
        if lockout := self.refusals.started(sample, self.policy.concurrency or inf, paced):
            self._lockout_ended(lockout)
        self.slow_start.started(sample.in_flight)
        self.budget.started()
        self.delays.started(sample)

    def ended(self, sample: Sample, verdict: Verdict, now: float, in_flight: int) -> bool:
        """Returns whether the attempt failed because of our own load, so that its retry is free."""
        self.last_end = now
        self.slow_start.ended(in_flight)
        if sample.serial > self.starts:
            return False  # it started before this estimator did
        if isinstance(verdict, Success):
            self._succeeded(sample, verdict, now, in_flight)
        elif may_be_overload(verdict):
            pause, throttled = verdict.after or 0.0, isinstance(verdict, Throttled)
            pause = 0.0 if exceeds_max_retry_after(self.policy, pause) else pause
            kind = throttled, may_be_limit(verdict)
            return self._failed(
                FailedAttempt(sample, *kind, pause, now - sample.start, in_flight), now
            )
        return False

    def _succeeded(self, sample: Sample, success: Success, now: float, in_flight: int) -> None:
        self.slow_start.succeeded(now - sample.start)
        self.budget.succeeded(now - sample.start)
        self.outage.succeeded(now)
        self.own.succeeded(sample)
        if not self.served and (success.buckets or success.remaining is not None):
            self.quota.recall(self.refusals.window.amount, self.refusals.window.period)
            self.refusals.forget_recalled()  # the headers are newer than the record
        self.served = True
        later = self.starts - sample.serial
        self.quota.update(sample.serial, success, now, max(in_flight - later, 0), later)
        if success.buckets or self.buckets.models:
            self.buckets.update(success.buckets, sample, self.failures)
        if self.delays.succeeded(sample, now, self.starts):
            self._note(self.delays.learned(now, self.starts))
        if self.delays.amount:
            self.queueing = QueueingModel()
        elif self.queueing.succeeded(sample, now - sample.start, self.starts):
            self._note(self.learned() if self.queueing.workers else None)
        if lockout := self.refusals.succeeded(sample, now, in_flight):
            self._lockout_ended(lockout)

    def _failed(self, failure: FailedAttempt, now: float) -> bool:
        sample, refusals = failure.sample, self.refusals
        self.failures += 1
        self.slow_start.failed(failure.latency)
        self.budget.failed(failure)
        own = self.own.failed(sample, refusals.gives(failure.throttled), failure.pause)
        # A server may go on with requests that timed out, and so leave no room for their retries.
        own &= not (self.queueing.is_timeout(failure) and self.own.retries_help)
        limiting = self._may_be_window(failure)
        unserved = self.own.unserved if refusals.limited else None
        free = self.outage.failed(self.policy, failure, limiting, unserved)
        if own and not refusals.lockout:
            return free and limiting and self.own.may_be_refusal(refusals.limited)
        if failure.pause:
            self.paused_until = max(self.paused_until, now + failure.pause)
        free &= self.served or failure.throttled or failure.in_flight > 0 or refusals.limited
        stated = self.buckets.binding() or self.starts >= self.quota.last_serial
        if (stated and failure.pause) or (self.delays.amount and not failure.may_be_limit):
            return free
        too_many, suspects = True, [failure]
        if not refusals.is_part_of_lockout(failure):
            advertised = self.buckets.models or self.quota.last_serial < inf
            callers = inf if advertised else self.most_in_flight
            too_many, suspects = refusals.suspects(failure, callers)
        if too_many and self.queueing.is_timeout(failure) and not refusals.lockout:
            self.queueing.timed_out(failure, self.starts, refusals.latency > failure.latency / 2)
        elif too_many:
            refusals.refused(suspects, now)
            if refusals.lockout and (refusals.lockout.refusals > 1 or refusals.lockout.planned):
                self.own.were_refusals()
        likely = too_many or len(suspects) > 1 or refusals.gives(failure.throttled)
        return free and (likely or failure.throttled or sample.serial <= self.queueing.changed_at)

    def _may_be_window(self, failure: FailedAttempt) -> bool:
        """Whether a failure is worth waiting out a window for.

        An error is, once the service has served calls, unless a breaker is to stop them instead.
        But a batch's one last call is likelier to be broken than to meet a limit that is not known.
        """
        if failure.throttled or self.delays.amount:
            return True
        lockout = self.refusals.lockout
        calls = self.outage.first_attempts + failure.sample.first
        lone = self.most_in_flight > 1 and max(calls, lockout.overshoot if lockout else 0) < 2
        likely = self.refusals.limited or (self.served and not lone)
        return failure.may_be_limit and likely and not self.policy.breaker

    def _lockout_ended(self, lockout: Lockout) -> None:
        refusals = self.refusals
        if refusals.long and (refusals.window.amount or not lockout.may_be_limit):
            self.slow_start.restart()
        if not refusals.window.testing or not lockout.planned:
            self._note(refusals.learned())

    def _note(self, limit: LearnedLimit | None) -> None:
        if limit:
            self.findings.add(limit)

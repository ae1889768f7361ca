"""The adaptive limit: enforces the numbers that the estimator outputs, and gives it samples."""

from collections.abc import Callable
from math import inf

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.report import Announcer, describe
from letup.core.adaptive.sample import LimitChange, Sample
from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Limit, Permit, Rejected
from letup.core.verdict import Verdict
from letup.policy import Policy

_MEMORY = 60.0  # seconds for which an unused guard is kept for the limit that it found


class AdaptiveLimit(Limit):
    """The limit that `adaptive=True` adds. `backlogged` is true while callers wait for its rate."""

    def __init__(self, policy: Policy, on_change: Callable[[LimitChange], object]) -> None:
        self.estimator, self.announcer = LimitEstimator.for_policy(policy), Announcer()
        self.params = self.estimator.params()
        self.backlogged = False
        self._on_change = on_change
        self.last_start = -inf

    @property
    def next_start(self) -> float:
        return self.last_start + 1 / self.params.rate

    @property
    def held_until(self) -> float:
        """When a spent window resets, or the next probe goes to a service that refuses all."""
        params = self.params
        spent = self.estimator.starts >= params.last_serial
        return max(params.resets_at if spent else -inf, params.rejects_until)

    def rejection(self, now: float) -> Rejected | None:
        """The answer to every demand between the probes of a service that is down."""
        until = self.params.rejects_until
        return Rejected(until - now, outage=True) if now < until else None

    def recall(self, limit: LearnedLimit) -> None:
        """Starts from what an earlier run learned. Only for use before the first attempt."""
        self.estimator.recall(limit)
        self.params = self.estimator.params()

    def describe(self) -> LimitChange:
        return describe(self.estimator)

    def check(self, demand: Demand, now: float, in_flight: int) -> float:
        params = self.params
        if in_flight >= params.concurrency and demand.needs_slot:
            return inf
        passes = params.holds_only_retries and demand.first
        held_until = params.rejects_until if passes else self.held_until
        return max(self.next_start, params.paused_until, held_until)

    def commit(self, permit: Permit) -> None:
        now, paced, estimator = permit.started, self.backlogged, self.estimator
        catches_up = paced and not self.params.no_burst
        self.last_start = max(self.next_start, now - LATENESS) if catches_up else now
        self.backlogged = paced and self.next_start <= now
        in_flight = max(permit.in_flight, 1)
        sample = Sample(estimator.starts + 1, now, in_flight, permit.demand.first, paced)
        permit.records[self] = sample
        estimator.started(sample)
        self.params = estimator.params()

    def release(self, permit: Permit, verdict: Verdict, now: float, in_flight: int) -> None:
        if (sample := permit.records.get(self)) is not None:
            permit.overload = self.estimator.ended(sample, verdict, now, in_flight)
            self.params = self.estimator.params()
            if self.announcer.update(self.estimator, now):
                self._on_change(self.announcer.last)

    def idle(self, now: float) -> bool:
        if now < max(self.estimator.buckets.full_at(), self.held_until):
            return False
        if self.estimator.refusals.limited or self.estimator.queueing.limit < inf:
            return now >= max(self.estimator.last_end + _MEMORY, self.check(Demand(), now, 0))
        return now >= self.params.paused_until

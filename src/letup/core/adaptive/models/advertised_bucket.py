"""Token buckets that the service states in its headers, as the model APIs do.

A response gives a bucket's level, but not what an attempt costs. The cost is measured from how the
level moves between two responses, and so includes what other clients of the account use.

Attempts start freely while the predicted level is above a reserve, and then at the refill rate.
The reserve is for attempts that cost more than the average.
"""

from dataclasses import dataclass, field
from math import inf, sqrt

from letup.core.adaptive.sample import Sample
from letup.core.verdict import Bucket

_MEMORY = 64  # attempts over which the cost is averaged
_DEVIATIONS = 4  # the size of the reserve, in standard deviations of the cost in flight
_MAX_RESERVE = 0.5  # as a share of the bucket
_NEXT = 4  # attempts beyond those in flight that the reserve allows for
_MOST_BUCKETS = 16  # bounds the state, whatever the headers name
_BURST_SECONDS = 0.25  # a burst is spread over this time, since a fleet sees a new rate late


@dataclass(slots=True)
class BucketLevel:
    """One bucket. `last` is its state when attempt `serial` started, at the time `seen_at`."""

    last: Bucket
    serial: int
    seen_at: float
    admitted: int
    """The attempts up to `serial`, less those that had failed."""
    cost: float = 1.0
    variance: float = 0.0
    measured: int = 0
    """The attempts that `cost` is the average of."""

    def update(self, bucket: Bucket, sample: Sample, failures: int) -> None:
        """Reads the state that a response gives, unless that of a later attempt is known."""
        if sample.serial <= self.serial:
            return
        admitted = sample.serial - failures
        if (attempts := admitted - self.admitted) > 0:
            used = self._refilled(sample.start) - bucket.remaining
            self.measured = min(self.measured + attempts, max(_MEMORY, attempts))
            weight = attempts / self.measured
            error = used / attempts - self.cost
            self.cost += weight * error
            self.variance += weight * ((1 - weight) * attempts * error**2 - self.variance)
        elif sample.start < self.seen_at + self.last.full_in:
            return
        self.last, self.serial, self.seen_at = bucket, sample.serial, sample.start
        self.admitted = admitted

    @property
    def steady_rate(self) -> float:
        """The attempts a second that the refill pays for."""
        return self.last.refill_rate / self._bounded_cost

    def time_for(self, attempts: float) -> float:
        """The seconds until the bucket has paid for this many more attempts."""
        missing = attempts * self._bounded_cost - self.last.remaining
        return missing / self.last.refill_rate if missing > 0 and self.last.refill_rate else 0.0

    def rate(self, admitted: int, last_start: float) -> float:
        """The rate for the next start, when `admitted` attempts have started and not failed."""
        limit, cost, steady = self.last.limit, self._bounded_cost, self.steady_rate
        unseen = max(admitted - self.admitted, 0)
        level = self._refilled(last_start, unseen * cost)
        reserve = min(_DEVIATIONS * sqrt(self.variance * (unseen + _NEXT)), _MAX_RESERVE * limit)
        spare = (level - reserve) / cost
        burst = steady + max(spare, 1) / _BURST_SECONDS
        # The reserve is built up at half speed, so that a call is not held back long for it alone.
        missing = min(1 - spare, max(1 - level / cost, 2))
        return min(burst, steady / missing if missing > 0 else inf)

    @property
    def _bounded_cost(self) -> float:
        """Refunds and rounded headers can make the average zero or less."""
        return min(max(self.cost, 1e-3), self.last.limit)

    def _refilled(self, now: float, used: float = 0.0) -> float:
        last = self.last
        return min(last.remaining + last.refill_rate * (now - self.seen_at) - used, last.limit)


@dataclass(slots=True)
class AdvertisedBuckets:
    """All the buckets of a service. Those of two models on one origin differ in their limits."""

    models: list[BucketLevel] = field(default_factory=list)
    last_start: float = -inf

    def update(self, buckets: tuple[Bucket, ...], sample: Sample, failures: int) -> None:
        """Reads a response. A bucket is dropped once it has had time to fill since it was seen."""
        new = {(bucket.unit, bucket.limit): bucket for bucket in buckets}
        kept = []
        for model in self.models:
            if bucket := new.pop((model.last.unit, model.last.limit), None):
                model.update(bucket, sample, failures)
            if sample.start <= model.seen_at + model.last.full_in:
                kept.append(model)
        admitted = sample.serial - failures
        kept += [BucketLevel(it, sample.serial, sample.start, admitted) for it in new.values()]
        self.models = kept[-_MOST_BUCKETS:]

    def rate(self, admitted: int) -> float:
        """The rate that every bucket allows."""
        return min((model.rate(admitted, self.last_start) for model in self.models), default=inf)

    def binding(self) -> BucketLevel | None:
        """The emptiest bucket, if it is low enough to set the rate."""
        lowest = min(self.models, key=lambda it: it.last.remaining / it.last.limit, default=None)
        return (
            lowest if lowest and lowest.last.remaining <= _MAX_RESERVE * lowest.last.limit else None
        )

    def full_at(self) -> float:
        """When every bucket is full again, if no more attempts start."""
        return max((it.seen_at + it.last.full_in for it in self.models), default=-inf)

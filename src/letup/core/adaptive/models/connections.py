"""The model of a connection limit, which refuses an attempt when too many are in flight.

Under even pacing a limit on the rate looks much the same. So one refusal limits the slots only for
a round or two, and it takes another at the same load to show that the rate was not at fault.
"""

from dataclasses import dataclass, field
from math import inf

from letup.core.adaptive.lockout import Lockout
from letup.core.adaptive.sample import Sample

_REMEMBERED = 64  # successes whose loads are compared with a refusal's
_RARE = 0.2  # the share of those that may have had as many in flight
_LUCK = 0.14  # the share over the limit that may succeed: a response in transit holds no connection
_FREED = 3  # attempts that ended while all were refused, which shows that slots were not short
_LEAST_FAILURES = 3  # of attempts over the estimate, for them to count as refusals
_LEAST_FAILED_SHARE = 0.6  # of those attempts, which must also have failed
_SAME = 0.15  # the share within which two estimates agree
_PER_REFUSAL = 40  # attempts between two tests of one more slot, for each refusal that it costs
_PER_LOST = 30  # and for each attempt that its pause holds back
_GROWTH = 4  # of that length, with each estimate that agrees; each slot that passes divides it so
_FIRST_OUTGROWN, _OUTGROWN = 1.1, 2  # times a new estimate, or one that agreed: it is then dropped


@dataclass(slots=True)
class ConnectionsModel:
    """`slots` is the `estimate` for `length` attempts, and then tries for more."""

    estimate: int = 0
    slots: float = inf
    length: float = 0.0
    progress: int = 0
    agreed: int = 0
    attempts_over: int = 0
    """The attempts of this cycle that started with more in flight than the estimate."""
    failures_over: int = 0
    loads: list[int] = field(default_factory=list)

    def recall(self, slots: int) -> None:
        self.estimate, self.slots, self.agreed = slots, slots, 1
        self.length = _GROWTH * max(_PER_REFUSAL, slots)

    def forget(self) -> None:
        self.estimate, self.slots, self.agreed, self.length = 0, inf, 0, 0

    def started(self, sample: Sample, ceiling: float) -> None:
        self.attempts_over += sample.in_flight > self.estimate
        if sample.in_flight < self.slots:
            return
        self.progress += 1
        extra = int(self.slots - self.estimate)
        if self.progress >= max(self.length / _GROWTH**extra, self.slots):
            self.slots, self.progress = self.slots + 1 + extra // 2, 0
            most = self.estimate * (_OUTGROWN if self.agreed else _FIRST_OUTGROWN) + 1
            if self.slots > min(most, ceiling):
                self.forget()

    def succeeded(self, sample: Sample) -> None:
        self.loads.append(sample.in_flight)
        del self.loads[:-_REMEMBERED]

    def failed(self, sample: Sample) -> bool:
        """Notes a failure, and returns whether most attempts over the estimate have failed."""
        over = 0 < self.estimate < sample.in_flight
        self.failures_over += over
        needed = max(_LEAST_FAILURES, _LEAST_FAILED_SHARE * self.attempts_over)
        return over and self.failures_over >= needed

    def explains(self, lockout: Lockout, probe_load: int = 0) -> bool:
        """Whether the refused attempts had more in flight than those that were served."""
        load, luck = lockout.least_load, int(_LUCK * lockout.least_load)
        served = max(load - 1, lockout.served_load)
        if load < 2 or served > load + luck or probe_load > served + luck:
            return False
        if lockout.is_total and lockout.freed >= _FREED:
            return False
        if self.estimate:
            return served + (luck + 1 if self.agreed else 0) >= self.estimate
        return sum(it >= load + luck // 2 for it in self.loads) <= _RARE * len(self.loads)

    def refused(self, lockout: Lockout, held: float, latency: float) -> bool:
        """Starts a cycle. Returns whether the refusal was only that of one slot too many."""
        before = self.estimate
        estimate = max(lockout.least_load - 1, min(lockout.served_load, lockout.least_load))
        agrees = abs(estimate - before) <= max(_SAME * estimate, bool(self.agreed))
        self.agreed = self.agreed + (estimate >= before) if agrees else 0
        lost = max(held / latency - 1, 0) * estimate
        longest = _PER_REFUSAL * lockout.refusals + _PER_LOST * lost
        self.length = min(longest, _GROWTH * (self.length + lost)) if agrees else estimate + lost
        self.estimate, self.slots, self.progress = estimate, estimate, 0
        self.attempts_over = self.failures_over = 0
        return agrees and estimate >= before

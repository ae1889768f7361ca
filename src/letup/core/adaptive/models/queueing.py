"""The model of a server that queues what it cannot serve at once.

A rise in latency is tested by halving the concurrency. If the latency falls with it, the server was
queueing. If not, it is slow at any load, and the limit is lifted.
"""

from dataclasses import dataclass
from math import exp, inf, log, sqrt

from letup.core.adaptive.sample import FailedAttempt, Sample

_FIRST_ATTEMPTS = 4  # so few meet no queue of our making, and give the base latency
_HARMLESS_WAIT = 0.25  # a shorter wait risks no timeout, and may be the client's own processing
_GROW_BELOW, _HALVE_ABOVE = 1.4, 2.5  # in base latencies: a short queue keeps the server busy
_FAST_GROWTH, _SLOW_GROWTH = 1.25, 1.03  # of the limit in a round, with no queue and a short one
_FELL = 0.67  # between a latency that has halved and one that has stayed
_SMALLEST_ROUND = 24  # successes, for a mean that chance hardly moves
_TIMEOUT_LATENCIES = 3  # a failure that takes this many base latencies has waited in a queue
_LONGEST_REFUSAL = 0.2  # seconds within which a failure is no timeout, however quick the server
_HELD_TIMEOUTS = 2  # times a timeout's length, for which the limit then stays at most its ceiling
_TINY = 1e-3  # seconds added to a latency, which may be zero, before its logarithm


@dataclass(slots=True)
class QueueingModel:
    """Compares rounds of successes. `workers` is how many the server serves without queueing."""

    limit: float = inf
    workers: float = 0.0
    base_latency: float = inf
    latency_before_test: float = 0.0
    changed_at: int = 0
    """The serial of the last attempt that started before the limit was last cut or lifted."""
    ceiling: float = inf
    """The limit after the first of a run of timeouts. It is not passed before `ceiling_until`."""
    ceiling_until: float = -inf
    count: int = 0
    log_latencies: float = 0.0
    loads: int = 0

    def succeeded(self, sample: Sample, latency: float, starts: int) -> bool:
        """Returns whether a round has ended."""
        if sample.start > self.ceiling_until:
            self.ceiling = inf
        if self.base_latency == inf:
            self.base_latency = latency
        elif sample.serial <= _FIRST_ATTEMPTS:
            self.base_latency = sqrt(self.base_latency * latency)
        # Just after a change only the quicker attempts have ended, so those are not counted.
        if sample.serial <= self.changed_at or starts < self.changed_at + 2 * sample.in_flight:
            return False
        self.count += 1
        self.loads += sample.in_flight
        self.log_latencies += log(latency + _TINY)  # a few very slow answers hardly move this mean
        if self.count >= _SMALLEST_ROUND and self.count >= self.loads / self.count:
            self._end_round(exp(self.log_latencies / self.count), self.loads / self.count, starts)
            self.count, self.loads, self.log_latencies = 0, 0, 0.0
        return not self.count

    def is_timeout(self, failure: FailedAttempt) -> bool:
        """Whether a failure took far longer than a success, and so was no refusal."""
        longest = max(_TIMEOUT_LATENCIES * self.base_latency, _LONGEST_REFUSAL)
        return failure.latency > longest and not failure.throttled

    def timed_out(self, failure: FailedAttempt, starts: int, queued: bool) -> None:
        """Halves the limit after a timeout. `queued` says that successes were slow too."""
        if (sample := failure.sample).serial > self.changed_at:
            self.limit, self.changed_at = max(sample.in_flight // 2, 1), starts
            self.ceiling = self.limit if self.ceiling == inf else self.ceiling
            self.ceiling_until = sample.start + (1 + _HELD_TIMEOUTS) * failure.latency
            self.count, self.loads, self.log_latencies, self.latency_before_test = 0, 0, 0.0, 0.0
            self.workers = self.workers or max(self.limit / 2, 1) * queued

    def _end_round(self, latency: float, load: float, starts: int) -> None:
        before, self.latency_before_test = self.latency_before_test, 0.0
        base = self.base_latency = min(self.base_latency, latency)
        if before and latency > _FELL * before:
            self.base_latency, self.limit, self.changed_at = latency, inf, starts
        elif latency > max(_HALVE_ABOVE * base, base + _HARMLESS_WAIT) and load >= 2:
            self.latency_before_test, self.limit, self.changed_at = latency, round(load / 2), starts
        elif self.limit > 2 * load + 2:
            self.limit = inf
        elif latency < _GROW_BELOW * base:
            self.limit = self.limit * _FAST_GROWTH + 1
        else:
            self.limit *= _SLOW_GROWTH
        self.limit = min(self.limit, self.ceiling)
        if self.limit == inf:
            self.workers = 0.0
        elif latency >= _GROW_BELOW * base and (before or self.workers):
            self.workers = max(load * base / latency, 1)

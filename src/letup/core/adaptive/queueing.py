"""The model of a server that queues what it cannot serve at once.

A rise in latency is tested by halving the concurrency. If the latency falls with it, the server was
queueing. If not, it is slow at any load, and the limit is lifted.
"""

from dataclasses import dataclass
from math import exp, inf, log, sqrt

from letup.core.adaptive.sample import FEW, Sample

_HARMLESS_WAIT = 0.25  # a shorter wait risks no timeout, and may be the client's own processing
_GROW_BELOW, _HALVE_ABOVE = 1.4, 2.5  # in base latencies: a short queue keeps the server busy
_FELL = 0.67  # between a latency that has halved and one that has stayed
_SMALLEST_ROUND = 24


@dataclass(slots=True)
class QueueingModel:
    """Compares rounds of successes. `workers` is how many the server serves without queueing."""

    limit: float = inf
    workers: float = 0.0
    base_latency: float = inf
    latency_before_test: float = 0.0
    changed_at: int = 0
    """The serial of the last attempt that started before the limit was last cut or lifted."""
    count: int = 0
    log_latencies: float = 0.0
    loads: int = 0

    def succeeded(self, sample: Sample, latency: float, starts: int) -> None:
        if self.base_latency == inf:
            self.base_latency = latency
        elif sample.serial <= FEW:  # the first attempts met no queue of our making
            self.base_latency = sqrt(self.base_latency * latency)
        # Just after a change only the quicker attempts have ended, so those are not counted.
        if sample.serial <= self.changed_at or starts < self.changed_at + 2 * sample.in_flight:
            return
        self.count += 1
        self.loads += sample.in_flight
        self.log_latencies += log(latency + 1e-3)  # a few very slow answers hardly move this mean
        if self.count >= _SMALLEST_ROUND and self.count >= self.loads / self.count:
            self._end_round(exp(self.log_latencies / self.count), self.loads / self.count, starts)
            self.count, self.loads, self.log_latencies = 0, 0, 0.0

    def timed_out(self, sample: Sample, starts: int, queued: bool) -> None:
        """Halves the limit after a timeout. `queued` says that successes were slow too."""
        self.limit, self.changed_at = max(sample.in_flight // 2, 1), starts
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
        else:
            self.limit = (
                self.limit * 1.25 + 1 if latency < _GROW_BELOW * base else self.limit * 1.03
            )
        if self.limit == inf:
            self.workers = 0.0
        elif latency >= _GROW_BELOW * base and (before or self.workers):
            self.workers = max(load * base / latency, 1)

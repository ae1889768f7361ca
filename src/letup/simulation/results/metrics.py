"""Measures one policy's runs.

The keys of the result count as a server would. `requests` holds the calls, and `calls` holds the
attempts that reached the server.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from itertools import chain
from math import ceil
from typing import Any

from letup.core.retry.state import StopReason
from letup.simulation.engine.call import SimCall
from letup.simulation.results.series import Series, points

PEAK_WINDOW = 0.1

_WITHIN = PEAK_WINDOW - 1e-9  # ten gaps of 0.01 add up to slightly under 0.1


class Metrics:
    """Adds up `runs` runs, and reports their mean. The peak ignores attempts before `peak_from`.

    A server appends the time of each attempt to `arrivals`, and a client passes each finished call
    to `ended`. `flush` adds them to the time series in bulk, which is faster than one by one.

    A scenario that stops at a fixed time keeps the start of each open call in `open_since`.
    Percentiles of only the finished calls would flatter a policy that never gives up.
    """

    def __init__(self, runs: int = 1, peak_from: float = 0) -> None:
        self.runs = runs
        self.calls = self.finished = self.refused = 0
        self.longest = 0.0
        self.arrivals: list[float] = []
        self.open_since: set[float] = set()
        self._ended: list[float] = []
        self._succeeded: list[float] = []
        self._latencies = array("d")
        self._stops: Counter[StopReason] = Counter()
        self._load, self._ends, self._successes, self._waits = (Series() for _ in range(4))
        self._peak_from = peak_from
        self._crowds = Series(max)
        self._recent: list[float] = []
        self._seconds = self._last_end = 0.0
        self._attempts = self._peak = self._peaks = self._unfinished = 0

    def ended(self, call: SimCall) -> None:
        now = call.ended
        self._ended.append(now)
        self._latencies.append(now - call.began)
        if call.stop is None:
            self._succeeded.append(now)
        else:
            self._stops[call.stop] += 1

    def flush(self) -> None:
        arrived, ended = self.arrivals, self._ended
        self._load.add(arrived)
        self._ends.add(ended)
        self._successes.add(self._succeeded)
        self._waits.add(ended, self._latencies[self.finished :])
        self.finished += len(ended)
        self._last_end = ended[-1] if ended else self._last_end
        self.longest = max([self.longest, *arrived[-1:]])
        self._count_peaks(arrived[bisect_left(arrived, self._peak_from) :])
        for noted in (arrived, ended, self._succeeded):
            noted.clear()

    def _count_peaks(self, times: list[float]) -> None:
        """Counts, for each of these attempts, those in the window that ends with it."""
        recent, first, counts = self._recent, 0, []
        known = len(recent)
        recent += times
        for last, time in enumerate(times, known + 1):
            while time - recent[first] >= _WITHIN:
                first += 1
            counts.append(last - first)
        del recent[:first]
        self._crowds.add(times, counts)
        self._peak = max(self._peak, max(counts, default=0))

    def end_run(self, attempts: int, cut_at: float) -> None:
        """A run lasts until its last call ends, or until `cut_at` if one is still open."""
        unfinished = self.calls - self.finished
        seconds = cut_at if unfinished > self._unfinished else self._last_end
        self._unfinished = unfinished
        self._attempts += attempts
        self._seconds += seconds
        self._peaks += self._peak
        self._peak, self._recent = 0, []
        self.longest = max(self.longest, seconds)

    def figures(self) -> dict[str, Any]:
        ages = (self.longest - began for began in self.open_since)
        failed, latencies = self._stops.total(), sorted(chain(self._latencies, ages))
        return {
            "requests": self._mean(self.calls),
            "attempts": self._mean(self._attempts),
            "calls": self._mean(self._load.total()),
            "refused": self._mean(self.refused),
            "succeeded": self._mean(self.finished - failed),
            "failed": self._mean(failed),
            "unfinished": self._mean(self._unfinished),
            "seconds": self._mean(self._seconds),
            "peak": self._mean(self._peaks),
            "latency": {"p50": _percentile(latencies, 0.5), "p99": _percentile(latencies, 0.99)},
            "gave_up": {stop.name.lower(): self._mean(n) for stop, n in self._stops.most_common()},
        }

    def timeline(self, seconds: float, step: float) -> dict[str, Any]:
        attempts, successes, ends, waits = (
            series.sums(step, points(seconds, step))
            for series in (self._load, self._successes, self._ends, self._waits)
        )
        return {
            "calls": [self._mean(n) for n in attempts],
            "peak": self._crowds.sums(step, points(seconds, step)),
            "succeeded": [self._mean(n) for n in successes],
            "failed": [self._mean(n - good) for n, good in zip(ends, successes, strict=True)],
            "latency": [
                round(wait / n, 6) if n else None for wait, n in zip(waits, ends, strict=True)
            ],
        }

    def _mean(self, total: float) -> float:
        return round(total if self.runs == 1 else total / self.runs, 6)


def _percentile(ordered: list[float], share: float) -> float | None:
    return round(ordered[ceil(share * len(ordered)) - 1], 6) if ordered else None

"""The model of failures that do not depend on load, for which slowing down is the mistake.

Failures mean overload only when they come clearly more often than the background share, by a
cumulative-sum test. If a cut does not end them, a probe burst decides: a limiter that has just
refused one attempt refuses a burst too, and a service that fails at random admits most of it.
"""

from dataclasses import dataclass
from math import inf, log

BURST = 8
MOST_SHARE = 0.6

_LEAST_SHARE = 0.02  # assumed of every service, so that one stray failure cuts nothing
_THRESHOLD, _THRESHOLD_WITH_NO_LIMIT = 3.5, 5.5  # in natural logarithms of the odds of overload
_FALL = 0.7  # a rate that falls this far below a proven limit is tested again
_UNLIKELY = 6  # failures that were expected in a run that had none
_REMEMBERED = 40  # failures


@dataclass(slots=True)
class Background:
    """The background `share` of one kind of failure, and the counts that it comes from."""

    share: float = 0.0
    attempts: float = 0.0
    failures: float = 0.0
    score: float = 0.0
    last_serial: int = 0
    limited_at: float = inf
    """The rate at which the failures last proved to be a limit."""
    last_share: float = 0.0
    """The share before the latest run of attempts that seemed to have no failure."""

    @property
    def longest_run(self) -> float:
        """How many failures in a row may still be chance."""
        return log(1e-5) / log(max(self.share, _LEAST_SHARE))

    def exceeded(self, serial: int, limited: bool) -> bool:
        """Counts a failure, and returns whether the latest ones are too many to be background."""
        if serial < self.last_serial and self.last_share:
            # Responses came out of order, so this attempt was counted as admitted.
            self.share, self.failures = max(self.share, self.last_share), self.failures + 1
            return False
        admitted = max(serial - self.last_serial - 1, 0)
        self.last_serial, self.last_share = max(serial, self.last_serial), self.share
        kept = 1 - 1 / _REMEMBERED
        self.attempts, self.failures = self.attempts * kept + admitted + 1, self.failures * kept + 1
        if admitted * self.share > _UNLIKELY:
            # One long run is often luck, so the share falls no lower than the counts show.
            lowered = max(self.share / 2, min(self._observed(), self.share))
            self.share = lowered if self.share > _LEAST_SHARE else 0.0
        share = max(self.share, _LEAST_SHARE)
        overload = share + (1 - share) * min(0.05 + 3 * share, 0.35)
        self.score = max(self.score + admitted * log((1 - overload) / (1 - share)), 0)
        self.score += log(overload / share)
        threshold = _THRESHOLD if limited else _THRESHOLD_WITH_NO_LIMIT * (1 + bool(self.share))
        return self.score >= threshold

    def needs_burst(self, rate: float, unexpected: bool, measured: bool) -> bool:
        """Counts a cut to `rate`, and returns whether a probe burst should test it."""
        self.score = 0.0
        if rate < _FALL * self.limited_at and (unexpected or self.limited_at < inf):
            return True
        if measured and not unexpected:
            self.limited_at = rate if self.limited_at == inf else self.limited_at
            if not self.share:
                self.attempts = self.failures = 0.0
        return False

    def explains_burst(self, rate: float, burst: "ProbeBurst") -> bool:
        """Returns whether a burst had so few failures that they must be background."""
        failures = burst.failures
        passed = failures <= max(BURST / 2 - burst.refilled, 0)
        if passed:
            self.share, self.limited_at = min(self._observed(), (failures + 2) / BURST), inf
        elif failures >= BURST - 1:
            self.limited_at = rate
        return passed

    def _observed(self) -> float:
        return min(1.15 * self.failures / (self.attempts + 1), MOST_SHARE)


@dataclass(slots=True)
class ProbeBurst:
    """A burst under way: the `BURST` attempts that follow serial `after`."""

    after: int
    throttled: bool
    """Which kind of failure it tests."""
    decide_at: float
    """When its failures are all known. Until it is sent: when it is too slow to prove anything."""
    refilled: float
    """The tokens that a bucket would have gained while the last refusal was on its way."""
    sent: bool = False
    failures: int = 0

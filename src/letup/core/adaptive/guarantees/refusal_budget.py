"""It never storms: each failure must be paid for by an attempt that did not fail.

With nothing left to pay, attempts go one at a time, at gaps that grow while they fail. So failures
are bounded by the successes, and by the logarithm of the time.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import FailedAttempt

FIRST_TOKENS = 30  # failures allowed before any success, which covers a few calls' retries
MOST_TOKENS = 100  # enough for every attempt in flight to be refused at once
MOST_DEBT = 10  # single attempts that must succeed, at most, before others may join them
GAP_SHARE = 0.25  # of the time since the last success
LEAST_GAP, LONGEST_ROUND_TRIP = 0.01, 1.0  # seconds for which an attempt's refusal is awaited


@dataclass(slots=True)
class RefusalBudget:
    tokens: int = FIRST_TOKENS
    failing_since: float = inf
    round_trip: float = 0.0

    def started(self) -> None:
        """Earns a token at once, since a failure is known long before a success."""
        self.tokens = min(self.tokens + 1, MOST_TOKENS)

    def succeeded(self, latency: float) -> None:
        """Notes a success, which no refusal takes longer than."""
        self.round_trip = min(self.round_trip, max(latency, LEAST_GAP))
        self.failing_since = inf

    def failed(self, failure: FailedAttempt) -> None:
        """Takes back the token that the attempt earned, and spends one."""
        self.tokens = max(self.tokens - 2, -MOST_DEBT)
        self.failing_since = min(self.failing_since, failure.sample.start)
        self.round_trip = min(max(failure.latency, LEAST_GAP), LONGEST_ROUND_TRIP)

    def next_start(self, last_start: float) -> float:
        if self.tokens > 0:
            return -inf
        return last_start + max(GAP_SHARE * (last_start - self.failing_since), self.round_trip)

"""It never gives up on a service that is only limiting it, and does give up on one that is down.

While every attempt fails, retries are free for as long as a window may last, if the failures may be
a limit. Other failures get about a minute. After that, calls are rejected between single probes.
"""

from dataclasses import dataclass
from math import inf

from letup.core.adaptive.sample import FailedAttempt
from letup.core.retry.state import longest_wait_for_limit
from letup.policy import Policy

OUTAGE_WAIT = 60.0  # seconds of failures that are no limit, unless the retries last longer
FREE_FOR = 5.0  # seconds for which such failures may be due to our own load
TIMEOUTS = 4  # both last this many timeouts at least, so that a server can work off its queue
SHARED_WAITS = 24  # times as long, under a known limit that other clients may keep using up
PAUSES = 5  # times the service's longest pause, for which retries alone are waited for
LEAST_FAILURES = 5  # in a row, before a service is down
PROBE_GAP = 5.0  # seconds, since an outage has no period and may end at any moment


@dataclass(slots=True)
class Outage:
    """The failures since the last success. `limiting` says that they may be a limit."""

    failures: int = 0
    first_attempts: int = 0
    since: float = inf
    last_failure: float = -inf
    limiting: bool = False
    gives_up_at: float = inf
    rejects_until: float = -inf
    last_success: float = inf
    longest_pause: float = 0.0
    """The longest time between two successes so far."""

    @property
    def down(self) -> bool:
        return self.rejects_until > -inf

    @property
    def latest_probe(self) -> float:
        """The time by which the next attempt is due, whatever the models expect."""
        if self.limiting and self.last_failure < self.gives_up_at:
            return self.gives_up_at
        return self.last_failure + PROBE_GAP if self.failures else inf

    def succeeded(self, now: float) -> None:
        self.longest_pause = max(self.longest_pause, now - self.last_success)
        self.last_success = now
        if self.failures:
            self._end()

    def failed(
        self, policy: Policy, failure: FailedAttempt, limiting: bool, unserved: float | None
    ) -> bool:
        """Counts a failure, and returns whether its retry may be free.

        `unserved` is `OwnFailures.unserved` once the service has shown a limit, and `None` before.
        """
        start = failure.sample.start
        was_idle = start - self.last_failure > self.gives_up_at - self.since
        if was_idle or (self.limiting and not limiting):
            self._end()
        self.failures, self.limiting = self.failures + 1, limiting
        self.first_attempts += failure.sample.first
        self.since, self.last_failure = min(self.since, start), start + failure.latency
        wait = max(OUTAGE_WAIT, TIMEOUTS * failure.latency, _longest_backoff(policy))
        if limiting:
            wait = max(wait, self._wait_for_limit(policy, failure, unserved))
        self.gives_up_at = self.since + wait
        if start >= self.gives_up_at and self.failures >= LEAST_FAILURES:
            self.rejects_until = self.last_failure + PROBE_GAP
            return False
        return limiting or start < self.since + max(FREE_FOR, TIMEOUTS * failure.latency)

    def _wait_for_limit(
        self, policy: Policy, failure: FailedAttempt, unserved: float | None
    ) -> float:
        longest = longest_wait_for_limit(policy)
        if unserved is None:
            return longest
        if failure.throttled and not 0 < unserved < LEAST_FAILURES:
            longest *= SHARED_WAITS
        # If only retries fail, nothing points to a new limit, and their own requests may be broken.
        return longest if unserved else min(longest, PAUSES * self.longest_pause)

    def _end(self) -> None:
        self.failures, self.since, self.gives_up_at, self.rejects_until = 0, inf, inf, -inf
        self.first_attempts = 0


def _longest_backoff(policy: Policy) -> float:
    """The longest that a call's own retries may outlast an outage."""
    if policy.retries is None or policy.cap is None:
        return inf if policy.retries != 0 else 0.0
    return policy.retries * policy.cap

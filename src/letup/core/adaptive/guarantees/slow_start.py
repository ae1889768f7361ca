"""It starts gently: the attempts in one round trip are a few, and a share of those not refused.

Whatever is on its way when a limit is reached gets refused, so that is the most it can overshoot.
It counts starts and not successes, so slow calls reach full speed as soon as quick ones.
"""

from dataclasses import dataclass
from math import inf

FIRST_ATTEMPTS = 3  # in the first round trip
GROWTH = 0.22  # more for each attempt so far, which makes 64 in the fifteenth round trip
ASSUMED_ROUND_TRIP = 0.2  # seconds, until a quicker response shows less
MOST_PACED = 1000  # attempts in a round trip, beyond which no timer spaces them


@dataclass(slots=True)
class SlowStart:
    count: int = 0
    round_trip: float = ASSUMED_ROUND_TRIP
    quickest_success: float = ASSUMED_ROUND_TRIP
    trusts_failures: bool | None = None
    """Whether a failure shows the round trip: from the first success until the first restart."""

    def rate(self, slots: float) -> float:
        """The starts a second that it allows. It is infinite once `slots` allow fewer."""
        attempts = FIRST_ATTEMPTS + GROWTH * self.count
        paced = self.round_trip and attempts < min(slots, MOST_PACED)
        return attempts / self.round_trip if paced else inf

    def started(self) -> None:
        self.count += 1

    def succeeded(self, latency: float) -> None:
        self.trusts_failures = self.trusts_failures is not False
        if latency < self.quickest_success:
            self.quickest_success, self.round_trip = latency, min(self.round_trip, latency)

    def failed(self, latency: float) -> None:
        self.count = max(self.count - 1, 0)
        if self.trusts_failures:
            self.round_trip = min(self.round_trip, latency)

    def restart(self) -> None:
        """Starts a window's next burst, no faster than the first, or a sliding one would refuse."""
        self.count, self.round_trip, self.trusts_failures = 1, self.quickest_success, False

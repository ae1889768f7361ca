"""It starts gently: the attempts in one round trip are a few, and a share of those not refused.

Whatever is on its way when a limit is reached gets refused, so that is the most it can overshoot.
It counts starts and not successes, so slow calls reach full speed as soon as quick ones.
"""

from dataclasses import dataclass, field
from math import inf

FIRST_ATTEMPTS = 3  # in the first round trip
GROWTH = 0.21  # more for each attempt so far, which makes 64 in the fifteenth round trip
ASSUMED_ROUND_TRIP = 0.2  # seconds
FIRST_SUCCESSES = 8  # whose mean latency is taken for it, if that is less
DEEPEST_CUT = 0.5  # of that, with each quicker failure, which shows the round trip without the work
OVERDUE = 1.5  # with this many round trips' attempts in flight, the assumed round trip is used
MOST_PACED = 1000  # attempts in a round trip, beyond which no timer spaces them


@dataclass(slots=True)
class SlowStart:
    count: int = 0
    round_trip: float = ASSUMED_ROUND_TRIP
    latencies: list[float] = field(default_factory=list)
    """Of the first successes. They open new connections, as each further attempt at once must."""
    restarted: bool = False
    in_flight: int = 0

    def rate(self, slots: float) -> float:
        """The starts a second that it allows. It is infinite once `slots` allow fewer."""
        attempts = FIRST_ATTEMPTS + GROWTH * self.count
        overdue = self.in_flight >= OVERDUE * attempts
        round_trip = ASSUMED_ROUND_TRIP if overdue else self.round_trip
        return attempts / round_trip if round_trip and attempts < min(slots, MOST_PACED) else inf

    def started(self, in_flight: int) -> None:
        self.count, self.in_flight = self.count + 1, in_flight

    def ended(self, in_flight: int) -> None:
        self.in_flight = in_flight

    def succeeded(self, latency: float) -> None:
        if len(self.latencies) < FIRST_SUCCESSES and not self.restarted:
            self.latencies.append(latency)
            self.round_trip = self._usual_round_trip

    def failed(self, latency: float) -> None:
        self.count = max(self.count - 1, 0)
        if self.latencies and not self.restarted:
            self.round_trip = min(max(latency, DEEPEST_CUT * self.round_trip), self.round_trip)

    def restart(self) -> None:
        """Starts a window's next burst, no faster than the last, or a sliding one would refuse."""
        self.count, self.round_trip, self.restarted = 1, self._usual_round_trip, True

    @property
    def _usual_round_trip(self) -> float:
        return min(sum(self.latencies or [inf]) / (len(self.latencies) or 1), ASSUMED_ROUND_TRIP)

"""The model of a connection limit, which refuses an attempt when too many are in flight."""

from dataclasses import dataclass, field
from math import floor

from letup.core.adaptive.sample import FEW, SUCCESSES_PER_REFUSAL, FailedAttempt, Sample
from letup.core.adaptive.search import Search

_REMEMBERED = 64
# Some attempts over the limit succeed, since a response in transit no longer holds a connection.
_LUCKY_SHARE, _LUCKY_SHARE_ONCE_CONFIRMED = 0.1, 0.3


@dataclass(slots=True)
class ConcurrencyModel:
    """Estimates the attempts allowed in flight. `loads` are those of the latest successes."""

    search: Search
    confirmed: bool = False
    loads: list[int] = field(default_factory=list)

    def forget(self, ceiling: float) -> None:
        self.search, self.confirmed, self.loads = Search(ceiling), False, []

    def succeeded(self, sample: Sample, ceiling: float) -> None:
        self.loads.append(sample.in_flight)
        del self.loads[:-_REMEMBERED]
        slots = self.search.value
        if slots < ceiling and sample.in_flight >= floor(slots) - (slots > 8):
            self.search.grow(0.06)
            self.confirmed = self.confirmed and slots < 2 * self.search.estimate + 1

    def explains(self, sample: Sample) -> bool:
        """Whether this attempt had more in flight than nearly all that succeeded."""
        as_many = sum(load >= sample.in_flight for load in self.loads)
        share = _LUCKY_SHARE_ONCE_CONFIRMED if self.confirmed else _LUCKY_SHARE
        above = sample.in_flight > max(self.search.estimate, 1)
        return above and as_many <= share * len(self.loads)

    def refused(self, failed: FailedAttempt, rate_was_cut: bool, latency: float) -> None:
        """Starts a new cycle, one slot under the attempt that failed.

        A rate limit can look the same. So this limit is confirmed only by a timeout, or by a second
        refusal at the same load although the rate was cut.
        """
        slots = failed.sample.in_flight - 1
        again = slots == self.search.estimate and (rate_was_cut or failed.pause > 0)
        self.confirmed |= failed.slow or again
        lost = (failed.pause + failed.latency * failed.slow) * slots / max(latency, 1e-3)
        longest = FEW * (max(self.search.successes, len(self.loads), 2) + lost) * self.confirmed
        length = max(min(SUCCESSES_PER_REFUSAL * (1 + lost), longest), 2 * slots + FEW)
        self.search, self.loads = Search(slots, slots, length, longest, 1 / slots), []

"""When attempts were admitted, in a few points that lie further apart as the count grows."""

from dataclasses import dataclass, field
from math import sqrt

_POINTS = 24  # besides the first, the latest so many are kept
_INSTANT = 1e-3  # seconds that a stretch takes at least, even by a clock that has not moved
_SPACING = 0.1  # between two points, as a share of the attempts since the first


@dataclass(slots=True)
class History:
    """Each of the `points` is a time and the attempts that had been admitted by then."""

    points: list[list[float]] = field(default_factory=list)

    def add(self, now: float, admitted: int) -> None:
        points = self.points
        if admitted - points[-1][1] > _SPACING * (admitted - points[0][1]):
            points.append([now, admitted])
            del points[1:-_POINTS]

    def ended(self, end: float, admitted: int) -> "History":
        """A copy that ends at a refusal, without the attempts that were then on their way."""
        earlier = [it for it in self.points[1:] if it[0] <= end and it[1] < admitted]
        return History([self.points[0], *earlier, [end, admitted]])

    def fastest(self, shortest: float, allowance: float, stored: float = 0.0) -> float:
        """The highest rate of a stretch up to the end.

        Of its n attempts, `allowance` × √n are left out, and at least `stored`.
        """
        rates = [
            (n - max(allowance * sqrt(n), stored)) / max(time, shortest, _INSTANT)
            for n, time in self._stretches()
        ]
        return max(rates, default=0.0)

    def seconds_for(self, count: float) -> float:
        """About how long the last `count` attempts took."""
        times = [time for n, time in self._stretches() if n >= count]
        return min(times, default=self.points[-1][0] - self.points[0][0])

    def least_burst(self, rate: float) -> float:
        """The smallest bucket that would have admitted it all, if it refilled at `rate`."""
        return max([1, *(n - rate * time for n, time in self._stretches())])

    def _stretches(self) -> list[tuple[float, float]]:
        end, admitted = self.points[-1]
        return [
            (admitted - n, end - time) for time, n in self.points if n < admitted and time <= end
        ]

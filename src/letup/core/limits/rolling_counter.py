"""A count of recent events, in constant memory."""

from collections import deque

SLICES = 20


class RollingCounter:
    """Counts the events of the last `span` seconds.

    Events are kept in slices and a slice is forgotten whole, when its first event is `span` old.
    So an event is never counted for too long, and is dropped at most a slice early.
    """

    __slots__ = ("_closes", "_newest", "_slices", "_span", "_total")

    def __init__(self, span: float) -> None:
        self._span = span
        self._slices: deque[list[float]] = deque()  # each is [when it is forgotten, its count]
        self._newest = [0.0, 0.0]
        self._closes = float("-inf")
        self._total = 0

    def add(self, now: float) -> None:
        if now >= self._closes:
            self.count(now)
            self._closes = now + self._span / SLICES
            self._newest = [now + self._span, 0]
            self._slices.append(self._newest)
        self._newest[1] += 1
        self._total += 1

    def count(self, now: float) -> int:
        while self._slices and self._slices[0][0] <= now:
            self._total -= int(self._slices.popleft()[1])
        return self._total

    def slices(self) -> list[float]:
        """When each slice is forgotten, and then each one's count, for a store to save."""
        return [it[part] for part in (0, 1) for it in self._slices]

    def restore(self, expiries: list[float], amounts: list[float]) -> None:
        """Replaces all the events with the two halves of `slices`."""
        self._slices = deque(map(list, zip(expiries, amounts, strict=True)))
        self._total, self._closes = int(sum(amounts)), float("-inf")
        if self._slices:
            self._newest = self._slices[-1]
            self._closes = self._newest[0] - self._span + self._span / SLICES

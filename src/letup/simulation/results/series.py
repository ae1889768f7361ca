"""Sums over time, in constant memory however long a run turns out to last."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise, repeat
from math import ceil, floor
from operator import add
from statistics import median

FINEST_STEP = 0.001
MAX_POINTS = 150

_MAX_BINS = 20_000
_OUTLIER, _MARGIN = 5, 1.25
MOST_ZOOM = 12  # any more, and a step could be narrower than a bin of the longest run
_EPSILON = 1e-6  # 0.3 / 0.1 is slightly under 3


def step_for(seconds: float) -> float:
    """The smallest round step that shows `seconds` in at most `MAX_POINTS` points."""
    decade = 1
    while True:
        for digit in (1, 2, 5):
            if (step := digit * decade / 1000) * MAX_POINTS >= seconds:
                return step
        decade *= 10


def charted_seconds(durations: Sequence[float]) -> float:
    """The time that the charts show. A run far longer than the rest is cut, not to squeeze them."""
    usual = [seconds for seconds in durations if seconds <= _OUTLIER * median(durations)]
    if len(usual) == len(durations) or not max(usual):
        return max(durations)
    return max(_MARGIN * max(usual), max(durations) / MOST_ZOOM)


def points(seconds: float, step: float) -> int:
    return max(ceil(seconds / step - _EPSILON), 1)


class Series:
    """Amounts in bins of a power of ten seconds, which widen as time goes on.

    A bin holds the sum of its amounts, or whatever else `combine` makes of them, such as `max`.
    """

    def __init__(self, combine: Callable[[float, float], float] = add) -> None:
        self._combine = combine
        self._width = FINEST_STEP
        self._bins: list[float] = [0] * _MAX_BINS

    def add(self, times: Sequence[float], amounts: Sequence[float] | None = None) -> None:
        """Adds an amount, or else one, for each of `times`, which are in order."""
        while times and times[-1] / self._width + _EPSILON >= _MAX_BINS:
            wider = self.sums(self._width * 10, _MAX_BINS // 10)
            self._bins = wider + [0] * (_MAX_BINS - len(wider))
            self._width *= 10
        bins, width, combine = self._bins, self._width, self._combine
        for time, amount in zip(times, amounts or repeat(1), strict=False):
            index = floor(time / width + _EPSILON)
            bins[index] = combine(bins[index], amount)

    def total(self) -> float:
        return sum(self._bins)

    def sums(self, step: float, length: int) -> list[float]:
        """The sum in each `step`. The last also takes what happened at the very end."""
        size = round(step / self._width)
        edges = [*range(0, length * size, size), None]
        return [reduce(self._combine, self._bins[low:high] or [0]) for low, high in pairwise(edges)]

"""The distribution of a moment in time, and what adding a wait does to it.

A wait is a mixture of uniform pieces, the first of which may be a single point. So a sum of waits
is smooth everywhere but at its least value, and a piecewise-linear distribution function with one
step at the start describes it. Adding a uniform piece averages that function over the piece's
width, which is a difference of two areas under it: constant work per grid point.
Each sum gets a new grid over just its own range, so milliseconds and days are equally sharp.
"""

from functools import cached_property
from itertools import accumulate, pairwise
from math import floor

from letup.planning.draw import Draw

NEGLIGIBLE = 1e-9
_CELLS = 256
_NODES = [node / _CELLS for node in range(_CELLS)]
_NARROW = 1e-5
"""A difference of areas over less than this share of the width would be mostly rounding."""


class Distribution:
    """A piecewise-linear cumulative distribution function (CDF) of a time.

    `chances` are its values at evenly spaced times from `low` to `low + width`. The first is the
    chance of `low` itself. The last is `mass`, which is under 1 when some calls have already ended.
    An *offset* is a time counted from `low`.
    """

    def __init__(self, low: float, width: float = 0.0, chances: list[float] | None = None) -> None:
        self.low, self.width = low, width
        self.chances = chances or [1.0, 1.0]
        self.mass = self.chances[-1]
        self._cells = len(self.chances) - 1

    def cdf_at(self, offsets: list[float]) -> list[float]:
        """The chance of being at or before each offset."""
        chances, width, cells = self.chances, self.width, float(self._cells)
        found = []
        for offset in offsets:
            if offset < 0.0:
                found.append(0.0)
            elif offset >= width or (position := offset / width * cells) >= cells:
                found.append(self.mass)
            else:
                cell = floor(position)
                found.append(
                    chances[cell] + (chances[cell + 1] - chances[cell]) * (position - cell)
                )
        return found

    def mean_cdf(self, ends: list[float], span: float) -> list[float]:
        """The average of the CDF over the `span` before each of the offsets `ends`."""
        if span <= _NARROW * self.width:
            return self.cdf_at([end - span / 2 for end in ends])
        width, mass = self.width, self.mass
        starts = [end - span for end in ends]
        areas = zip(starts, self._areas_at(starts), self._areas_at(ends), strict=True)
        return [mass if start >= width else (more - less) / span for start, less, more in areas]

    def before(self, wait: Draw, limit: float) -> float:
        """The chance that `wait`, started at this moment, ends before `limit`."""
        low = self.low + wait.low
        if low >= limit:
            return 0.0
        if limit - low >= self.width + wait.width:
            return self.mass
        return self._cdf_after(wait, [limit - low])[0]

    def plus(self, wait: Draw, limit: float) -> "Distribution | None":
        """When `wait` ends, for the calls in which that is before `limit`; `None` if none is."""
        mass = self.before(wait, limit)
        if mass < NEGLIGIBLE:
            return None
        low = self.low + wait.low
        width = min(self.width + wait.width, limit - low)
        if not wait.width and width == self.width:
            return Distribution(low, width, self.chances)
        chances = self._cdf_after(wait, [width * node for node in _NODES])
        return _trimmed(low, width, _sharpened([*chances, mass]))

    def without_time_for(self, wait: Draw, limit: float) -> "Distribution":
        """This moment, for the calls in which `wait` would not end before `limit`."""
        room, step = limit - self.low - wait.low, self.width / self._cells
        fits = [0.0] * self._cells
        for chance, offset, width in wait.pieces:
            piece = Distribution(0.0, width, [float(not width), 1.0])
            more = piece.mean_cdf([room - offset - step * n for n in range(self._cells)], step)
            fits = [fit + chance * part for fit, part in zip(fits, more, strict=True)]
        cells = zip(pairwise(self.chances), fits, strict=True)
        shares = [(upper - lower) * (1 - fit) for (lower, upper), fit in cells]
        at_low = self.chances[0] * (1 - Distribution(self.low).before(wait, limit))
        return Distribution(self.low, self.width, list(accumulate(shares, initial=at_low)))

    def _cdf_after(self, wait: Draw, offsets: list[float]) -> list[float]:
        found = [0.0] * len(offsets)
        for chance, start, width in wait.pieces:
            more = self.mean_cdf([at - start for at in offsets] if start else offsets, width)
            found = [before + chance * part for before, part in zip(found, more, strict=True)]
        return found

    @cached_property
    def _areas(self) -> list[float]:
        """The area under the CDF up to each grid point, with a cell as the unit of width."""
        return list(accumulate([(a + b) * 0.5 for a, b in pairwise(self.chances)], initial=0.0))

    def _areas_at(self, offsets: list[float]) -> list[float]:
        chances, areas, width, cells = self.chances, self._areas, self.width, float(self._cells)
        step = width / cells
        found = []
        for offset in offsets:
            if offset <= 0.0:
                found.append(0.0)
            elif offset >= width or (position := offset / width * cells) >= cells:
                found.append(areas[-1] * step + self.mass * (offset - width))
            else:
                cell = floor(position)
                part, start = position - cell, chances[cell]
                height = start + (chances[cell + 1] - start) * part * 0.5
                found.append((areas[cell] + height * part) * step)
        return found


def _sharpened(chances: list[float]) -> list[float]:
    """Corrects for linear interpolation, whose error would blur a sum of many waits.

    On average a straight line is off by a twelfth of the second difference, so that is subtracted.
    """
    bends = zip(chances, chances[1:], chances[2:], strict=False)
    return [chances[0], *[b - (a - b - b + c) / 12.0 for a, b, c in bends], chances[-1]]


def _trimmed(low: float, width: float, chances: list[float]) -> Distribution:
    """Drops the empty tails, which would otherwise take up most of a long sum's grid."""
    cells, mass = len(chances) - 1, chances[-1]
    first, last = 0, cells
    while first < cells - 1 and chances[first + 1] < NEGLIGIBLE * mass:
        first += 1
    while last > first + 1 and chances[last - 1] > (1 - NEGLIGIBLE) * mass:
        last -= 1
    kept = [max(chances[first], 0.0), *chances[first + 1 : last], mass]
    return Distribution(low + width * (first / cells), width * ((last - first) / cells), kept)

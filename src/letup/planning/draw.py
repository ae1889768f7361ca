"""The distribution of one random wait."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple


class Piece(NamedTuple):
    """With this `chance`, a wait is uniform over `width`, from `offset` above its least value."""

    chance: float
    offset: float
    width: float


class Draw(NamedTuple):
    """A wait from `low` to `high`, as a mixture of uniform pieces.

    A plain jitter is one piece. A Retry-After, a floor or a cap replaces part of it by another.
    """

    low: float
    high: float
    pieces: tuple[Piece, ...]

    @classmethod
    def fixed(cls, wait: float) -> "Draw":
        return cls(wait, wait, (Piece(1.0, 0.0, 0.0),))

    @classmethod
    def of(cls, wait: Callable[[float], float], *bends: float) -> "Draw":
        """The distribution of a `wait` that rises over [0, 1], linearly between the `bends`."""
        points = [(at, wait(at)) for at in (0.0, *sorted(at for at in bends if 0 < at < 1), 1.0)]
        low, high = points[0][1], points[-1][1]
        pieces = (
            Piece(b - a, start - low, end - start) for (a, start), (b, end) in pairwise(points)
        )
        return cls(low, high, tuple(pieces))

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def mean(self) -> float:
        return self.low + sum(
            chance * (offset + width / 2) for chance, offset, width in self.pieces
        )

"""Rounds a proposed time to one that a person would write, such as 45 s, 2.5 min or 3 h."""

from collections.abc import Callable
from math import ceil, floor

_SLACK = 1e-9


def round_up(seconds: float) -> float:
    return _rounded(seconds, lambda steps: ceil(steps - _SLACK))


def round_down(seconds: float) -> float:
    return _rounded(seconds, lambda steps: floor(steps + _SLACK))


def _rounded(seconds: float, whole: Callable[[float], int]) -> float:
    """Rounds to two digits, of which the second is 0 or 5."""
    if not 1e-6 < seconds < 1e12:
        return seconds
    unit = 3600 if seconds >= 7200 else 60 if seconds >= 120 else 1
    step = unit * 10.0 ** int(f"{seconds / unit:.6e}".partition("e")[2]) / 2
    return float(f"{whole(seconds / step) * step:.12g}")

"""Writes the flags that would state a learned limit. Each figure is rounded to the safe side."""

from math import ceil, floor, log10

from letup.core.adaptive.learned import LearnedLimit

_UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86400}
_ROUNDER_PERIOD = 1.03  # a period may be stated this much longer, if that makes it a round one
_FLOAT_ERROR = 1e-9  # keeps 49.99999999999999 from being rounded down to 49


def limit_flags(limit: LearnedLimit, shards: int = 1) -> str:
    """Returns flags such as "--rate 50/s", "--quota requests=100/15min" or "--concurrency 8".

    A rate and a quota are for that many `shards` to divide, so that each has the whole of `limit`.
    """
    flags, amount = [], max(floor(limit.amount + _FLOAT_ERROR), 1)
    if limit.kind == "window":
        flags.append(f"--quota requests={amount * shards}/{_period(limit.period)}")
    elif limit.kind == "bucket":
        flags.append(f"--rate {_rate(limit.amount / limit.period * shards)}")
        if amount > 1 and limit.period > 1:  # a shallower bucket saves a batch under a second
            flags.append(f"--burst {amount * shards}")
    if limit.slots:
        flags.append(f"--concurrency {limit.slots}")
    return " ".join(flags)


def _rate(per_second: float) -> str:
    """Two digits, rounded down, in the shortest unit that has a whole request."""
    per_second *= 1 + _FLOAT_ERROR
    unit = next((name for name, seconds in _UNITS.items() if per_second * seconds >= 1), "d")
    amount = per_second * _UNITS[unit]
    step = 10.0 ** (floor(log10(amount)) - 1)
    return f"{floor(amount / step) * step:.12g}/{unit}"


def _period(seconds: float) -> str:
    """A whole number of the longest unit that fits closely, or else hundredths of a second."""
    seconds *= 1 - _FLOAT_ERROR
    for unit, length in reversed(_UNITS.items()):
        count = ceil(seconds / length)
        if count * length <= seconds * _ROUNDER_PERIOD:
            return unit if count == 1 else f"{count}{unit}"
    return f"{ceil(seconds * 100) / 100:g}s"

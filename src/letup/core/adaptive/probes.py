"""When to probe a service that refuses everything, if nothing says when that ends."""

from letup.core.adaptive.lockout import Lockout

ROUND_PERIODS = (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 450, 600, 900, 1200, 1800,
                 2700, 3600)  # fmt: skip
COMMON_PERIODS = (1, 3, 10, 30, 60, 120, 300, 900, 1800, 3600)

_FEW = 60  # served: so small a window comes so often in a batch that a late probe costs little
_BRIEF = 0.3  # of a period: a shorter burst is waited out too, as a ban or a sliding window needs
_LEAST_GAP = 0.2  # between two probes, as a share of the wait so far
_LEAST_GAP_FOR_FEW = 0.7  # the same for a small window
_LONGEST_GAP = 300.0  # seconds
_SHORT_GROWTH = 2  # in a short lockout, each gap is this many times the wait so far
_SHORT_GAPS = 0.01, 0.35  # the least and the most seconds between its probes


def short_probe(lockout: Lockout, now: float, interval: float) -> float:
    """The next probe of what may be a bucket, which gains a token in each `interval`."""
    least, most = _SHORT_GAPS
    gap = min(_SHORT_GROWTH * (now - lockout.closed) + least, max(most, interval))
    return max(lockout.closed + interval, now + gap * bool(lockout.probes))


def round_probe(opened: float, closed: float, now: float, served: float) -> float:
    """The next time at which a round period ends, for a window that served from `opened` on.

    Most periods are round. For the others the probe is late by under a half, or twice for few.
    """
    periods = ROUND_PERIODS if served > _FEW else COMMON_PERIODS
    gap = _LEAST_GAP if served > _FEW else _LEAST_GAP_FOR_FEW
    took, earliest = closed - opened, now + gap * (now - closed)
    times = [opened + it for it in periods if took >= _BRIEF * it]
    times += [closed + it for it in periods if took < _BRIEF * it or it in COMMON_PERIODS]
    return min([now + _LONGEST_GAP, *(it for it in times if it > earliest)])

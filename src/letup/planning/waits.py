"""Each retry's wait by itself: its bounds and mean, ignoring the deadline."""

from collections.abc import Iterator
from itertools import count, pairwise, repeat
from math import inf
from operator import mul
from sys import float_info
from typing import NamedTuple

from letup.core.retry.backoff import DECORRELATED_GROWTH, backoff, bounds, cap_of
from letup.core.retry.state import exceeds_max_retry_after, honouring
from letup.planning.clients import OtherClient
from letup.planning.draw import Draw
from letup.policy import Policy

_COARSEST, _FINEST = 4, 32
"""Grid points from a decorrelated wait to its triple."""
_MOST_POINTS = 400
_SLICES = 32


class Wait(NamedTuple):
    """The range and mean of a time. A figure that is too large for a float is infinite."""

    min: float
    mean: float
    max: float


def ends_at_once(policy: Policy, after: float | None) -> bool:
    """Whether the server asks for so long a wait that the first failure is final."""
    return after is not None and exceeds_max_retry_after(policy, after)


def ranges(
    policy: Policy, after: float | None, client: OtherClient | None
) -> Iterator[tuple[float, float]]:
    """Yields the shortest and longest wait before each retry, without end.

    `after` is the Retry-After each time. With a `client`, its formula replaces letup's.
    """
    if policy.jitter != "decorrelated":
        yield from ((wait.min, wait.max) for wait in waits(policy, after, client))
    high = None
    for retry in count(1):
        low, high = bounds(policy, retry, high)
        high = min(high, cap_of(policy))
        yield honouring(policy, low, after, 0), honouring(policy, high, after, 1)


def waits(policy: Policy, after: float | None, client: OtherClient | None) -> Iterator[Wait]:
    """Yields the range and the mean of each wait. The arguments are those of `ranges`."""
    if policy.jitter == "decorrelated":
        both = zip(ranges(policy, after, client), _decorrelated_means(policy, after), strict=False)
        yield from (Wait(low, min(max(mean, low), high), high) for (low, high), mean in both)
    for draw in draws(policy, after, client):
        low, high = (inf if end >= float_info.max else end for end in (draw.low, draw.high))
        yield Wait(low, inf if high == inf else min(draw.mean, high), high)


def draws(policy: Policy, after: float | None, client: OtherClient | None) -> Iterator[Draw]:
    """Yields the distribution of each wait, for a policy whose draws are independent."""
    for retry in count(1):
        yield client.draw(policy, after, retry) if client else _draw(policy, after, retry)


def _draw(policy: Policy, after: float | None, retry: int) -> Draw:
    """The distribution of the wait before `retry`: the backoff, or the server's wait if longer.

    Both are linear in one random number, so they cross at most once.
    """
    low, high = (min(end, float_info.max) for end in bounds(policy, retry))
    least, most = (min(honouring(policy, 0.0, after, at), float_info.max) for at in (0, 1))

    def wait(at: float) -> float:
        return max(low + (high - low) * at, least + (most - least) * at)

    closing = (high - low) - (most - least)
    return Draw.of(wait, (least - low) / closing if closing else 0.0)


def longest_draw(policy: Policy) -> float:
    """The cap of a decorrelated wait, or else the most that can still be tripled."""
    return min(cap_of(policy), float_info.max / (DECORRELATED_GROWTH + 1))


def _decorrelated_means(policy: Policy, after: float | None) -> Iterator[float]:
    """Follows the distribution of the draw from retry to retry, as chances at points of a grid.

    The cap cuts each draw and not its mean, so the mean alone cannot be carried forward. Each cell
    gives half its chance to either end, which is exact until the cap or `after` changes a draw.
    """
    initial, spread = policy.initial, bool(after and policy.retry_after_jitter)
    points, reach = _grid(policy)
    last = len(points) - 1
    if not last:
        yield from repeat(_mean_following(policy, after, initial))
    means = [
        _mean_following(policy, after, point) if spread else max(point, after or 0)
        for point in points
    ]
    widths = [high - low for low, high in pairwise(points)]
    spans = [DECORRELATED_GROWTH * point - initial for point in points]
    chances = [1.0] + [0.0] * last
    for retry in count(1):
        following = [0.0] * (last + 1)
        top = min(retry * reach, last) - 1
        share = 0.0  # of the current cell, from every draw that covers it
        for source in range(max(top + 1 - reach, 0), top + 2):
            share += chances[source] * (widths[top] / spans[source])
            beyond = max(DECORRELATED_GROWTH * points[source] - points[last], 0)
            following[last] += chances[source] * (beyond / spans[source])
        for cell in range(top, -1, -1):
            following[cell] += share / 2
            following[cell + 1] += share / 2
            if cell:
                share *= widths[cell - 1] / widths[cell]
            if cell >= reach:
                share += chances[cell - reach] * (widths[cell - 1] / spans[cell - reach])
        # A jittered Retry-After depends on the random number too, so it goes by the draw before.
        yield float(f"{sum(map(mul, chances if spread else following, means)):.12g}")
        chances = following


def _mean_following(policy: Policy, after: float | None, previous: float) -> float:
    """The mean of the decorrelated wait that follows a draw of `previous`."""
    middles = ((index + 0.5) / _SLICES for index in range(_SLICES))
    each = (honouring(policy, backoff(policy, 1, previous, at), after, at) for at in middles)
    return sum(wait / _SLICES for wait in each)


def _grid(policy: Policy) -> tuple[list[float], int]:
    """Points over every draw that the retries can come to, and how many lead to a triple."""
    starts: list[float] = []
    start, cap = policy.initial, longest_draw(policy)
    while 0 < start < cap and len(starts) != policy.retries:
        starts.append(start)
        start *= DECORRELATED_GROWTH
    if not starts:
        return [start], 1
    top = min(start, cap)
    reach = max(min(_FINEST, _MOST_POINTS // len(starts)), _COARSEST)
    steps = [1 + (DECORRELATED_GROWTH - 1) * step / reach for step in range(reach)]
    points = {start * step for start in starts for step in steps if start * step < top}
    return [*sorted(points), top], reach

"""Quotas that cover only some routes of an origin, such as GitHub's search or a Discord bucket.

The origin's guard has one adaptive limit, and must not hold every route back for one of these. So
the client keeps them itself, and a request waits for its route's quota before it joins the queue.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

_MOST_KEPT = 10_000


@dataclass(slots=True)
class _Window:
    """What is left of one quota. `amount` and `period` are the largest that were seen."""

    remaining: float
    resets_at: float
    amount: float = 1.0
    period: float = 0.0


class RouteQuotas:
    """The route quotas that one client's responses have advertised. The oldest are dropped."""

    def __init__(self) -> None:
        self._windows: OrderedDict[tuple[str, ...], _Window] = OrderedDict()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._windows)

    def __contains__(self, route: tuple[str, ...]) -> bool:
        return route in self._windows

    def try_acquire(self, route: tuple[str, ...], now: float) -> float:
        """Counts a request and returns 0, or returns the seconds until the quota is renewed."""
        with self._lock:
            if (window := self._windows.get(route)) is None:
                return 0.0
            if now >= window.resets_at:
                window.remaining, window.resets_at = window.amount, now + window.period
            if window.remaining < 1:
                return window.resets_at - now
            window.remaining -= 1
            return 0.0

    def update(self, route: tuple[str, ...], remaining: float, reset: float, now: float) -> None:
        """Records a response's figures. They do not count the requests that are still in flight."""
        with self._lock:
            window = self._windows.setdefault(route, _Window(remaining, now + reset))
            window.remaining, window.resets_at = min(window.remaining, remaining), now + reset
            window.amount = max(window.amount, remaining + 1)
            window.period = max(window.period, reset)
            self._windows.move_to_end(route)
            if len(self._windows) > _MOST_KEPT:
                self._windows.popitem(last=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return RouteQuotas, ()


def route_of(method: str | None, url: str, account: str) -> tuple[str, ...]:
    """The account, method, host and path, without the numeric ids after the first.

    Discord counts each channel or guild apart, and all the messages or members in it together.
    """
    parts = urlsplit(url)
    segments = parts.path.split("/")
    ids = [index for index, segment in enumerate(segments) if segment.isdigit()][1:]
    path = ("" if index in ids else segment for index, segment in enumerate(segments))
    return (str(hash(account)), method or "", parts.netloc.rpartition("@")[2], *path)

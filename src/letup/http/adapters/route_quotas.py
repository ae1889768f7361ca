"""Quotas that cover only some routes of an origin, such as GitHub's search or a Discord bucket.

The origin's guard has one adaptive limit, and must not hold every route back for one of these. So
the client keeps an `AdvertisedQuota` for each route, and a request waits for that before it joins
the guard's queue.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from math import inf
from typing import Any
from urllib.parse import urlsplit

from letup.core.adaptive.models.advertised_quota import AdvertisedQuota
from letup.core.verdict import Success
from letup.runtime.backends.clocks import renew_lock_after_fork

_MOST_KEPT = 10_000


@dataclass(slots=True)
class _Route:
    """A route's quota, the count of its requests, and the longest wait for a reset seen so far."""

    quota: AdvertisedQuota = field(default_factory=AdvertisedQuota)
    starts: int = 0
    period: float = 0.0


class RouteQuotas:
    """The route quotas that one client's responses have advertised. The oldest are dropped."""

    def __init__(self) -> None:
        self._routes: OrderedDict[tuple[str, ...], _Route] = OrderedDict()
        self._lock = threading.RLock()
        renew_lock_after_fork(self)

    def __bool__(self) -> bool:
        return bool(self._routes)

    def try_start(self, name: tuple[str, ...], now: float) -> tuple[int | None, float]:
        """Counts a request and gives its serial, or else the seconds until the quota resets."""
        with self._lock:
            if (route := self._routes.get(name)) is None:
                return None, 0.0
            quota = route.quota
            if route.starts >= quota.last_serial:
                if now < quota.resets_at:
                    return None, quota.resets_at - now
                # Expect what the last period allowed, until a response gives the new figures.
                quota.update(route.starts + 1, Success(quota.amount - 1, route.period), now)
            route.starts += 1
            return route.starts, 0.0

    def update(self, name: tuple[str, ...], serial: int, figures: Success, now: float) -> None:
        """Records the figures in a response. `serial` is 0 if its request was not counted."""
        with self._lock:
            route = self._routes.setdefault(name, _Route())
            quota, reset = route.quota, figures.reset or 0.0
            # Requests overtake each other, so only a later reset shows that more may start.
            most = quota.last_serial if now + reset / 2 < quota.resets_at else inf
            quota.update(serial, figures, now)
            quota.last_serial = min(quota.last_serial, most)
            route.period = max(route.period, reset)
            self._routes.move_to_end(name)
            if len(self._routes) > _MOST_KEPT:
                self._routes.popitem(last=False)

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

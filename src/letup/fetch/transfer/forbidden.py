"""Detects an origin that seems to throttle with 403, so that the summary can say so."""

from heapq import heappush, heappushpop
from itertools import takewhile

_RECENT = 10
_MOST = 9  # a rate limiter still lets a request through now and then


class ForbiddenDetector:
    """Keeps the last URL that was served, and from the first 403 on, the latest requests' statuses.

    The order of starting matters, since a 403 often comes back before an earlier file does.
    """

    def __init__(self) -> None:
        self._recent: list[tuple[float, int, str]] = []
        self._served = ""

    def record(self, started: float, status: int, url: str) -> bool:
        """Notes a response. Returns whether all URLs now get 403, and not just one folder's."""
        if status < 300:
            self._served = url
        if status != 403 and not self._recent:
            return False
        push = heappush if len(self._recent) < _RECENT else heappushpop
        push(self._recent, (started, status, url))
        urls = [url for _, status, url in self._recent if status == 403]
        if len(urls) < _MOST:
            return False
        folders = (url.partition("?")[0].split("/")[:-1] for url in urls)
        shared = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
        return self._served.startswith("".join(f"{names[0]}/" for names in shared))

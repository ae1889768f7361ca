"""Chooses the requests to stop when origins that hang keep the others from a connection."""

from collections.abc import Mapping
from itertools import islice

import pycurl

from letup.fetch.transfer.transfer import DownloadTransfer

_MIN_WAIT = 0.25
_FACTOR = 4  # times the usual wait for an origin's first response


class Preemption:
    """Learns how long a first response usually takes, and picks the requests that are far later."""

    def __init__(self) -> None:
        self._usual_wait = _MIN_WAIT / 2

    def record_first_response(self, wait: float) -> None:
        self._usual_wait += (wait - self._usual_wait) / 10

    def choose(
        self, transfers: Mapping[pycurl.Curl, DownloadTransfer], most: int, now: float
    ) -> list[pycurl.Curl]:
        """Picks up to `most`. One that follows a hang is spared, so that its origin is judged."""
        latest = now - max(_FACTOR * self._usual_wait, _MIN_WAIT)
        late = (
            curl
            for curl, transfer in transfers.items()
            if not (transfer.lines or transfer.job.origin.patience.reached)
            and not transfer.job.follows_hang
            and transfer.job.call.started < latest
        )
        return list(islice(late, most))

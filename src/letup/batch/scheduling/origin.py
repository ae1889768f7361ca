"""The scheduling state of one origin: its limits, its health, and the work that waits for it."""

from collections import OrderedDict
from math import inf
from typing import TYPE_CHECKING, Any, TypeAlias

from letup.batch.scheduling.first_contact import FirstContact
from letup.batch.scheduling.forbidden import ForbiddenDetector
from letup.batch.scheduling.health import OriginHealth
from letup.batch.scheduling.spill_queue import Queue
from letup.core.limits.admission import AdmissionController
from letup.core.limits.wait_queue import WaitQueue

if TYPE_CHECKING:
    from letup.store.limiter.polling import PollingRedisLimiter

Limiter: TypeAlias = "AdmissionController | PollingRedisLimiter"
ReadyQueue: TypeAlias = "OrderedDict[Origin, None]"
"""Origins that the scheduler polls in turn."""


class Origin:
    """One scheme, host and port.

    Its wait queue holds the jobs whose next request is due. The origin itself waits there too, in
    place of its next row, since the rows may be millions and on disk.

    Attributes:
        rows: The rows that have had no request yet.
        load: The unfinished rows that are listed for this origin or were redirected to it.
        jobs: The unfinished rows of this origin that have had a request.
        contact: Its attempts so far, or `None` once it has responded.
        ready: The scheduler's queue of origins to poll that it belongs in.
        wake_at: The time of its timer, if it has one.
        last_cause: The cause of its latest temporary failure.
        proxy_failed: Whether that failure was the proxy's.
    """

    loop = None

    def __init__(self, name: str, limiter: Limiter, patience: float, ready: ReadyQueue) -> None:
        self.name, self.limiter, self.ready = name, limiter, ready
        self.contact: FirstContact | None = FirstContact()
        self.health = OriginHealth(patience)
        self.forbidden = ForbiddenDetector()
        self.queue: WaitQueue[Any] = WaitQueue(limiter)
        self.rows = Queue(name)
        self.load = self.jobs = self.in_flight = 0
        self.proxy_failed = False
        self.wake_at = inf
        self.last_cause = ""

    def wake(self) -> None:
        """Has the scheduler poll this origin's wait queue."""
        self.ready[self] = None

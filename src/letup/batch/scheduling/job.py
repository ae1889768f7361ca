"""The scheduling state of one row, from its first request to its last."""

from typing import Any, TypeVar

from letup.batch.scheduling.origin import Origin
from letup.core.call import Call
from letup.core.limits.limit import Permit


class BatchJob:
    """One row that has had a request. A subclass sets `call`, `home` and `origin` at the start.

    Attributes:
        home: The origin of the listed URL. `origin` is where redirects have led.
        permit: The current request's permit from the origin's limiter.
        health_permit: Its permit from the origin's breaker.
        status: That of the latest request's response, if it had one.
        responses_at_failure: The origin's count of responses when this job first failed.
        preemptible: Whether the current request may be stopped to free its connection.
    """

    loop = None
    call: Call
    home: Origin
    origin: Origin
    permit: Any
    health_permit: Permit
    status: int | None = None
    responses_at_failure: int | None = None
    preemptible = False

    def wake(self) -> None:
        self.origin.wake()


AnyJob = TypeVar("AnyJob", bound=BatchJob)

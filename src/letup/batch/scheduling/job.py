"""The scheduling state of one row, from its first request to its last."""

from typing import Any, TypeVar

from letup.batch.scheduling.origin import Origin
from letup.core.call import Call
from letup.core.limits.limit import Permit


class BatchJob:
    """One row that has had a request. A command adds the fields that it needs.

    Attributes:
        home: The origin of the listed URL. `origin` is that of the current request.
        target: The name of the origin that gets the next request. A redirect changes it.
        permit: The current request's permit from the origin's `limiter`.
        local_permit: Its permit from the origin's `local` limits. With no store it is the same.
        status: That of the latest request's response, if it had one.
        follows_hang: Whether the origin was hanging when the current request started.
    """

    loop = None
    permit: Any
    local_permit: Permit
    status: int | None = None
    follows_hang = False

    def __init__(self, home: Origin, call: Call) -> None:
        self.home = self.origin = home
        self.target, self.call = home.name, call

    def wake(self) -> None:
        self.origin.wake()


AnyJob = TypeVar("AnyJob", bound=BatchJob)

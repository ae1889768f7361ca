"""Lets a `WaitQueue` decide when to ask the server, from the server's last reply."""

from collections.abc import Callable
from math import inf

from letup.core.limits.limit import Demand
from letup.store.limiter.session import Session


class RemoteAdmission:
    """The `Admission` of a wait queue whose permits come from the server.

    It does no I/O and grants nothing. Where local admission would grant a permit, it sets
    `requested` and calls `send`. The limiter clears `requested` when it has the reply.
    """

    def __init__(self, session: Session, send: Callable[[], object]) -> None:
        self.requested = False
        self._session, self._send = session, send

    def try_acquire(self, now: float, demand: Demand) -> float:
        if now < (ready_at := self.ready_at(now, demand)):
            return ready_at
        self.requested = True
        self._send()
        return inf

    def ready_at(self, now: float, demand: Demand) -> float:
        return inf if self.requested else max(now, self._session.ready_at(demand))

    def rejection(self, now: float) -> None:
        """Only the server rejects, because another process may have closed the breaker."""

    def would_miss_deadline(self, now: float, deadline: float, demand: Demand) -> bool:
        return self._session.would_take_longer(deadline - now)

    def stop_waiting(self) -> None:
        if self._session.position is not None:
            self._send()

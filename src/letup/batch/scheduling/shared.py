"""A batch's side of a store. The store answers on another thread, and the batch never waits for it.

A permit must be used when it is due, or the limits would not hold for the moments at which requests
really start. So a connection is reserved for each permit that an origin asks for.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import sleep
from typing import TYPE_CHECKING

from letup.batch.options import BatchOptions
from letup.batch.scheduling.origin import Origin, ReadyQueue

if TYPE_CHECKING:
    from letup.store.limiter.admission import SharedAdmission
    from letup.store.limiter.permit import Pending

_MOST_PERMITS = 64


class SharedLimits:
    """Makes each origin's limiter, and brings the store's answers to the batch's thread.

    Args:
        wake_engine: Called on any thread when there is something for `deliver` to do.
        warn: Gets the messages about the loss and the return of the store.

    Attributes:
        answered: The origins to poll first, since they may have a permit to use.
        reserved: The connections that are kept for permits, over all origins.

    Raises:
        StoreError: The store cannot be reached or used.
    """

    def __init__(
        self,
        options: BatchOptions,
        wake_engine: Callable[[], object],
        warn: Callable[[str], object],
    ) -> None:
        from letup.store import Store

        self._store, self._policy = Store(options.store), options.policy
        self._store.check()
        self._wake_engine, self._warn = wake_engine, warn
        self.answered: ReadyQueue = OrderedDict()
        self.reserved = self._awaited = 0
        self._inbox: deque[Callable[[], object]] = deque()
        self._last_change: object = None

    def join(self, origin: Origin) -> "SharedAdmission":
        notify = partial(self._post, partial(self.wake, origin))
        return self._store.admission(
            origin.name, self._policy, lambda: origin.upcoming, notify, self._on_change
        )

    @contextmanager
    def polling(self, origin: Origin) -> Iterator[None]:
        """Surrounds a poll of the origin, and then reserves connections for what it has asked."""
        assert origin.shared is not None
        origin.shared.events.warn()
        with origin.shared.lock:
            yield
            self.reserved += origin.shared.expected - origin.reserved
            origin.reserved = origin.shared.expected

    def share(self, origin: Origin, free: int, rivals: int) -> int:
        """How many permits the origin may have asked for, while `rivals` wait for a connection."""
        assert origin.shared is not None
        available = free - self.reserved + origin.reserved
        return min(max(available // (rivals + 1), origin.shared.untaken, 1), _MOST_PERMITS)

    def wake(self, origin: Origin) -> None:
        """Has the origin polled. One that has connections reserved goes first."""
        if origin.reserved:
            self.answered[origin] = None
        elif origin.load:
            origin.wake()

    def when_done(self, origin: Origin, pending: "Pending", then: Callable[[], object]) -> None:
        """Calls `then` on this thread: now, or in `deliver` once the store has answered."""
        assert origin.shared is not None
        with origin.shared.lock:
            if not pending.done:
                self._awaited += 1
                pending.wake = partial(self._post, partial(self._resume, then))
                return
        then()

    def deliver(self) -> None:
        """Acts on what the store has said since the last call."""
        while self._inbox:
            self._inbox.popleft()()

    def finish(self) -> None:
        """Blocks until every answer has been acted on. The store's time limit bounds the wait."""
        self.deliver()
        while self._awaited:
            sleep(0.001)
            self.deliver()

    def _resume(self, then: Callable[[], object]) -> None:
        self._awaited -= 1
        then()

    def _post(self, action: Callable[[], object]) -> None:
        self._inbox.append(action)
        self._wake_engine()

    def _on_change(self, change: object) -> None:
        from letup.runtime.limiters.backend import StoreChange

        if isinstance(change, StoreChange) and change != self._last_change:  # each origin has one
            self._last_change = change
            self._post(partial(self._warn, change.message))

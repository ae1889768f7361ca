"""The backend for plain functions. A thread can wait, but it cannot be cancelled."""

import threading
from contextlib import suppress

from letup.runtime.backends.base import Backend, BackendWaiter
from letup.runtime.backends.clocks import Clock, Purpose


class _ThreadWaiter(BackendWaiter):
    """Waits on a lock that is held, and is woken by its release."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._signal = threading.Lock()
        self._signal.acquire()

    def wake(self) -> None:
        with suppress(RuntimeError):  # woken already
            self._signal.release()

    async def _wait(self, until: float, purpose: Purpose) -> None:
        self._clock.block(self._signal, until, purpose)


class _ThreadBackend(Backend):
    """The backend that all threads share."""

    blocking = True

    def waiter(self, clock: Clock) -> BackendWaiter:
        return _ThreadWaiter(clock)

    def current_task(self) -> int:
        return threading.get_ident()


THREADS: Backend = _ThreadBackend()

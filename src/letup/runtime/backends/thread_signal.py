"""Lets one thread sleep until another wakes it, or a time has passed."""

import threading
from contextlib import suppress


class ThreadSignal:
    """Wakes one waiting thread. A `set` with no thread waiting ends the next wait at once.

    It is a bare lock, because Ctrl-C can corrupt a `threading.Event`. And before Python 3.13,
    `SimpleQueue.get` waits for ever if its timeout passes just as it begins.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):  # it is set already
            self._lock.release()

    def wait(self, seconds: float) -> None:
        self._lock.acquire(timeout=max(seconds, 0))

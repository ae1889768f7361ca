"""Finds the event loop that this thread is running, without importing an unused library."""

import sys
import threading
from contextlib import suppress

from letup.runtime.backends.event_loop import LoopBackend


class _ThisThread(threading.local):
    """The backend of the loop that this thread last ran."""

    backend: LoopBackend | None = None


_this_thread = _ThisThread()


def running_loop() -> LoopBackend | None:
    """The backend of the asyncio or trio loop that this thread is running, if any."""
    with suppress(RuntimeError):
        return async_backend()
    return None


def async_backend() -> LoopBackend:
    """The backend for the running task."""
    backend = _this_thread.backend
    if backend is None or not backend.is_current():
        backend = _this_thread.backend = _new_backend()
    return backend


def _new_backend() -> LoopBackend:
    if "trio" in sys.modules:
        from letup.runtime.backends.trio_loop import TrioBackend

        with suppress(RuntimeError):
            return TrioBackend()
    if "asyncio" in sys.modules:
        from letup.runtime.backends.asyncio_loop import AsyncioBackend

        with suppress(RuntimeError):
            return AsyncioBackend()
    raise RuntimeError("letup's async calls need a running asyncio or trio event loop")

"""Support for gevent, whose monkey patching turns threads into greenlets.

asyncio records the running loop for each OS thread. A loop in a greenlet would count as running in
every other greenlet, so the I/O thread must be an OS thread. gevent's locks and sockets belong to
one OS thread, so the I/O thread passes whatever may touch them to the callers' hub.
"""

import sys
from collections.abc import Callable
from functools import partial

from letup.runtime.backends.base import BackendWaiter
from letup.runtime.backends.clocks import Purpose

Spawn = Callable[[Callable[[], object]], object]


def is_patched() -> bool:
    """Whether gevent has patched `threading`. It may do so after letup is imported."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and monkey.is_module_patched("threading")


def start_os_thread(function: Callable[[], object]) -> None:
    """Runs `function` on a new OS thread, which does not keep the process from exiting."""
    from gevent.monkey import get_original

    get_original("_thread", "start_new_thread")(function, ())


def os_queue() -> object:
    """A queue that is safe between OS threads. Waiting on it blocks all greenlets."""
    from gevent.monkey import get_original

    return get_original("queue", "SimpleQueue")()


def spawner() -> Spawn:
    """Returns a function with which any OS thread can start a greenlet on this one."""
    import gevent

    return partial(gevent.get_hub().loop.run_callback_threadsafe, gevent.spawn)


class GreenletWaiter(BackendWaiter):
    """Wraps a greenlet's waiter, so that another OS thread can wake it."""

    def __init__(self, waiter: BackendWaiter, spawn: Spawn) -> None:
        self._waiter, self._spawn = waiter, spawn

    def wake(self) -> None:
        self._spawn(self._waiter.wake)

    async def _wait(self, until: float, purpose: Purpose) -> None:
        await self._waiter.wait(until, purpose)

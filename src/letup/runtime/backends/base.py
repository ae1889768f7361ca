"""What the runtime needs from threads or from an event loop."""

from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, ClassVar, TypeVar

from letup.runtime.backends.cancel_token import Cancelled, active_tokens
from letup.runtime.backends.clocks import Clock, Purpose

Result = TypeVar("Result")


class BackendWaiter(ABC):
    """Lets one thread or task sleep until a time, or until any thread wakes it."""

    loop: object = None
    """The event loop that must run for it to wake; `None` for a thread."""

    @abstractmethod
    def wake(self) -> None:
        """Ends the current wait, or else the next one. Any thread may call it."""

    async def wait(self, until: float, purpose: Purpose) -> None:
        """Returns when woken or at `until`, and possibly earlier.

        Raises:
            Cancelled: An active `CancelToken` was cancelled.
        """
        tokens = active_tokens.get()
        try:
            for token in tokens:
                token.callbacks.add(self.wake)
                if token.cancelled:
                    self.wake()
            await self._wait(until, purpose)
        finally:
            for token in tokens:
                token.callbacks.discard(self.wake)
        for token in tokens:
            if token.cancelled:
                raise Cancelled(token)

    @abstractmethod
    async def _wait(self, until: float, purpose: Purpose) -> None: ...


class Backend(ABC):
    """One way to wait: by blocking a thread, or by suspending a task of one event loop."""

    blocking: ClassVar[bool]
    """Whether waits block the thread. Coroutines then never suspend, and `run_sync` runs them."""

    @abstractmethod
    def waiter(self, clock: Clock) -> BackendWaiter:
        """A waiter for the running thread or task."""

    @abstractmethod
    def current_task(self) -> object:
        """The running task, or the id of the running thread."""

    async def sleep(self, seconds: float, clock: Clock) -> None:
        """Waits `seconds`. Even 0 lets other tasks and a cancellation in, so no loop spins."""
        waiter, until = self.waiter(clock), clock.time() + seconds
        await waiter.wait(until, "sleep")
        while clock.time() < until:
            await waiter.wait(until, "sleep")


def run_sync(steps: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine whose waits all block this thread, with no event loop."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: Result = end.value
        return result
    raise AssertionError("a blocking step was suspended")

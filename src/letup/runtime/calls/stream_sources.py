"""Reads and closes whatever a stream's function returns, plain or async."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from letup.runtime.calls.callables import awaited, close

END: Any = object()
"""What a read gives after the last item."""


class Source:
    """An open stream. `opened` is the iterable that the user's function gave."""

    def __init__(self, opened: Any, closing: AsyncExitStack, blocking: bool) -> None:
        self.opened, self._closing, self._blocking = opened, closing, blocking
        self._items: Iterator[Any] | AsyncIterator[Any] | None = None

    async def read(self) -> Any:
        """The next item, or `END`."""
        if self._items is None:
            self._items = self._iterate()
            if self._items is not self.opened or isinstance(
                self._items, Generator | AsyncGenerator
            ):
                self._closing.push_async_callback(close, self._items, self._blocking)
        if self._blocking or not isinstance(self._items, AsyncIterator):
            return next(self._items, END)  # type: ignore[arg-type]
        return await anext(self._items, END)

    def _iterate(self) -> Iterator[Any] | AsyncIterator[Any]:
        if isinstance(self.opened, AsyncIterable) and not self._blocking:
            return aiter(self.opened)
        if isinstance(self.opened, Iterable):
            return iter(self.opened)
        fix = "use guard.astream" if isinstance(self.opened, AsyncIterable) else "return its items"
        kind = type(self.opened).__name__
        raise TypeError(f"the stream's function gave a {kind}, which it cannot iterate over: {fix}")


async def open_source(result: Any, closing: AsyncExitStack, blocking: bool) -> Source:
    """Awaits and enters `result` as needed, and adds what closes it to `closing`."""
    if blocking or not isinstance(result, AbstractAsyncContextManager):
        result = await awaited(result, blocking, "the stream's function")
    if isinstance(result, AbstractAsyncContextManager) and not blocking:
        result = await closing.enter_async_context(result)
    elif isinstance(result, AbstractContextManager):
        result = closing.enter_context(result)
    else:
        closing.push_async_callback(close, result, blocking)
    return Source(result, closing, blocking)

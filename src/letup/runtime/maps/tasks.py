"""`Guard.amap`: a batch run by tasks of asyncio or trio."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from typing import Self

from letup.runtime.backends.detect import async_backend
from letup.runtime.calls.options import CallOptions
from letup.runtime.maps.base import BaseMap, MapOptions
from letup.runtime.maps.ctrl_c import watching_ctrl_c
from letup.runtime.maps.state import EitherOutcome, Item, Value
from letup.runtime.state import GuardState


class TaskMap(BaseMap[Item, Value]):
    """The outcomes, to be read with `async for` inside `async with`."""

    def __init__(
        self,
        guard: GuardState,
        options: CallOptions,
        fn: Callable[[Item], Awaitable[Value]],
        items: Iterable[Item] | AsyncIterable[Item],
        own: MapOptions,
    ) -> None:
        super().__init__(guard, options, fn, own)
        self._stream = items if isinstance(items, AsyncIterable) else None
        self._items = None if isinstance(items, AsyncIterable) else iter(items)
        self._starting = 0
        self._workers: set[object] = set()

    async def __aenter__(self) -> Self:
        self._loop, self._context = async_backend(), copy_context()
        self._item_errors = Exception, self._loop.cancelled_error
        self._open_journal()
        self._on_exit = ExitStack()
        if self._map.journal is not None:
            self._on_exit.callback(self._map.journal.file.close)
            self._ctrl_c_presses = self._on_exit.enter_context(watching_ctrl_c())
        self._has_outcome, self._has_room = self._loop.event(), self._loop.event()
        self._group = self._loop.task_group()
        self._spawn = await self._group.__aenter__()
        self._open = True
        try:
            if self._stream is not None:
                self._spawn(partial(self._read_stream, self._stream), self._context.copy())
            self._read_more_items()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        """Cancels the calls. A journal lets running ones finish, unless the block is cancelled."""
        self._open = False
        self._map.todo.clear()
        with self._on_exit:
            try:
                if (journal := self._map.journal) is not None:
                    presses = self._ctrl_c_presses
                    cancelled = kind is not None and issubclass(kind, self._loop.cancelled_error)
                    journal.leave(interrupted=presses() == 1)
                    if presses() or not cancelled:
                        await journal.wait_for_running(self._loop, give_up=lambda: presses() > 1)
            finally:
                await self._group.__aexit__(None, None, None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> EitherOutcome[Item, Value]:
        state = self._map
        if not self._open:
            raise TypeError("read the outcomes inside `async with guard.amap(...) as outcomes:`")
        while not state.ready and state.must_wait():
            if self._has_outcome.is_set():
                self._has_outcome = self._loop.event()
            await self._has_outcome.wait()
        try:
            outcome = state.take()
        except StopIteration:
            raise StopAsyncIteration from None
        # Reading many items at a time is much quicker, as long as no worker runs out.
        if state.room >= state.width or len(state.todo) <= state.width:
            self._read_more_items()
        return outcome

    def stop(self) -> None:
        """Starts no new item. The running ones finish, and their outcomes are still delivered."""
        self._map.stop()
        if self._open:
            self._has_outcome.set()

    def _awaited(self) -> list[object]:
        """The tasks for which the reader of the outcomes waits, for the search for deadlocks."""
        state = self._map
        more_input = self._stream is not None and state.reading and state.room
        return list(self._workers) if state.must_wait() and not more_input else []

    def _read_more_items(self) -> None:
        """Reads input, or lets the task that reads an async input go on, and starts a worker."""
        state = self._map
        if self._items is None:
            self._has_room.set()
        elif state.reading:
            state.read(self._items, state.room)
        if not self._starting:
            self._add_worker()

    async def _read_stream(self, stream: AsyncIterable[Item]) -> None:
        state, failure = self._map, None
        with self._passing_errors_to_reader():
            try:
                async for item in stream:
                    state.add(item)
                    if self.stopped:
                        self.stop()
                        break
                    self._read_more_items()
                    while not state.room and self._open:
                        self._has_room = self._loop.event()
                        await self._has_room.wait()
                    if not self._open or self.stopped:
                        break
            except (Exception, self._loop.cancelled_error) as error:
                failure = error
            state.stop_reading(failure)
            self._has_outcome.set()

    def _add_worker(self) -> None:
        if self._open and self._map.try_add_worker():
            self._starting += 1
            self._spawn(self._work, self._context.copy())

    @contextmanager
    def _passing_errors_to_reader(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._map.fatal = self._map.fatal or error
            self._has_outcome.set()

    @contextmanager
    def _as_worker(self) -> Iterator[None]:
        self._workers.add(task := self._loop.current_task())
        try:
            yield
        finally:
            self._workers.discard(task)

    def _adjust_active(self, change: int) -> None:
        if self._map.replace_sleepers:
            self._map.active += change
            self._add_worker()

    def _context_is_clean(self) -> bool:
        """Whether the last item left the worker's context unchanged, so the next may use it."""
        try:
            return copy_context() == self._context
        except Exception:  # a changed value that cannot be compared, such as an array
            return False

    async def _work(self) -> None:
        state, loop, cancelled_error = self._map, self._loop, self._loop.cancelled_error
        self._starting -= 1
        with self._passing_errors_to_reader(), self._as_worker():
            entry = state.next_entry()
            # Each new worker adds two more, so that items which never wait cost no idle tasks.
            self._add_worker()
            self._add_worker()
            while entry is not None:
                outcome = await self._run_item(entry, loop)
                if not state.ready:
                    self._has_outcome.set()
                if outcome is None:
                    state.skip(*entry)
                    return
                state.finish(outcome)
                cancelled = outcome.error is not None and isinstance(outcome.error, cancelled_error)
                if cancelled or not self._context_is_clean():
                    state.active -= 1  # the next item gets a fresh task
                    self._add_worker()
                    return
                entry = state.next_entry()

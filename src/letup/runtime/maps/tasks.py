"""`Guard.amap`: a batch run by tasks of asyncio or trio."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from contextvars import copy_context
from functools import partial
from typing import Self

from letup.runtime.backends.cancel_token import Cancelled
from letup.runtime.backends.detect import async_backend
from letup.runtime.calls.drivers import arun
from letup.runtime.calls.execution import Execution
from letup.runtime.calls.nesting import is_fatal
from letup.runtime.calls.options import CallOptions
from letup.runtime.maps.state import (
    EitherOutcome,
    Item,
    JournalPath,
    MapState,
    Outcome,
    StoppableMap,
    Value,
    WorkerHooks,
)
from letup.runtime.state import GuardState


class TaskMap(StoppableMap[Item, Value]):
    """The outcomes, to be read with `async for` inside `async with`."""

    def __init__(
        self,
        guard: GuardState,
        options: CallOptions,
        fn: Callable[[Item], Awaitable[Value]],
        items: Iterable[Item] | AsyncIterable[Item],
        ordered: bool,
        journal: JournalPath,
    ) -> None:
        self._guard, self._options, self._fn = guard, options, fn
        self._map, self._journal_path = MapState(guard, options, ordered), journal
        self._hooks = WorkerHooks(self._adjust_active, self.stop, self._map.stop_token)
        self._stream = items if isinstance(items, AsyncIterable) else None
        self._items = None if isinstance(items, AsyncIterable) else iter(items)
        self._starting = 0
        self._open = False

    async def __aenter__(self) -> Self:
        self._loop, self._context = async_backend(), copy_context()
        self._map.open_journal(self._journal_path)
        self._has_outcome, self._has_room = self._loop.event(), self._loop.event()
        self._group = self._loop.task_group()
        self._spawn = await self._group.__aenter__()
        self._open = True
        try:
            if self._stream is not None:
                self._start(partial(self._read_stream, self._stream))
            self._read_more_items()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        self._map.todo.clear()
        try:
            await self._group.__aexit__(None, None, None)
        finally:
            self._map.close_journal()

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
            self._start(self._work)

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await work()
            except BaseException as error:
                self._map.fatal = self._map.fatal or error
                self._has_outcome.set()

        self._spawn(run, self._context.copy())

    def _adjust_active(self, change: int) -> None:
        if self._map.replace_sleepers:
            self._map.active += change
            self._add_worker()

    def _context_is_clean(self) -> bool:
        """A worker's items share its context, and one must not see the variables of the last."""
        try:
            return copy_context() == self._context
        except Exception:  # a changed value that cannot be compared, such as an array
            return False

    def _skip(self, index: int, item: Item) -> None:
        if self._map.journal:
            self._map.journal.forget(index)
        self._map.skip(index, item)
        self._has_outcome.set()

    async def _work(self) -> None:
        state, loop, fn, hooks = self._map, self._loop, self._fn, self._hooks
        guard, options, journal = self._guard, self._options, state.journal
        self._starting -= 1
        job = state.next_job()
        # Each new worker adds two more, so that items which never wait cost no idle tasks.
        self._add_worker()
        self._add_worker()
        while job is not None:
            index, item = job
            if journal and (saved := self._saved(journal, index, item)):
                self._has_outcome.set()
                state.finish(saved)
                job = state.next_job()
                continue
            if journal and journal.error:
                self._skip(index, item)
                return
            execution, value, failure = Execution(guard, options, loop, fn, hooks), None, None
            try:
                value = await arun(execution, fn, (item,), {})
            except (Exception, loop.cancelled_error) as error:
                failure = error
                if is_fatal(error):
                    self.stop()
            except Cancelled as cancelled_wait:
                if cancelled_wait.token is not state.stop_token:
                    raise
                self._skip(index, item)
                return
            if not state.ready:
                self._has_outcome.set()
            outcome = Outcome(item, index, value, failure, execution.call.attempts)
            cancelled = failure is not None and isinstance(failure, loop.cancelled_error)
            if journal and not (cancelled and outcome.attempts):  # that one stays in progress
                self._save(journal, outcome, execution.call)
            state.finish(outcome)
            if cancelled or not self._context_is_clean():
                state.active -= 1  # the next item gets a fresh task
                self._add_worker()
                return
            job = state.next_job()

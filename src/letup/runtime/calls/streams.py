"""`Guard.stream` and `Guard.astream`: one call that delivers many items.

An attempt opens the stream, and holds its permit until it fails or the consumer's block ends. Its
scope and its timeout apply only while it opens or reads, so they never reach the consumer's code.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from math import inf
from typing import Any, Generic, Self, TypeVar

from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, Failure, Verdict
from letup.errors import DeadlineExceeded, quoted
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.detect import async_backend
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.calls import reports
from letup.runtime.calls.attempt_scope import ConsumerScope
from letup.runtime.calls.callables import not_callable
from letup.runtime.calls.guarded_call import Execution
from letup.runtime.calls.hooks import Hooks
from letup.runtime.calls.options import CallOptions
from letup.runtime.calls.stream_sources import END, Source, open_source
from letup.runtime.classify import OutcomeClassifier, before_first_item
from letup.runtime.scope import innermost
from letup.runtime.state import GuardState

Item = TypeVar("Item")


class _StreamHooks(Hooks):
    """Allows a retry only where it cannot repeat an item.

    Attributes:
        rejected: The verdict on an item or a response that turned out to be a failure.
    """

    holds_slot = True

    def __init__(self, resumable: bool) -> None:
        self.resumable, self.delivered = resumable, False
        self.rejected: Verdict = None

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        token = before_first_item.set(not self.delivered)
        try:
            return classifier.error(outcome) if raised else self.rejected
        finally:
            before_first_item.reset(token)

    def continues(self) -> bool:
        return self.delivered and self.resumable

    def stop_reason(self) -> StopReason | None:
        return StopReason.NO_RESUME if self.delivered and not self.resumable else None


class _StreamExecution(Execution):
    """The call behind a stream, for a task of `loop`, or for a thread if that is `None`."""

    _hooks: _StreamHooks

    def __init__(
        self,
        state: GuardState,
        options: CallOptions,
        loop: LoopBackend | None,
        fn: Callable[..., Any],
        resume: Callable[[Any], Any] | None,
    ) -> None:
        super().__init__(state, options, loop, fn, _StreamHooks(resume is not None))
        self._open, self._resume = fn, resume
        self._opened = AsyncExitStack()
        self._source: Source | None = None
        self._last_item: Any = None
        self._consumer = ConsumerScope(self._parent)
        self._guarded = True  # false once the items come from the fallback
        self._ended = self._broken = False

    async def enter(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.prepare(args, kwargs)
        await self._advance(read=False)
        self._token = innermost.set(self._consumer)

    async def read(self) -> Any:
        """The next item, or `END`."""
        if self._broken or not self._consumer.open:
            raise RuntimeError("this stream has failed or is closed, and has no more items")
        item = END if self._ended else await self._advance(read=True)
        self._ended = item is END
        return item

    async def exit(self) -> None:
        """The consumer's own error, or its leaving early, says nothing against the service."""
        self._consumer.open = False
        with suppress(ValueError):  # closed from another context, as an abandoned generator is
            innermost.reset(self._token)
        try:
            await self._opened.aclose()
        finally:
            self._end_attempt(None)
            self._release_nowait(SUCCESS if self._hooks.delivered or self._ended else None)

    async def _advance(self, read: bool) -> Any:
        try:
            if self._guarded:
                try:
                    return await self._retry_until_done(read)
                except BaseException as error:
                    self.abort()
                    if self._hooks.delivered or not self.has_fallback(error):
                        raise
                    self._guarded = False
                    result = await self.fall_back(error)
                self._source = await open_source(result, self._opened, self._loop is None)
            assert self._source is not None
            return await self._source.read() if read else None
        except BaseException:
            self._broken = True
            raise

    async def _retry_until_done(self, read: bool) -> Any:
        while True:
            if self._source is None and not self.try_begin():
                await self.begin()
            try:
                outcome = await self._open_and_read(read)
            except BaseException as error:
                timed_out = self._leave_scope(error)
                await self._close_failed()
                if not await self.failed(error, timed_out):
                    raise
            else:
                self._leave_scope(None)
                if not isinstance(self._hooks.rejected, Failure):
                    return outcome
                await self._close_failed()
                await self.returned(outcome)
            await self.backoff()

    async def _open_and_read(self, read: bool) -> Any:
        """Returns an item, or else the response or item that `rejected` is the verdict on."""
        hooks, classifier = self._hooks, self._state.classifier
        hooks.rejected = None
        if self._source is None:
            self._consumer.attempt = self._scope
            if hooks.delivered and self._resume is not None:
                result = self._resume(self._last_item)
            else:
                result = self._open(*self.arguments[0], **self.arguments[1])
            self._source = await open_source(result, self._opened, self._loop is None)
            hooks.rejected = classifier.response(self._source.opened)
            if hooks.rejected or not read:
                return self._source.opened
        else:
            self._enter_scope()
        if (item := await self._source.read()) is not END:
            hooks.rejected = classifier.result(item)
            if not hooks.rejected:
                hooks.delivered, self._last_item = True, item
                self.call.reset()
        return item

    def _enter_scope(self) -> None:
        call, scope, clock = self.call, self._scope, self._state.clock
        assert scope is not None
        call.restart_timeout(clock.time())
        scope.expires, scope.token = call.expires, innermost.set(scope)
        scope.may_prepay = not self._hooks.delivered  # a generator opens in its first read
        if clock.time() >= call.deadline:
            error = DeadlineExceeded("the deadline passed between two reads")
            error._expired = call.deadline
            raise error
        if self._loop is not None and (call.policy.timeout or call.deadline < inf):
            scope.timeout = self._loop.start_timeout(call.expires, clock)

    def _leave_scope(self, error: BaseException | None) -> bool:
        """Returns True if `error` is the cancellation of this read's timeout."""
        scope = self._scope
        assert scope is not None
        assert scope.token is not None
        with suppress(ValueError):  # closed from another context, as an abandoned task is
            innermost.reset(scope.token)
        scope.token = None
        if self._loop is None and error is None:
            reports.warn_of_overrun(self._state, self._fn, scope)
        return self.stop_timeout(error)

    async def _close_failed(self) -> None:
        self._source = None
        with suppress(Exception):  # it must not hide the failure
            await self._opened.aclose()


class _Stream:
    """What the two kinds of stream share. Each is entered once."""

    def __init__(
        self,
        state: GuardState,
        options: CallOptions,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        resume: Callable[[Any], Any] | None,
    ) -> None:
        if not callable(fn):
            raise not_callable(fn)
        if resume is not None and not callable(resume):
            raise TypeError(f"resume is {quoted(resume)}: give a function of the last item")
        self._state, self._options, self._fn, self._resume = state, options, fn, resume
        self._arguments = args, kwargs
        self._execution: _StreamExecution | None = None

    async def _enter(self, loop: LoopBackend | None) -> None:
        if self._execution is not None:
            raise RuntimeError("a stream is entered once; the guard gives a new one for each call")
        self._execution = _StreamExecution(self._state, self._options, loop, self._fn, self._resume)
        await self._execution.enter(*self._arguments)

    def _entered(self) -> _StreamExecution:
        if self._execution is None:
            raise TypeError("read the items inside the stream's `with` or `async with` block")
        return self._execution


class Stream(_Stream, Generic[Item]):
    """The items, to be read with `for` inside `with`."""

    def __enter__(self) -> Self:
        run_sync(self._enter(None))
        return self

    def __exit__(self, *_: object) -> None:
        run_sync(self._entered().exit())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        item: Item = run_sync(self._entered().read())
        if item is END:
            raise StopIteration
        return item


class AsyncStream(_Stream, Generic[Item]):
    """The items, to be read with `async for` inside `async with`."""

    async def __aenter__(self) -> Self:
        await self._enter(async_backend())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._entered().exit()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        item: Item = await self._entered().read()
        if item is END:
            raise StopAsyncIteration
        return item

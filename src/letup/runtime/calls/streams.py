"""`Guard.stream` and `Guard.astream`: one call that delivers many items.

An attempt opens the stream, and holds its permit until it fails or the consumer's block ends. Its
scope and its timeout apply only while it opens or reads, so they never reach the consumer's code.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from math import inf
from typing import Any, Generic, Self, TypeVar

from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, FailureVerdict, Verdict
from letup.errors import DeadlineExceeded, quoted
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.detect import async_backend
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.calls import reports
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.calls.attempt_scope import ConsumerScope
from letup.runtime.calls.callables import not_callable
from letup.runtime.calls.drivers import will_retry_error
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.hooks import Hooks
from letup.runtime.calls.options import CallOptions
from letup.runtime.calls.stream_sources import END, Source, open_source
from letup.runtime.classify import OutcomeClassifier, before_first_item
from letup.runtime.scope import innermost, time_limit
from letup.runtime.state import GuardState

Item = TypeVar("Item")


class _StreamHooks(Hooks):
    """Classifies a stream's failures, and allows a retry only where it cannot repeat an item.

    Attributes:
        delivered: Whether the consumer has had an item.
        rejected: The verdict on an item or a response that turned out to be a failure.
    """

    holds_slot = True

    def __init__(self, resumable: bool) -> None:
        self._resumable, self.delivered = resumable, False
        self.rejected: Verdict = None

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        token = before_first_item.set(not self.delivered)
        try:
            return classifier.error(outcome) if raised else self.rejected
        finally:
            before_first_item.reset(token)

    def resumes(self) -> bool:
        return self.delivered and self._resumable

    def stop_reason(self) -> StopReason | None:
        return StopReason.NO_RESUME if self.delivered and not self._resumable else None


class _StreamBase:
    """Reads the items of one call, and keeps its attempt open between the reads."""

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
        self._state, self._options, self._open, self._resume = state, options, fn, resume
        self._arguments, self._hooks = (args, kwargs), _StreamHooks(resume is not None)
        self._opened = AsyncExitStack()
        self._source: Source | None = None
        self._last_item: Any = None
        self._guarded = True  # false once the items come from the fallback
        self._entered = self._ended = self._broken = False

    async def _enter(self, loop: LoopBackend | None) -> None:
        if self._entered:
            raise RuntimeError("a stream is entered once; the guard gives a new one for each call")
        call = GuardedCall(
            self._state, self._options, loop, self._open, *self._arguments, self._hooks
        )
        call.prepare()
        self._call, self._attempt, self._entered = call, GuardedAttempt(call), True
        self._consumer = ConsumerScope(call.parent)
        await self._advance(read=False)
        self._token = innermost.set(self._consumer)

    async def _read(self) -> Any:
        """The next item, or `END`."""
        self._check_open()
        item = END if self._ended else await self._advance(read=True)
        self._ended = item is END
        return item

    async def _exit(self) -> None:
        """Closes the stream. The consumer's error or early exit is not held against the service."""
        self._consumer.open = False
        self._attempt.abandoned = True  # another task or thread may still be reading
        with suppress(ValueError):  # closed from another context, as an abandoned generator is
            innermost.reset(self._token)
        try:
            await self._opened.aclose()
        finally:
            self._attempt.release(SUCCESS if self._hooks.delivered or self._ended else None)

    def _check_open(self) -> None:
        if not self._entered:
            raise TypeError("read the items inside the stream's `with` or `async with` block")
        if self._broken or not self._consumer.open:
            raise RuntimeError("this stream has failed or is closed, and has no more items")

    async def _advance(self, read: bool) -> Any:
        call = self._call
        try:
            if self._guarded:
                try:
                    return await self._retry_until_done(read)
                except BaseException as error:
                    self._attempt.abort()
                    if self._hooks.delivered or not call.has_fallback(error):
                        raise
                    self._guarded = False
                    result = await call.fall_back(error)
                self._source = await open_source(result, self._opened, call.loop is None)
            assert self._source is not None
            return await self._source.read() if read else None
        except BaseException:
            self._broken = True
            raise

    async def _retry_until_done(self, read: bool) -> Any:
        call = self._call
        while True:
            attempt = self._attempt
            if self._source is None and not (attempt.try_acquire() or await attempt.acquire()):
                raise call.not_admitted(attempt.rejected)
            self._check_open()
            try:
                outcome = await self._open_and_read(read)
            except BaseException as error:
                await self._close_failed(error)
                if not await will_retry_error(call, attempt, error):
                    raise
            else:
                if not isinstance(self._hooks.rejected, FailureVerdict):
                    self._leave(None)
                    return outcome
                await self._close_failed(None)
                await attempt.finish(outcome, raised=False)
                await call.will_retry(attempt.take_failure())
            await call.backoff()
            self._attempt = GuardedAttempt(call)

    async def _open_and_read(self, read: bool) -> Any:
        """Returns an item, or else the response or item that `rejected` is the verdict on."""
        call, hooks, classifier = self._call, self._hooks, self._call.state.classifier
        hooks.rejected = None
        if self._source is None:
            self._consumer.attempt = self._attempt
            self._attempt.enter()
            if hooks.delivered and self._resume is not None:
                result = self._resume(self._last_item)
            else:
                result = self._open(*call.args, **call.kwargs)
            self._source = await open_source(result, self._opened, call.loop is None)
            hooks.rejected = classifier.response(self._source.opened)
            if hooks.rejected or not read:
                return self._source.opened
        else:
            self._enter_again()
        if (item := await self._source.read()) is not END:
            hooks.rejected = classifier.result(item)
            if not hooks.rejected:
                hooks.delivered, self._last_item = True, item
                call.reset()
        return item

    def _enter_again(self) -> None:
        """Gives the attempt its whole timeout for the next read."""
        call, attempt, now = self._call, self._attempt, self._call.state.clock.time()
        if call.parent is not None:
            call.inherit(time_limit(call.parent))
        call.restart_timeout(now)
        if now >= call.deadline:
            error = DeadlineExceeded("the deadline passed between two reads")
            error._expired = call.deadline
            raise error
        attempt.expires = call.expires
        attempt.may_prepay = not self._hooks.delivered  # a generator opens in its first read
        attempt.enter()

    def _leave(self, error: BaseException | None) -> None:
        """Lifts the attempt's scope and time limit, before code runs that is not its own."""
        call, attempt = self._call, self._attempt
        attempt.leave(error)
        attempt.note_holder(handle=id(self))
        if call.loop is None and error is None:
            reports.warn_of_overrun(call.state, call.fn, attempt)
        attempt.expires, attempt.may_prepay = inf, False

    async def _close_failed(self, error: BaseException | None) -> None:
        """Closes the stream of an attempt that failed."""
        self._leave(error)
        self._source = None
        with suppress(Exception):  # it must not hide the failure
            await self._opened.aclose()


class Stream(_StreamBase, Generic[Item]):
    """The items, to be read with `for` inside `with`."""

    def __enter__(self) -> Self:
        run_sync(self._enter(None))
        return self

    def __exit__(self, *_: object) -> None:
        run_sync(self._exit())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        item: Item = run_sync(self._read())
        if item is END:
            raise StopIteration
        return item


class AsyncStream(_StreamBase, Generic[Item]):
    """The items, to be read with `async for` inside `async with`."""

    async def __aenter__(self) -> Self:
        await self._enter(async_backend())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        item: Item = await self._read()
        if item is END:
            raise StopAsyncIteration
        return item

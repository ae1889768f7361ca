"""The part that a journal takes in an item's call: before each attempt, and after the last."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from inspect import isawaitable, unwrap
from math import inf
from typing import Any, Protocol, cast

from letup.core.call import Call, Fallback
from letup.errors import AttemptTimeout, DeadlineExceeded, InDoubt, InputError
from letup.runtime.backends import clocks
from letup.runtime.backends.base import Backend, run_sync
from letup.runtime.backends.cancel_token import Cancelled, CancelToken, cancelled_by
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls.callables import is_unfinished, not_async
from letup.runtime.maps.journal.functions import describe
from letup.runtime.maps.journal.records import ItemRecord, Key, MapJournal
from letup.runtime.maps.journal.values import Decoder, encode

_CANCELLED = "it was cancelled while it ran"
_UNCERTAIN = "its call failed after it may have had its effect"
_FELL_BACK = "it returned a value after a guard inside it had used a fallback"
_log = logging.getLogger("letup")


class _ValueOrError(Protocol):
    value: Any
    error: BaseException | None


class JournaledCalls:
    """The calls of one map that has a journal.

    Args:
        path, idempotent, adopt: As for `Guard.map`.
        fn: The map's function.
        stop_token: Is cancelled when the map stops in order.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        idempotent: bool,
        adopt: bool,
        fn: Callable[..., Any],
        stop_token: CancelToken,
    ) -> None:
        self.file = MapJournal(path, describe(fn), adopt)
        self.fn, self.idempotent, self.stop_token = fn, idempotent, stop_token
        self.decoder = Decoder()
        self.leaving = False
        self._entries: dict[int, tuple[Key, ItemRecord]] = {}
        self._added = 0
        self._active: set[JournaledCall] = set()
        self._wake: Callable[[], object] | None = None
        self._warned = False

    def add(self, item: Any) -> Any:
        """Looks up the input's next item, and returns it."""
        self._entries[self._added] = self.file.look_up(item, self._added)
        self._added += 1
        return item

    def call(self, index: int, backend: Backend) -> "JournaledCall":
        return JournaledCall(self, index, *self._entries.pop(index), backend)

    def began(self, call: "JournaledCall") -> None:
        self._active.add(call)
        call.cancel_if_waiting()

    def ended(self, call: "JournaledCall") -> None:
        self._active.discard(call)
        if self._wake:
            self._wake()

    def leave(self, interrupted: bool) -> None:
        """Ends the calls that wait for a permit or a retry. Those that are running go on."""
        self.leaving = True
        active = self._active.copy()
        for call in active:
            call.cancel_if_waiting()
        if interrupted and (running := sum(bool(call.running) for call in active)):
            _log.warning(
                "%s: waiting for the running items (%d); a second Ctrl-C leaves them in doubt",
                self.file.path,
                running,
            )

    async def wait_for_running(self, backend: Backend, give_up: Callable[[], bool]) -> None:
        """Waits until no call is left, or until `give_up` is true when one ends."""
        waiter = backend.waiter(clocks.current)
        self._wake = waiter.wake
        while self._active and not give_up():
            await waiter.wait(inf, "queue limit")

    def warn_of_unsaved(self, index: int, cause: str) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"letup: {self.file.path}: item {index} is done, but {cause}, so a rerun will not "
                "have its value. Return the data in it, such as response.json().",
                RuntimeWarning,
                stacklevel=1,
            )


class JournaledCall:
    """One item's call. It has a mark in the journal only while an attempt may be having an effect.

    So an item that waits for a permit or a retry at a crash is not in doubt.

    Attributes:
        token: Ends the call's waits when the map is left, but never while `fn` is `running`.
        running: How many copies of `fn` are running. A hedged attempt has two.
    """

    def __init__(
        self, calls: JournaledCalls, index: int, key: Key, record: ItemRecord, backend: Backend
    ) -> None:
        self._calls, self._journal, self._backend = calls, calls.file, backend
        self._index, self._key = index, key
        self._record = record
        """What the journal keeps if the call does not succeed. Only success removes a doubt."""
        self._returned = False
        """Whether the latest attempt has returned a value."""
        self.attempts = self.running = 0
        self.token = CancelToken()
        self._on_end = ExitStack()

    def saved(self) -> tuple[Any, Exception | None, int] | None:
        """The value, error and attempts from an earlier run. `None` means that it is called."""
        record, item = self._record, f"{self._journal.path}: item {self._index}"
        if record.value is None and (self._calls.idempotent or not record.doubt):
            return None
        if record.doubt:
            advice = "If it is safe to call again, map over it with idempotent=True"
            doubt = InDoubt(
                f"{item} is not called again: {record.doubt}. {advice}", record.attempts
            )
            return None, doubt, record.attempts
        try:
            return self._calls.decoder.decode(record.value or ""), None, record.attempts
        except Exception as error:
            failure = InputError(f"{item} is done, but its value cannot be loaded: {error}")
            failure.__cause__ = error
            return None, failure, record.attempts

    def begin(self) -> Callable[[Any], Any]:
        """Returns what to call: the map's function, after marking the item as started."""
        fn = self._calls.fn
        self._on_end.enter_context(cancelled_by(self.token))
        self._on_end.callback(self._calls.ended, self)
        self._calls.began(self)

        def attempt(item: Any) -> Any:
            run_sync(self._start())
            try:
                value = fn(item)
            except BaseException as error:
                self._raised(error)
                raise
            finally:
                self.running -= 1
            self._returned = not is_unfinished(fn, value)
            return value

        async def async_attempt(item: Any) -> Any:
            await self._start()
            try:
                work = fn(item)
                value = await work if isawaitable(work) else work
            except BaseException as error:
                self._raised(error)
                raise
            finally:
                self.running -= 1
            self._returned = True
            if not isawaitable(work):
                raise not_async(fn)
            return value

        return wraps(fn, updated=())(attempt if self._backend.blocking else async_attempt)

    def cancel_if_waiting(self) -> None:
        if self._calls.leaving and not (self.running or self._returned):
            self.token.cancel()

    def before_backoff(self) -> None:
        self._returned = False
        self._journal.end(self._key, self._record)
        self.cancel_if_waiting()

    def end(self, call: Call, outcome: _ValueOrError | None) -> bool:
        """Records how the call ended, and returns whether the journal can take further items."""
        with self._on_end:
            has_value = self._returned and call.stop is None  # its own, and not a fallback's
            if has_value and outcome and outcome.error is None:
                if call.inner_fallback is None:
                    self._record = self._with_value(outcome.value)
                else:
                    self._fell_back(call.inner_fallback, outcome.value)
            elif has_value or call.may_have_acted:
                self._doubt(_UNCERTAIN)
            self._journal.end(self._key, self._record)
        self.token.cancelled = False  # work that the item started may outlive it
        return self._journal.error is None

    async def _start(self) -> None:
        """Raises `Cancelled` if the attempt must not be made."""
        calls = self._calls
        if self.running:  # a hedge's second copy
            self.running += 1
            return
        # Virtual time would move on while a task waits for the disk.
        backend = THREADS if clocks.current.virtual else self._backend
        await self._journal.start(self._key, self.attempts + 1, backend)
        self.running += 1  # first, so that either `leave` sees this, or this sees `leaving`
        stopped = calls.stop_token.cancelled and not self.attempts
        if calls.leaving or stopped or self._journal.error:
            self.running -= 1
            raise Cancelled(self.token)
        self.attempts += 1

    def _raised(self, error: BaseException) -> None:
        timed_out = isinstance(error, AttemptTimeout | DeadlineExceeded) and error.attempts
        if timed_out or not isinstance(error, Exception):
            self._doubt(_CANCELLED)

    def _fell_back(self, fallback: Fallback, value: object) -> None:
        """Records an item with an inner fallback: failed if it gave that value, else in doubt."""
        is_decorated = unwrap(self._calls.fn) is unwrap(cast(Any, fallback.fn))
        if value is not fallback.value or (value is None and not is_decorated):
            self._doubt(_FELL_BACK)
        elif fallback.may_have_acted:
            self._doubt(_UNCERTAIN)
        else:
            self._raised(fallback.error)

    def _doubt(self, reason: str) -> None:
        self._record = ItemRecord(self.attempts, doubt=reason)

    def _with_value(self, value: object) -> ItemRecord:
        try:
            return ItemRecord(self.attempts, encode(value))
        except Exception as error:  # a user's class may raise anything
            cause = str(error) if isinstance(error, TypeError) else "it cannot be saved"
            self._calls.warn_of_unsaved(self._index, cause)
            return ItemRecord(self.attempts, doubt=f"it was done, but {cause}")

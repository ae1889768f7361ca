"""`Guard.map`: a batch run by threads."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Any, Self

from letup.runtime.backends.base import run_sync
from letup.runtime.backends.cancel_token import CancelToken, active_tokens
from letup.runtime.calls.effects import outer_attempt, this_thread
from letup.runtime.calls.options import CallOptions
from letup.runtime.maps.base import BaseMap, MapOptions
from letup.runtime.maps.state import EitherOutcome, Item, Value
from letup.runtime.state import GuardState


class ThreadMap(BaseMap[Item, Value]):
    """The outcomes, to be read with `for` inside `with`.

    The input is read by the thread that reads the outcomes, as a database cursor requires.

    A block in a generator may never be left, so the map is also closed as the process exits. The
    workers are daemon threads because Python waits for all others, a `ThreadPoolExecutor`'s too,
    before it runs exit handlers.
    """

    def __init__(
        self,
        guard: GuardState,
        options: CallOptions,
        fn: Callable[[Item], Value],
        items: Iterable[Item],
        own: MapOptions,
    ) -> None:
        super().__init__(guard, options, fn, own)
        self._items = iter(items)
        self._lock = threading.RLock()
        self._has_outcome = threading.Condition(self._lock)
        self._has_entry = threading.Condition(self._lock)
        self._threads: list[threading.Thread] = []
        self._idle = 0
        self._busy: set[int] = set()
        self._token = CancelToken()

    def __enter__(self) -> Self:
        self._open_journal()
        self._open, self._context = True, copy_context()
        self._context.run(active_tokens.set, (*active_tokens.get(), self._token))
        self._context.run(outer_attempt.set, this_thread.attempts)
        _open_maps.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        """Ends every wait at once. An attempt that is running cannot be stopped, and is awaited."""
        with self._lock:
            self._open = False
            self._map.todo.clear()
            self._has_entry.notify_all()
        try:
            if self._map.journal is not None:  # the waits inside a running item go on
                self._map.journal.leave(interrupted=kind is KeyboardInterrupt)
            elif self._map.unfinished:
                self._token.cancel()
            for thread in self._threads:
                thread.join()
            # A thread that an item started may outlive the map, and then its waits must go on.
            self._token.cancelled = False
        except BaseException:  # such as a second Ctrl-C
            self._token.cancel()
            raise
        finally:
            if self._map.journal is not None:
                self._map.journal.file.close()
            _open_maps.discard(self)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> EitherOutcome[Item, Value]:
        state = self._map
        if not self._open:
            raise TypeError("read the outcomes inside `with guard.map(...) as outcomes:`")
        # Two reads for each outcome keep the workers busy. More are made only while no outcome is
        # ready, since a slow input would delay it.
        reads = 0
        while state.room and state.reading and (reads < 2 or not state.ready):
            state.read(self._items, 1)  # outside the lock: the input may block
            self._adjust_active(0)  # wakes or starts a worker for the new item
            reads += 1
        with self._lock:
            if self.stopped:
                state.stop()  # again, for an item that was being read at the time
            while state.must_wait():
                self._has_outcome.wait()
            return state.take()

    def stop(self) -> None:
        """Starts no new item. The running ones finish, and their outcomes are still delivered."""
        with self._lock:
            self._map.stop()
            self._has_outcome.notify()

    def _awaited(self) -> list[int]:
        """The threads for which the reader of the outcomes waits, for the search for deadlocks."""
        return list(self._busy) if self._map.must_wait() else []

    def _adjust_active(self, change: int) -> None:
        with self._lock:
            if self._map.replace_sleepers:
                self._map.active += change
            if not (self._open and self._map.try_add_worker()):
                return
            if self._idle:
                self._idle -= 1
                self._has_entry.notify()
            else:
                thread = threading.Thread(target=self._work, name="letup map", daemon=True)
                thread.start()
                self._threads.append(thread)

    def _work(self) -> None:
        thread = threading.get_ident()
        try:
            while entry := self._wait_for_entry():
                self._busy.add(thread)
                outcome = self._context.copy().run(run_sync, self._run_item(entry, None))
                with self._lock:
                    self._busy.remove(thread)
                    if outcome is None:
                        self._map.skip(*entry)
                    else:
                        self._map.finish(outcome)
                    self._has_outcome.notify()
        except BaseException as error:
            with self._lock:
                self._map.fatal = self._map.fatal or error
                self._has_outcome.notify()

    def _wait_for_entry(self) -> tuple[int, Item] | None:
        with self._lock:
            while self._open:
                if entry := self._map.next_entry():
                    return entry
                self._idle += 1
                self._has_entry.wait()
        return None


_open_maps: set[ThreadMap[Any, Any]] = set()


@atexit.register
def _close_open_maps() -> None:
    for each in _open_maps.copy():
        each.__exit__()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_maps.clear)  # their threads are the parent's

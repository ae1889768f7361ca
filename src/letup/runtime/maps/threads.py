"""`Guard.map`: a batch run by threads."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Any, Self

from letup.runtime.backends.cancel_token import Cancelled, CancelToken, active_tokens
from letup.runtime.calls.drivers import run
from letup.runtime.calls.effects import outer_attempt, this_thread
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


class ThreadMap(StoppableMap[Item, Value]):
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
        ordered: bool,
        journal: JournalPath,
    ) -> None:
        self._guard, self._options, self._fn, self._items = guard, options, fn, iter(items)
        self._map, self._journal_path = MapState(guard, options, ordered), journal
        self._hooks = WorkerHooks(self._adjust_active, self.stop, self._map.stop_token)
        self._lock = threading.RLock()
        self._has_outcome = threading.Condition(self._lock)
        self._has_job = threading.Condition(self._lock)
        self._threads: list[threading.Thread] = []
        self._idle = 0
        self._token = CancelToken()
        self._open = False

    def __enter__(self) -> Self:
        self._map.open_journal(self._journal_path)
        self._open, self._context = True, copy_context()
        self._context.run(active_tokens.set, (*active_tokens.get(), self._token))
        self._context.run(outer_attempt.set, this_thread.attempts)
        _open_maps.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        """Ends every wait at once. An attempt that is running cannot be stopped, and is awaited."""
        with self._lock:
            self._open = False
            self._map.todo.clear()
            self._has_job.notify_all()
        # A thread that an item started may outlive the map, and then its waits must go on.
        if self._map.unfinished:
            self._token.cancel()
        for thread in self._threads:
            thread.join()
        self._token.cancelled = False
        self._map.close_journal()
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

    def _adjust_active(self, change: int) -> None:
        with self._lock:
            if self._map.replace_sleepers:
                self._map.active += change
            if not (self._open and self._map.try_add_worker()):
                return
            if self._idle:
                self._idle -= 1
                self._has_job.notify()
            else:
                thread = threading.Thread(target=self._work, name="letup map", daemon=True)
                thread.start()
                self._threads.append(thread)

    def _work(self) -> None:
        try:
            while job := self._wait_for_job():
                outcome = self._context.copy().run(self._call, *job)
                with self._lock:
                    if outcome is None:
                        self._map.skip(*job)
                    else:
                        self._map.finish(outcome)
                    self._has_outcome.notify()
        except BaseException as error:
            with self._lock:
                self._map.fatal = self._map.fatal or error
                self._has_outcome.notify()

    def _wait_for_job(self) -> tuple[int, Item] | None:
        with self._lock:
            while self._open:
                if job := self._map.next_job():
                    return job
                self._idle += 1
                self._has_job.wait()
        return None

    def _call(self, index: int, item: Item) -> Outcome[Item, Value] | None:
        """Returns `None` if the map was stopped while the item waited for its first permit."""
        journal = self._map.journal
        if journal and (saved := self._saved(journal, index, item)):
            return saved
        execution = Execution(self._guard, self._options, None, self._fn, self._hooks)
        stopped = journal and journal.error
        outcome = None if stopped else self._run(execution, index, item)
        if journal and outcome:
            self._save(journal, outcome, execution.call)
        elif journal:
            journal.forget(index)
        return outcome

    def _run(self, execution: Execution, index: int, item: Item) -> Outcome[Item, Value] | None:
        try:
            value = run(execution, self._fn, (item,), {})
        except Cancelled as cancelled:
            if cancelled.token is not self._map.stop_token:
                raise
            return None
        except Exception as error:
            if is_fatal(error):
                self.stop()
            return Outcome(item, index, None, error, execution.call.attempts)
        return Outcome(item, index, value, None, execution.call.attempts)


_open_maps: set[ThreadMap[Any, Any]] = set()


@atexit.register
def _close_open_maps() -> None:
    for each in _open_maps.copy():
        each.__exit__()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_maps.clear)  # their threads are the parent's

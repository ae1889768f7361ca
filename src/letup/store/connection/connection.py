"""A process's connection to one store, which all its guards on that store share."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from queue import Queue
from time import perf_counter
from typing import Any, TypeVar

from letup.store.connection.threads import IoThread, NoThread
from letup.store.storage import TIMEOUT, NoAnswer, Storage, Unavailable

Result = TypeVar("Result")

_MAX_REQUESTS = 16
_MAX_WAITS = 32
_MAX_ABANDONED = 64
_LAST_PART = 0.1


class StoreConnection:
    """A `Storage`, and the means to call it.

    Attributes:
        requests: Runs the calls that a store answers at once.
        waits: Runs those that wait for a release, so that they cannot hold up a request.
    """

    def __init__(self, storage: Storage, io: IoThread) -> None:
        self.storage, self.io = storage, io
        self.requests = CommandRunner(io, _MAX_REQUESTS)
        self.waits = CommandRunner(io, _MAX_WAITS)

    def run(self, command: Callable[[], Result]) -> Result:
        """Blocks until a command has run, for `TIMEOUT` at most. Raises `Unavailable`."""
        answers: Queue[Result | Unavailable] = Queue()
        self.io.call(partial(self.requests.submit, command, answers.put, probe=True))
        if isinstance(answer := answers.get(), Unavailable):
            raise answer
        return answer


@dataclass(eq=False, slots=True)
class _TimedCall:
    """A blocking call. Once it runs, its time is up at `due`, in two parts."""

    run: Callable[[], object]
    on_done: Callable[[Any], object]
    due: float = inf
    in_last_part: bool = False

    def result(self) -> object:
        """Makes the call, and returns its result or an `Unavailable`."""
        try:
            return self.run()
        except Unavailable as failure:
            return failure.with_traceback(None)
        except Exception as error:  # only its type is shown, as its text may hold a password
            return Unavailable(type(error).__name__, misconfigured=True)


class CommandRunner:
    """Runs up to `most` blocking calls at once, each within `TIMEOUT`, whatever the store does.

    After a timeout, commands fail at once, so that a frozen store delays only those that were
    under way. Probes are still sent, one at a time, and the first answer ends that state.

    Only the I/O thread may use it.
    """

    def __init__(self, io: IoThread, most: int) -> None:
        self._io, self._most = io, most
        self._queued: deque[_TimedCall] = deque()
        self._running: set[_TimedCall] = set()
        self._abandoned = 0  # a timeout cannot stop a worker
        self._fail_fast_until = -inf
        self._watching = False

    def submit(
        self,
        run: Callable[[], Result],
        on_done: Callable[[Result | Unavailable], object],
        probe: bool = False,
    ) -> None:
        """Calls `on_done` later with the result of `run`, or with the reason why there is none."""
        frozen = perf_counter() < self._fail_fast_until and (self._running or not probe)
        if frozen or self._abandoned >= _MAX_ABANDONED:
            self._io.call(partial(on_done, NoAnswer()))
        else:
            self._queued.append(_TimedCall(run, on_done))
            self._start_queued()

    def _start_queued(self) -> None:
        while self._queued and len(self._running) < self._most:
            command = self._queued.popleft()
            try:
                self._io.run_on_worker(command.result, partial(self._on_result, command))
            except NoThread as failure:
                self._io.call(partial(command.on_done, failure))
                continue
            command.due = perf_counter() + TIMEOUT - _LAST_PART
            self._running.add(command)
            if not self._watching:
                self._watching = True
                self._io.call_at(command.due, self._watch)

    def _on_result(self, command: _TimedCall, result: object) -> None:
        if command in self._running:
            self._finish(command, result)
        else:
            self._abandoned -= 1

    def _finish(self, command: _TimedCall, result: object) -> None:
        self._running.remove(command)
        timed_out = isinstance(result, NoAnswer)
        self._fail_fast_until = perf_counter() + 2 * TIMEOUT if timed_out else -inf
        while timed_out and self._queued:
            self._io.call(partial(self._queued.popleft().on_done, result))
        self._start_queued()
        command.on_done(result)

    def _watch(self) -> None:
        """Abandons the commands whose time is up.

        If this whole process stalls, as under a debugger, the last part of a command's time still
        lets its worker read an answer that has already arrived.
        """
        now = perf_counter()
        for command in [command for command in self._running if command.due <= now]:
            if command.in_last_part:
                self._abandoned += 1
                self._finish(command, NoAnswer())
            else:
                command.due, command.in_last_part = now + _LAST_PART, True
        self._watching = bool(self._running)
        if self._watching:
            self._io.call_at(min(command.due for command in self._running), self._watch)

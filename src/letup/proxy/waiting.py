"""Makes callers take turns at a guard, and bounds how many requests wait, and for how long.

A guard serves its queue in order of arrival. So each caller has a line of its own here, from which
only a few requests at a time go on to that queue.

A caller is a credential, an address and a User-Agent. Two runs of one program have those in common.
But a batch opens its connections together, and then keeps them. So a connection that comes well
after those of a long line begins a new line.
"""

import asyncio
from collections.abc import Hashable
from enum import Enum, auto
from time import perf_counter
from weakref import WeakKeyDictionary

from letup.proxy.limits import CredentialLimit

_TURNS = 4
_TURNS_WITH_STORE = 16  # a caller gets at most this many permits in each round trip to it
_LONG_LINE = 50
_WELL_AFTER = 0.25  # seconds


class Dismissal(Enum):
    """Why a request waits no longer."""

    MAX_WAIT = auto()
    QUEUE_FULL = auto()
    STOPPING = auto()


class _CallerLine:
    """One caller's requests that have not been sent yet, oldest first."""

    def __init__(self, caller: Hashable, turns: int) -> None:
        self.caller, self.last_joined = caller, 0.0
        self.requests: dict[WaitingRequest, None] = {}
        self.turns = asyncio.Semaphore(turns)


class WaitingRequest:
    """One request's waits: in its line, in the guard's queue, and before each retry.

    They are all inside `scope`, which raises `TimeoutError` if the request is dismissed.
    """

    def __init__(self, queue: "RequestQueue", limit: CredentialLimit, start_by: float) -> None:
        self.queue, self.limit, self.start_by = queue, limit, start_by
        self.scope = asyncio.timeout(None)
        self.dismissal = Dismissal.MAX_WAIT
        self.line: _CallerLine | None = None
        self._turn_from: asyncio.Semaphore | None = None

    async def take_turn(self, connection: object, caller: Hashable) -> None:
        """Joins the caller's line, and returns once the request may go on to the guard."""
        line = self.queue.join(self, connection, (self.limit, caller))
        if line.turns.locked():
            async with asyncio.timeout(self.start_by - perf_counter()):
                await line.turns.acquire()
        else:
            await line.turns.acquire()
        self._turn_from = line.turns

    def wait(self) -> None:
        """Counts the request as waiting."""
        self.queue.waiting.add(self)
        self.limit.waiting += 1

    def leave(self) -> None:
        """Ends the wait, if there is one, and passes the turn on."""
        if self in self.queue.waiting:
            self.queue.waiting.remove(self)
            self.limit.waiting -= 1
        if (line := self.line) is not None:
            self.line = None
            self.queue.leave_line(self, line)
        if (turns := self._turn_from) is not None:  # it may have come just after a dismissal
            self._turn_from = None
            turns.release()

    def dismiss(self, dismissal: Dismissal) -> None:
        self.dismissal = dismissal
        self.leave()
        self.scope.reschedule(0)


class RequestQueue:
    """All the requests that wait. There are at most `bound`, but for those that wait to retry."""

    def __init__(self, bound: int, has_store: bool) -> None:
        self._turns = _TURNS_WITH_STORE if has_store else _TURNS
        self.bound, self.stopping = bound, False
        self.waiting: set[WaitingRequest] = set()
        self._lines: dict[Hashable, list[_CallerLine]] = {}
        self._by_connection: WeakKeyDictionary[object, _CallerLine] = WeakKeyDictionary()

    def join(self, waiter: WaitingRequest, connection: object, caller: Hashable) -> _CallerLine:
        """Puts a request in its line. Raises `TimeoutError` if it is dismissed at once."""
        if self.stopping:
            waiter.dismissal = Dismissal.STOPPING
            raise TimeoutError
        line = self._by_connection.get(connection)
        if line is None or not line.requests or line.caller != caller:
            line = self._by_connection[connection] = self._line_for(caller)
        if len(self.waiting) >= self.bound:
            # The longest line gives way, so that a batch cannot keep other callers out.
            lines = (it for lines in self._lines.values() for it in lines)
            longest = max(lines, key=lambda it: len(it.requests), default=line)
            if len(longest.requests) <= len(line.requests) + 1:
                waiter.dismissal = Dismissal.QUEUE_FULL
                raise TimeoutError
            next(reversed(longest.requests)).dismiss(Dismissal.QUEUE_FULL)
        if not line.requests:
            self._lines.setdefault(caller, []).append(line)
        waiter.line, line.requests[waiter] = line, None
        waiter.wait()
        return line

    def leave_line(self, waiter: WaitingRequest, line: _CallerLine) -> None:
        del line.requests[waiter]
        if not line.requests:
            self._lines[line.caller].remove(line)
            if not self._lines[line.caller]:
                del self._lines[line.caller]

    def stop(self) -> None:
        """Dismisses the requests that wait, and any that come later."""
        self.stopping = True
        for waiter in list(self.waiting):
            waiter.dismiss(Dismissal.STOPPING)

    def _line_for(self, caller: Hashable) -> _CallerLine:
        now, lines = perf_counter(), self._lines.get(caller)
        line = lines[-1] if lines else _CallerLine(caller, self._turns)
        if len(line.requests) >= _LONG_LINE and now > line.last_joined + _WELL_AFTER:
            line = _CallerLine(caller, self._turns)
        line.last_joined = now
        return line

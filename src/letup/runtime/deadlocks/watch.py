"""Watches the waits for slots from a thread, which runs only while there are any.

An attempt that is blocked until a wait ends makes no use of its slot, and lends it as it would to a
nested attempt. An open stream, a response and a `Limiter` block are using theirs. If those are all
that a stuck wait could get, it raises `Deadlock`.
"""

import _thread
import gc
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol
from weakref import ref

from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.limits.wait_queue import NEXT
from letup.errors import Deadlock
from letup.runtime.backends.base import Backend
from letup.runtime.backends.cancel_token import Cancelled, cancelled_by
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.deadlocks.graph import (
    HolderFields,
    Runner,
    SlotHolder,
    SlotWait,
    WaitGraph,
    runner_of,
)
from letup.runtime.deadlocks.stacks import reading_stacks
from letup.runtime.deadlocks.stalls import Stalls

PATIENCE = 2.0
"""The seconds for which a deadlock must last before it is an error. A timeout may end it first."""

_SOONEST_LOOK, _FIRST_LOOK, _LATEST_LOOK = 0.001, 0.05, 0.5
"""The seconds between looks. They start short after a wait was ended, as the next may be stuck."""
_MOST_LOAD = 0.05
"""The share of a processor that may go to looks which end no wait."""

holders: dict[Permit, HolderFields] = {}
"""The holders of all guards' slots."""

Holders = Callable[[], Iterable[HolderFields]]


class _Acquirable(Protocol):
    """The part of a `LimiterBackend` that a wait uses."""

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> Permit | Rejected | None: ...

    def release_nowait(self, permit: Permit, verdict: None) -> object: ...


def this_runner(loop: LoopBackend | None) -> Runner:
    """The `runner` of a holder. A task that is abandoned must be collected, to free its slot."""
    task = None if loop is None else loop.current_task()
    return threading.get_ident() if task is None else ref(task)


async def watched_acquire(
    limiter: _Acquirable,
    backend: Backend,
    demand: Demand,
    deadline: float,
    name: str,
    call: object = None,
    own: Holders = tuple,
) -> Permit | Rejected | None:
    """Runs `limiter.acquire`, and has the watcher end a wait that could otherwise never end.

    A guard passes its `call`. A `Limiter` keeps its holders itself, and `own` lists them.

    Raises:
        Deadlock: The wait could never end. The message calls the limiter `name`.
    """
    runner = backend.current_task()
    wait, watcher = SlotWait(limiter, runner, demand.parent, name, call), _watcher
    key = ref(wait)
    answer: Permit | Rejected | None = None
    try:
        watcher.waits[key] = own
        if not watcher.running:
            watcher.start()
        while True:
            try:
                with cancelled_by(wait):
                    answer = await limiter.acquire(backend, demand, deadline)
                break
            except Cancelled as cancelled:
                if cancelled.token is not wait:
                    raise
            if wait.error is not None:
                raise Deadlock(f"{name}: this wait for a slot can never end. {wait.error}")
            demand = demand._replace(parent=wait.parent, priority=NEXT)
            wait.cancelled = False
        del watcher.waits[key]
    except BaseException:  # which a signal handler may raise even after the grant
        watcher.waits.pop(key, None)
        if isinstance(answer, Permit):
            limiter.release_nowait(answer, None)
        raise
    return answer


class _Standstill:
    """A full limiter's holders and what they wait for, which have stayed in one `state`."""

    def __init__(self, state: object) -> None:
        self.state, self._since = state, time.monotonic()
        self._next_search, self._empty_searches = PATIENCE / 2, 0

    @property
    def age(self) -> float:
        return time.monotonic() - self._since

    def is_unclosable(self, graph: WaitGraph, stuck: set[Any] | None) -> bool:
        """Whether nobody can close its streams and responses. It collects those that were dropped.

        A search can miss an object that is passed on or closed meanwhile. So two searches must find
        no runner that could close one, and then the next look must find that nothing has changed.
        """
        if self._empty_searches == 2:
            self._empty_searches = 1  # the wait that now ends may free a runner that can close them
            return True
        # If a holder can still run, the collection is only a precaution, and comes later.
        if self.age < self._next_search * (1 if stuck else 5):
            return False
        found_none = stuck is not None and graph.is_out_of_reach(stuck)
        self._empty_searches = self._empty_searches + 1 if found_none else 0
        if self._empty_searches < 2:
            self._next_search *= 2
        if found_none or stuck is None:
            gc.collect()  # a response that was dropped in a reference cycle frees its slot only so
        return False


class _Watcher:
    """Looks at the waits of this process again and again. Its time is always real."""

    def __init__(self) -> None:
        self.waits: dict[ref[SlotWait], Holders] = {}
        self._lock, self.running = threading.RLock(), False
        self._standstills: dict[object, _Standstill] = {}
        self._stalls = Stalls()

    def start(self) -> None:
        """Starts the thread, unless it is running."""
        with self._lock:
            if not self.running:
                # Not a `Thread`, which a virtual clock would take for the program's, and wait for.
                with suppress(RuntimeError):  # there are no threads, or Python is shutting down
                    _thread.start_new_thread(self._run, ())
                    self.running = True

    def _run(self) -> None:
        pause, took = _FIRST_LOOK, 0.0
        try:
            # It lingers after a wait was ended, so that it is quick to end the next.
            while self.waits or pause <= _FIRST_LOOK:
                time.sleep(pause if pause < _FIRST_LOOK else max(pause, took / _MOST_LOAD))
                pause, began = min(pause * 1.25, _LATEST_LOOK), time.thread_time()
                # Something changed while it was read, or a library's private names are others.
                with suppress(RuntimeError, LookupError, AttributeError), reading_stacks():
                    if self.waits and self._look():
                        pause = _SOONEST_LOOK
                took = time.thread_time() - began
        finally:
            with self._lock:
                self._standstills, self._stalls, self.running = {}, Stalls(), False
        if self.waits:  # one began just now
            self.start()

    def _look(self) -> bool:
        """Ends the waits that need it, and returns whether there were any."""
        waits = self.waits.copy()
        every = [*holders.copy().values(), *(it for own in set(waits.values()) for it in own())]
        graph = WaitGraph(filter(None, [wait() for wait in waits]), map(SlotHolder._make, every))
        asked = {limiter for wait in graph.waits.values() for limiter in wait.limiters}
        limiters = [it for it in graph.holders if it in asked and graph.size(it)]
        before, self._standstills = self._standstills, {}
        if sum(_lend_to_own_waits(graph, limiter) for limiter in limiters):
            return True
        self._stalls.look(graph, full := list(filter(graph.is_full, limiters)))
        for limiter in full:
            stuck = graph.stuck_with(limiter)
            state = graph.state_of(stuck or {limiter})
            if (last := before.get(limiter)) is None or last.state != state:
                self._standstills[limiter] = _Standstill(state)
                continue
            self._standstills[limiter] = last
            # Stacks are read one by one, so only two looks that agree show a single moment.
            if _end_standstill(graph, limiter, stuck, last):
                return True
        return False


def _lend_to_own_waits(graph: WaitGraph, limiter: object) -> bool:
    """Lends the slot of each attempt that is blocked until one wait ends to that very wait."""
    lent = False
    for holder in graph.lenders(limiter):
        wait = graph.only_wait_of(holder)
        if wait and not wait.cancelled and graph.would_serve(holder, wait):
            wait.borrow(holder.permit)
            lent = True
    return lent


def _end_standstill(
    graph: WaitGraph, limiter: object, stuck: set[Any] | None, standstill: _Standstill
) -> bool:
    """Ends one wait of a limiter that is `stuck`, if it is time, and returns whether it did."""
    if graph.handles_in(stuck or [limiter]) and not standstill.is_unclosable(graph, stuck):
        return False
    if stuck is None or (wait := _wait_to_end(graph, limiter, stuck)) is None:
        return False
    # While the borrower runs, the rest stay stuck. So the lender cannot go on, and use its slot.
    for holder in (it for each in wait.limiters for it in graph.lenders(each)):
        if graph.would_serve(holder, wait):
            if is_stuck := graph.stuck_with(runner_of(holder), stuck.__contains__) is not None:
                wait.borrow(holder.permit)
            return is_stuck
    if is_due := standstill.age >= PATIENCE:
        wait.fail(_cause(graph, limiter, stuck))
    return is_due


def _wait_to_end(graph: WaitGraph, limiter: object, stuck: set[Any]) -> SlotWait | None:
    """The wait that completed the deadlock, if it is this limiter's. The others are served later.

    If no holder leads to a wait, the slots are held by responses that a waiting runner has.
    """
    waits = [wait for wait in graph.waits.values() if wait.runner in stuck][-1:]
    if not waits and graph.handles_in([limiter]):
        waits = list(graph.waits.values())
    return next((wait for wait in reversed(waits) if graph.blocker(wait) is limiter), None)


def _cause(graph: WaitGraph, limiter: object, stuck: set[Any]) -> str:
    size = graph.size(limiter)
    slots = "Its one slot is" if size == 1 else f"All its {size} slots are"
    if graph.handles_in([limiter]):
        return (
            f"{slots} held by an open stream or response, and the only code that could close one "
            "is itself waiting for a slot. Close it before this call, or raise concurrency."
        )
    if any(map(graph.stacks.signal_wait, stuck)):
        return (
            f"{slots} held by code that waits for a queue or an event, which only waiting calls "
            "could fill or set. Do that after the guarded call returns, or raise concurrency."
        )
    return (
        f"{slots} held by code that is itself waiting for a slot. Do not enter a Limiter inside "
        "its own block, and nest different limiters in the same order everywhere."
    )


_watcher = _Watcher()


def _after_fork() -> None:
    global _watcher
    _watcher = _Watcher()
    holders.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""Reads from the stacks of threads and tasks what they are blocked on, and what they can reach.

Python has no public way to ask, so this file knows libraries' own functions and variables by name.
`tests/runtime/test_deadlocks.py` tries each but joblib's. A wait that is not recognised, or that
has a timeout, is taken to end by itself.

A *signal* is a queue, an event, a semaphore or the like. It does not say who will end a wait for
it, so a thread that waits for one is taken to wait for each thread that can get at it.
"""

import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from types import FrameType
from typing import Any

from letup.runtime.deadlocks.reach import Reach, all_globals, is_own


def _unfinished(futures: Iterable[Any], waiter: Any) -> list[Any]:
    unfinished = [future for future in list(futures) if not future.done()]
    return unfinished if waiter.event._cond._waiters else []


def _next_of_imap(results: Any) -> list[Any]:
    return [results] if not results._items and results._cond._waiters else []


def _next_of_joblib(parallel: Any) -> list[Any]:
    waits_for_first = getattr(parallel, "return_ordered", True) and parallel.timeout is None
    return [it.job for it in list(parallel._jobs)[:1] if waits_for_first and it.job is not None]


_WAITS: dict[str, Callable[[Any], Iterable[Any]]] = {
    "concurrent.futures._base:Future.result": lambda it: [it["self"]],
    "concurrent.futures._base:Future.exception": lambda it: [it["self"]],
    "concurrent.futures._base:wait": lambda it: _unfinished(it["fs"], it["waiter"]),
    "concurrent.futures._base:as_completed": lambda it: _unfinished(it["pending"], it["waiter"]),
    "multiprocessing.pool:ApplyResult.wait": lambda it: [it["self"]],
    "multiprocessing.pool:IMapIterator.next": lambda it: _next_of_imap(it["self"]),
    "multiprocessing.pool:Pool.join": lambda it: list(it["self"]._cache.values())[:1],
    "joblib.parallel:Parallel._retrieve": lambda it: _next_of_joblib(it["self"]),
    "threading:Thread.join": lambda it: [it["self"].ident],
    "asyncio.tasks:_wait": lambda it: [task for task in list(it["fs"]) if not task.done()],
    "asyncio.taskgroups:TaskGroup.__aexit__": lambda it: it["self"]._tasks,
    "asyncio.taskgroups:TaskGroup._aexit": lambda it: it["self"]._tasks,
    "anyio._backends._asyncio:TaskGroup.__aexit__": lambda it: it["self"]._tasks,
    "trio._core._run:Nursery._nested_child_finished": lambda it: it["self"].child_tasks,
    "letup.runtime.maps.threads:ThreadMap.__next__": lambda it: it["self"]._awaited(),
    "letup.runtime.maps.tasks:TaskMap.__anext__": lambda it: it["self"]._awaited(),
}
"""For each function that waits, what it waits for, from its local variables.

A thread may have left the function since its stack was taken. So where it could then be running
with more to wait for later, the last thing to be read is whether it is blocked now.
"""

_CONDITION_WAIT = "threading:Condition.wait"
_PRIMITIVES = {
    _CONDITION_WAIT,
    "threading:Event.wait",
    "threading:Thread._wait_for_tstate_lock",
    "asyncio.locks:Event.wait",
    "trio._sync:Event.wait",
    "trio._core._traps:wait_task_rescheduled",
    "trio._core._traps:_async_yield",
    "trio._core._traps:_real_async_yield",
}
"""The functions in which those block."""

_SIGNALS = (
    "threading:",
    "queue:",
    "asyncio.locks:",
    "asyncio.queues:",
    "trio._sync:",
    "trio._channel:",
    "trio._core._traps:",
    "trio._core._parking_lot:",
    "anyio.streams.memory:",
    "anyio._backends._asyncio:Event.",
    "anyio._backends._trio:Event.",
)
"""How the names of the functions that wait for a signal begin."""

_WORK_ITEM = "concurrent.futures.thread:_WorkItem.run"
_POOL_WORKER = "multiprocessing.pool:worker"
_IDLE = {
    "concurrent.futures.thread:_worker",
    "letup.runtime.maps.threads:ThreadMap._wait_for_entry",
    _POOL_WORKER,
}


class Stacks:
    """The stacks of all threads at one moment, and those of tasks as they are asked for."""

    def __init__(self) -> None:
        self._tops = sys._current_frames()
        self._sees_threads = self._tops.pop(threading.get_ident(), None)  # not under gevent
        # A search enters a `Thread` only for that thread: others have it to join, not to run.
        plain = (it for it in threading.enumerate() if type(it) is threading.Thread)
        self._threads = {it.ident: it for it in plain}
        self._signals: set[int] = set()
        self._reach: dict[int, Reach] = {}

    def frames(self, runner: Any) -> list[FrameType]:
        """A runner's frames, innermost first."""
        if not isinstance(runner, int):
            running = [it for it in _coroutines_of(runner) if it.cr_frame]
            if running and running[0].cr_running:  # it may be blocking the thread of its loop
                stacks = (it for it in map(self.frames, self._tops) if running[0].cr_frame in it)
                return next(stacks, [])
            return [frame for it in running if (frame := it.cr_frame)][::-1]
        frames, frame = [], self._tops.get(runner)
        while frame is not None:
            frames.append(frame)
            frame = frame.f_back
        return frames

    def is_finished(self, runner: Any) -> bool:
        """Whether it has ended, or is a pool's thread with no work."""
        frame = self._blocking_frame(runner)
        return frame is None or _name(frame) in _IDLE

    def awaited_by(self, node: Any) -> list[Any]:
        """What a runner or a future cannot go on without. It is empty if that is not known.

        These are runners and futures. It may go on as soon as any of them does.
        """
        if hasattr(node, "_job"):
            return self._behind_pool_result(node)
        if hasattr(node, "done") and not _is_task(node):  # a future
            return [] if node.done() else self._behind_future(node)
        if (frame := self._blocking_frame(node)) and (read := _WAITS.get(_name(frame))):
            variables = frame.f_locals
            return list(read(variables)) if variables.get("timeout") is None else []
        if isinstance(node, int):
            return self._signallers(node) if self.signal_wait(node) else []
        future = getattr(node, "_fut_waiter", None)
        return [] if future is None else [future]

    def signal_wait(self, runner: Any) -> object:
        """Identifies a wait of the program's own code for a signal, or is `None`.

        A library's is left out, since it may be how that library waits for I/O.
        """
        frames = self.frames(runner)
        caller = next((it for it in frames if not _name(it).startswith(_SIGNALS)), None)
        if caller is None or not is_own(caller.f_globals):
            return None
        if _name(frames[0]) == _CONDITION_WAIT:
            wait = frames[0].f_locals
            is_blocked = "waiter" in wait and wait["waiter"] in wait["self"]._waiters
            return wait["waiter"] if is_blocked and wait["timeout"] is None else None
        future = getattr(runner, "_fut_waiter", None)
        if future is None or caller is not frames[0]:
            return future or getattr(runner, "_abort_func", None)  # trio's is new for each wait
        is_bare = type([*_coroutines_of(runner)][-1].cr_await).__name__ == "FutureIter"
        return future if is_bare and not (_is_task(future) or self.awaited_by(future)) else None

    def can_signal(self, call: object) -> bool:
        """Whether a call's function or arguments lead to a signal that `awaited_by` has met."""
        return bool(self._signals) and Reach([call], self._shared[0]).has_any(self._signals)

    def can_reach(
        self,
        targets: set[int],
        tasks: Iterable[Any],
        is_stuck: Callable[[Any], bool],
        by_globals: bool = True,
    ) -> bool:
        """Whether a runner that is not stuck has a way to an object whose id is in `targets`.

        Besides the threads, the runners are the `tasks` and the others of their loops.
        """
        if not self._sees_threads:
            return True
        roots: list[Any] = []
        closed = {id(it) for it in all_globals() if not (by_globals and is_own(it))}
        closed.update(map(id, self._threads.values()))
        for runner in (*self._tops, *_tasks_around(tasks)):
            if is_stuck(runner):
                closed.update(map(id, [runner, *_coroutines_of(runner)]))
                continue
            roots += self._variables(runner)
            for frame in self.frames(runner) if by_globals else ():
                closed.discard(id(frame.f_globals))
                roots.append(frame.f_globals)
        # A connection refers to its response, but will never close it.
        protocol = getattr(sys.modules.get("asyncio"), "BaseProtocol", type)
        return Reach(roots, closed, protocol).has_any(targets)

    def _variables(self, runner: Any) -> list[Any]:
        if not isinstance(runner, int):
            return [runner]  # a task's variables are found through its coroutine
        variables = [it for frame in self.frames(runner) for it in list(frame.f_locals.values())]
        return [*variables, getattr(self._threads.get(runner), "__dict__", None)]

    def _signallers(self, thread: int) -> list[int]:
        """The threads that can get at the signal for which one waits, unless any code can."""
        lock = id(self.frames(thread)[0].f_locals["self"]._lock)  # a queue's conditions share it
        closed, shared = self._shared
        if shared.has_any([lock]):
            return []
        self._signals.add(lock)
        if not self._reach:
            self._reach = {it: Reach(self._variables(it), closed) for it in self._tops}
        return [it for it, reach in self._reach.items() if it != thread and reach.has_any([lock])]

    @cached_property
    def _shared(self) -> tuple[set[int], Reach]:
        """What any code can get at, by a global or as the handler of an OS signal.

        The ids are those that a search from a thread's own variables has no need to enter.
        """
        modules = all_globals()
        closed = {id(it) for it in modules if not is_own(it)} | set(map(id, self._threads.values()))
        shared = Reach([*modules, *map(signal.getsignal, signal.valid_signals())], closed)
        return closed | shared.ids, shared

    def _blocking_frame(self, runner: Any) -> FrameType | None:
        """The first frame outside the primitives, or the known wait that has called it."""
        frame = next((it for it in self.frames(runner) if _name(it) not in _PRIMITIVES), None)
        caller = frame and frame.f_back
        return caller if caller and _name(caller) == "multiprocessing.pool:Pool.join" else frame

    def _behind_future(self, future: Any) -> list[Any]:
        if (children := getattr(future, "_children", None)) is not None:  # of `asyncio.gather`
            return [child for child in children if not child.done()]
        if not hasattr(future, "_done_callbacks"):  # it is asyncio's
            return list(_wrapped_by(it for it, _ in getattr(future, "_callbacks", None) or ()))
        return self._threads_by_future.get(future) or list(_wrapped_by(future._done_callbacks))

    def _behind_pool_result(self, result: Any) -> list[int]:
        """The threads of a `ThreadPool` that run a part of the job, or else all of them."""
        if result._job not in result._cache:  # it has ended
            return []
        workers = [worker.ident for worker in getattr(result._pool, "_pool", ())]
        parts = {
            worker: frame.f_locals.get("i")
            for worker in workers
            for frame in self.frames(worker)
            if _name(frame) == _POOL_WORKER and frame.f_locals.get("job") == result._job
        }
        if not hasattr(result, "_index"):
            return list(parts) or workers
        # Any other part of an `imap` may have ended, with its result still on its way.
        in_order = type(result).__name__ == "IMapIterator"
        return [worker for worker, part in parts.items() if in_order and part == result._index]

    @cached_property
    def _threads_by_future(self) -> dict[Any, list[int]]:
        """For each future of a `ThreadPoolExecutor`, the thread that runs it, or those that may."""
        threads: dict[Any, list[int]] = {}
        for thread in self._tops:
            for frame in self.frames(thread):
                if _name(frame) == _WORK_ITEM and (item := frame.f_locals.get("self")):
                    threads[item.future] = [thread]
        pools: dict[Any, list[int]] = {}
        queues = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {})
        for worker, queue in list(queues.items()):
            pools.setdefault(queue, []).append(worker.ident)
        for queue, workers in pools.items():
            for held in gc.get_referents(queue):  # a list of the items, or from 3.13 each item
                for item in held if isinstance(held, list) else [held]:
                    threads.setdefault(getattr(item, "future", None), workers)
        return threads


@contextmanager
def reading_stacks() -> Iterator[None]:
    """Surrounds any use of `Stacks`, and keeps Python 3.11 from collecting garbage in it.

    That version may collect while it reads another thread's frame. It then hangs on its own lock,
    or lets the thread leave the frame, and crashes.
    """
    pauses = sys.version_info < (3, 12) and gc.isenabled()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


def _name(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}"


def _is_task(node: Any) -> bool:
    return hasattr(node, "get_coro")


def _coroutines_of(task: Any) -> Iterator[Any]:
    """A task's coroutine, the one which that awaits, and so on."""
    awaited: Any = task.get_coro() if _is_task(task) else getattr(task, "coro", None)
    while hasattr(awaited, "cr_await"):
        yield awaited
        awaited = awaited.cr_await


def _wrapped_by(callbacks: Iterable[Any]) -> Iterator[Any]:
    """What a future with these callbacks stands for, as from `run_in_executor`."""
    for callback in callbacks:
        if getattr(callback, "__qualname__", "") == "_chain_future.<locals>._call_check_cancel":
            yield callback.__closure__[callback.__code__.co_freevars.index("source")].cell_contents


def _tasks_around(tasks: Iterable[Any]) -> set[Any]:
    """On asyncio, all tasks of the same loops. On trio, whose thread leads to all, the parents."""
    around, loops = set(), set()
    for task in tasks:
        if hasattr(task, "get_loop"):
            loops.add(task.get_loop())
            continue
        while task is not None and task not in around:
            around.add(task)
            task = task.parent_nursery and task.parent_nursery.parent_task
    return around.union(*(sys.modules["asyncio"].all_tasks(loop) for loop in loops))

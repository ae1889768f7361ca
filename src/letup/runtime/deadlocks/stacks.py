"""Reads from the stacks of threads and tasks what they are blocked on, and what they can reach.

Python has no public way to ask either, so this file knows the standard library's and trio's own
functions and variables by name. `tests/runtime/test_deadlocks.py` tries each. A wait that is not
recognised, or that has a timeout, is taken to end by itself.
"""

import gc
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from types import FrameType, ModuleType
from typing import Any

_MOST_OBJECTS = 1_000_000
"""A search that has met this many objects gives up, and takes its target to be within reach."""


def _unfinished(futures: Iterable[Any], waiter: Any) -> list[Any]:
    unfinished = [future for future in list(futures) if not future.done()]
    return [] if waiter.event.is_set() else unfinished


_WAITS: dict[str, Callable[[Any], Iterable[Any]]] = {
    "concurrent.futures._base:Future.result": lambda it: [it["self"]],
    "concurrent.futures._base:Future.exception": lambda it: [it["self"]],
    "concurrent.futures._base:wait": lambda it: _unfinished(it["fs"], it["waiter"]),
    "concurrent.futures._base:as_completed": lambda it: _unfinished(it["pending"], it["waiter"]),
    "multiprocessing.pool:ApplyResult.wait": lambda it: [it["self"]],
    "threading:Thread.join": lambda it: [it["self"].ident],
    "asyncio.tasks:_wait": lambda it: [task for task in list(it["fs"]) if not task.done()],
    "asyncio.taskgroups:TaskGroup.__aexit__": lambda it: it["self"]._tasks,
    "asyncio.taskgroups:TaskGroup._aexit": lambda it: it["self"]._tasks,
    "anyio._backends._asyncio:TaskGroup.__aexit__": lambda it: it["self"]._tasks,
    "trio._core._run:Nursery._nested_child_finished": lambda it: it["self"].child_tasks,
    "letup.runtime.maps.threads:ThreadMap.__next__": lambda it: it["self"]._awaited(),
    "letup.runtime.maps.tasks:TaskMap.__anext__": lambda it: it["self"]._awaited(),
}
"""For each function that waits, what it waits for, from its local variables."""

_PRIMITIVES = {
    "threading:Condition.wait",
    "threading:Event.wait",
    "threading:Thread._wait_for_tstate_lock",
    "asyncio.locks:Event.wait",
    "trio:Event.wait",
    "trio._sync:Event.wait",
    "trio._core._traps:wait_task_rescheduled",
    "trio._core._traps:_async_yield",
    "trio._core._traps:_real_async_yield",
}
"""The functions in which those block."""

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

    def frames(self, runner: Any) -> list[FrameType]:
        """A runner's frames, innermost first."""
        if not isinstance(runner, int):
            return [frame for it in _coroutines_of(runner) if (frame := it.cr_frame)][::-1]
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
            return [] if node.ready() else self._behind_pool_result(node)
        if hasattr(node, "done") and not hasattr(node, "get_coro"):  # a future that is no task
            return [] if node.done() else self._behind_future(node)
        if (frame := self._blocking_frame(node)) and (read := _WAITS.get(_name(frame))):
            variables = frame.f_locals
            return list(read(variables)) if variables.get("timeout") is None else []
        future = getattr(node, "_fut_waiter", None)
        return [] if future is None else [future]

    def can_reach(
        self, targets: set[int], tasks: Iterable[Any], is_stuck: Callable[[Any], bool]
    ) -> bool:
        """Whether a runner that is not stuck has a way to an object whose id is in `targets`.

        The search starts from its variables and its modules', and enters no other module or class.
        Besides the threads, the runners are the `tasks` and the others of their loops.
        """
        if not self._sees_threads:
            return True
        found: list[Any] = []
        seen = {id(getattr(module, "__dict__", None)) for module in list(sys.modules.values())}
        for runner in (*self._tops, *_tasks_around(tasks)):
            if is_stuck(runner):
                seen.update(map(id, [runner, *_coroutines_of(runner)]))
                continue
            found.append(runner)
            for frame in self.frames(runner):
                seen.discard(id(frame.f_globals))
                found.append(frame.f_globals)
                if isinstance(runner, int):  # a task's variables are found through its coroutine
                    found += frame.f_locals.values()
        # A connection refers to its response, but will never close it.
        closed = (type, ModuleType, getattr(sys.modules.get("asyncio"), "BaseProtocol", type))
        while found and len(seen) < _MOST_OBJECTS:
            new = {id(it): it for it in found if id(it) not in seen}
            if not targets.isdisjoint(new):
                return True
            seen.update(new)
            found = gc.get_referents(*(it for it in new.values() if not _is_one_of(it, closed)))
        return bool(found)

    def _blocking_frame(self, runner: Any) -> FrameType | None:
        return next((it for it in self.frames(runner) if _name(it) not in _PRIMITIVES), None)

    def _behind_future(self, future: Any) -> list[Any]:
        if (children := getattr(future, "_children", None)) is not None:  # of `asyncio.gather`
            return [child for child in children if not child.done()]
        if hasattr(future, "get_loop"):
            return list(_wrapped_by(future))
        return self._threads_by_future.get(future, [])

    def _behind_pool_result(self, result: Any) -> list[int]:
        """The threads of a `ThreadPool` that run a part of the job, or else all of them."""
        workers = [worker.ident for worker in getattr(result._pool, "_pool", ())]
        return [
            worker
            for worker in workers
            for frame in self.frames(worker)
            if _name(frame) == _POOL_WORKER and frame.f_locals.get("job") == result._job
        ] or workers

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


def _name(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}"


def _is_one_of(value: object, classes: tuple[type, ...]) -> bool:
    """As `isinstance`, which would run the code of a lazy proxy."""
    return issubclass(type(value), classes)


def _coroutines_of(task: Any) -> Iterator[Any]:
    """A task's coroutine, the one which that awaits, and so on."""
    awaited: Any = task.get_coro() if hasattr(task, "get_coro") else getattr(task, "coro", None)
    while hasattr(awaited, "cr_await"):
        yield awaited
        awaited = awaited.cr_await


def _wrapped_by(future: Any) -> Iterator[Any]:
    """The thread's future that an asyncio future stands for, as from `run_in_executor`."""
    for callback, _ in getattr(future, "_callbacks", None) or ():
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

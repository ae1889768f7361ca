"""Random trees of nested calls, tasks, threads and maps, some of them cancelled or interrupted.

Whatever the tree, no limit is passed, no permit is lost, and every call ends.
"""

import asyncio
import contextvars
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import perf_counter

import pytest

import letup
from letup.runtime.backends.cancel_token import Cancelled
from tests.rig.redis import redis_server

RATE = 1000
HANG = 30


class Interrupt(BaseException):
    """Like `KeyboardInterrupt`, which asyncio would let end the whole loop."""


EXPECTED = (OSError, Interrupt, letup.DeadlineExceeded, Cancelled)


def grow(draw, depth):
    """A leaf is what one request does. Any other node is a way to call its children."""
    if depth == 0 or draw.random() < 0.25:
        return draw.choice(["succeed"] * 3 + ["fail once", "fail", "interrupt"]), []
    how = draw.choice(["in turn", "together", "map", "switch", "abandon", "cancel", "deadline"])
    return how, [grow(draw, depth - 1) for _ in range(draw.randint(1, 3))]


class Walk:
    """Makes one guarded call for each node, from threads or from tasks."""

    def __init__(self, guard):
        self.guard, self.lock = guard, threading.Lock()
        self.running = self.peak = self.requests = 0
        self.threads = []

    def count(self, change):
        with self.lock:
            self.running += change
            self.requests += change > 0
            self.peak = max(self.peak, self.running)

    def answer(self, how, attempt):
        if how == "fail" or (how == "fail once" and attempt == 0):
            raise OSError
        if how == "interrupt":
            raise Interrupt

    def in_thread(self, fn, *args):
        thread = threading.Thread(target=contextvars.copy_context().run, args=(fn, *args))
        thread.daemon = True
        thread.start()
        self.threads.append(thread)
        return thread

    def call(self, node):
        with suppress(*EXPECTED):
            self.guard.call(self.attempt, node, itertools.count())

    def attempt(self, node, attempts=None):
        how, children = node
        if not children:
            self.count(+1)
            threading.Event().wait(0.001)
            self.count(-1)
            self.answer(how, next(attempts) if attempts else 1)
        elif how in ("together", "abandon"):
            threads = [self.in_thread(self.call, child) for child in children]
            for thread in threads if how == "together" else []:
                thread.join()
        elif how in ("map", "cancel"):
            with self.guard.map(self.attempt, children) as outcomes:
                list(itertools.islice(outcomes, 1 if how == "cancel" else None))
        elif how == "switch":
            asyncio.run(self.run_tasks(children))
        else:
            with letup.deadline(0.003 if how == "deadline" else 10 * HANG):
                for child in children:
                    self.call(child)

    async def run_tasks(self, nodes):
        await asyncio.gather(*map(self.acall, nodes))

    async def acall(self, node):
        with suppress(*EXPECTED):
            await self.guard.acall(self.async_attempt, node, itertools.count())

    async def async_attempt(self, node, attempts=None):
        how, children = node
        if not children:
            self.count(+1)
            try:
                await asyncio.sleep(0.001)
            finally:
                self.count(-1)
            self.answer(how, next(attempts) if attempts else 1)
        elif how in ("together", "abandon", "cancel"):
            tasks = [asyncio.create_task(self.acall(child)) for child in children]
            await asyncio.sleep(0.001)
            if how == "cancel":
                tasks[0].cancel()
            if how != "abandon":
                await asyncio.wait(tasks)
        elif how == "map":
            async with self.guard.amap(self.async_attempt, children) as outcomes:
                async for _ in outcomes:
                    pass
        elif how == "switch":
            thread = self.in_thread(self.attempt, ("together", children))
            while thread.is_alive():
                await asyncio.sleep(0.001)
        else:
            with letup.deadline(0.003 if how == "deadline" else 10 * HANG):
                for child in children:
                    await self.acall(child)


@pytest.fixture(scope="module", params=["local", "redis"])
def store(request):
    if request.param == "local":
        yield None
        return
    with redis_server() as server:
        yield server.url


def all_slots_are_free(guard, slots):
    barrier = threading.Barrier(slots, timeout=HANG)

    def meet(_):
        with letup.deadline(HANG):
            return guard.call(barrier.wait)

    with ThreadPoolExecutor(slots) as pool:
        return sorted(pool.map(meet, range(slots))) == list(range(slots))


@pytest.mark.filterwarnings("ignore:letup.*past its time limit")
@pytest.mark.filterwarnings("error:letup.*it answered")
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("seed", range(40))
def test_no_tree_of_calls_passes_a_limit_loses_a_permit_or_hangs(store, seed):
    draw = random.Random(seed)
    slots, roots = draw.randint(1, 3), [grow(draw, 4) for _ in range(3)]
    limits = {"concurrency": slots, "rate": RATE}
    if seed % 3 == 0:  # the number of a node's children is its key
        limits = {"ceiling": limits, "rate": RATE, "key": lambda node, *_: len(node[1])}
    guard = letup.Guard(
        on=OSError, name=f"tree {seed}", store=store, retries=1, initial=0, **limits
    )
    walk, began = Walk(guard), perf_counter()
    walk.in_thread(walk.call, roots[0])
    walk.in_thread(asyncio.run, walk.run_tasks(roots[1:]))
    for thread in walk.threads:
        thread.join(HANG)
        assert not thread.is_alive()
    stats = guard.stats()
    assert walk.peak <= slots
    assert walk.requests <= stats.attempts <= 1 + RATE * (perf_counter() - began)
    assert (stats.in_flight, stats.waiting) == (0, 0)
    assert all_slots_are_free(guard.using(key=None), slots)

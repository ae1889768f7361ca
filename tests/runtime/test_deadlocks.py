"""A wait that could never end is served or raises `Deadlock`, and a long wait is left alone."""

import asyncio
import queue
import random
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.pool import ThreadPool

import anyio
import pytest

import letup
from letup import Deadlock, Guard, Limiter
from letup.runtime.deadlocks.reach import Reach
from tests.rig.redis import redis_server
from tests.runtime.modes import as_async, in_loop, together

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture(scope="module")
def redis():
    with redis_server() as server:
        yield server.url


@pytest.fixture(params=["local", "file", "redis"])
def make(request, tmp_path):
    """Makes guards, whose limits are in this process and then in each kind of store."""
    stores = {"local": None, "file": str(tmp_path / "limits.db")}
    store = stores[request.param] if request.param in stores else request.getfixturevalue("redis")
    return partial(Guard, on=(), name=request.node.name, store=store)


class Server:
    """Counts the requests that it has at once."""

    def __init__(self):
        self.lock, self.running, self.peak = threading.Lock(), 0, 0

    def request(self, value=1):
        with self.lock:
            self.running += 1
            self.peak = max(self.peak, self.running)
        time.sleep(0.002)
        with self.lock:
            self.running -= 1
        return value


def by_map(pool, work):
    yield from pool.map(lambda each: each(), work)


def last_first(pool, work):
    for future in reversed([pool.submit(each) for each in work]):
        yield future.exception() or future.result()


def by_wait(pool, work):
    for future in futures.wait([pool.submit(each) for each in work]).done:
        yield future.result()


def as_completed(pool, work):
    for future in futures.as_completed([pool.submit(each) for each in work]):
        yield future.result()


def by_a_new_pool(_, work):
    with ThreadPoolExecutor(2) as pool:
        submitted = [pool.submit(each) for each in work]
    return [future.result() for future in submitted]


def by_a_thread_pool(_, work):
    with ThreadPool(2) as pool:
        return pool.map(lambda each: each(), work)


def by_threads(_, work):
    values = []
    threads = [threading.Thread(target=lambda it=it: values.append(it())) for it in work]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    return values


def by_imap(_, work):
    with ThreadPool(2) as pool:
        yield from pool.imap(lambda each: each(), work)


def by_joining_a_thread_pool(_, work):
    with ThreadPool(2) as pool:
        results = [pool.apply_async(each) for each in work]
        pool.close()
        pool.join()
    return [it.get() for it in results]


def by_a_queue(_, work):
    values = queue.Queue()
    for each in work:
        threading.Thread(target=lambda it=each: values.put(it())).start()
    for _ in work:
        yield values.get()


def by_events(_, work):
    for each in work:
        done, values = threading.Event(), []
        threading.Thread(target=call_and_set, args=(each, values, done)).start()
        done.wait()
        yield from values


def call_and_set(fn, values, done):
    values.append(fn())
    done.set()


WAYS = [by_map, last_first, by_wait, as_completed, by_a_new_pool, by_a_thread_pool, by_threads]
WAYS += [by_imap, by_joining_a_thread_pool, by_a_queue, by_events]


@pytest.mark.parametrize("seed", range(len(WAYS)))
def test_calls_in_an_attempts_own_threads_are_served_within_the_concurrency(make, seed):
    draw, server = random.Random(seed), Server()
    slots, threads, parts = draw.randint(1, 3), draw.randint(1, 6), draw.randint(1, 4)
    limits = {"concurrency": slots}
    guard = make(**draw.choice([limits, {**limits, "key": "a"}, {"ceiling": limits, "key": "a"}]))

    def whole(_):
        server.request()
        values = WAYS[seed % len(WAYS)](pool, [guard(server.request)] * parts)
        return sum(server.request(value) for value in values)  # with requests of its own between

    with ThreadPoolExecutor(threads) as pool, guard.map(whole, range(5)) as outcomes:
        assert [(it.value, it.error) for it in outcomes] == [(parts, None)] * 5
    assert server.peak <= slots
    assert (guard.stats().in_flight, guard.stats().waiting) == (0, 0)


@pytest.mark.parametrize("parts", [1, 3])
@in_loop
async def test_calls_in_an_event_loops_executor_are_served(make, parts):
    guard, server, loop = make(concurrency=2), Server(), asyncio.get_running_loop()

    @guard
    async def whole():
        calls = [loop.run_in_executor(None, guard(server.request)) for _ in range(parts)]
        return sum(await asyncio.gather(*calls))

    assert await together(*[whole] * 3) == [parts] * 3
    assert server.peak <= 2


@in_loop
async def test_a_call_that_a_pools_thread_hands_back_to_the_loop_is_served():
    guard, loop = Guard(on=(), concurrency=1), asyncio.get_running_loop()

    def in_thread():
        return asyncio.run_coroutine_threadsafe(guard.acall(as_async(int)), loop).result()

    assert await guard.acall(loop.run_in_executor, None, in_thread) == 0


@in_loop
async def test_a_task_that_blocks_its_loop_on_a_pool_is_served():
    guard = Guard(on=(), concurrency=1)
    with ThreadPoolExecutor() as pool:
        assert await guard.acall(as_async(lambda: list(pool.map(guard(str), [1])))) == ["1"]


def test_a_call_that_could_wake_the_holder_raises_and_does_not_run_beside_it():
    guard = Guard(on=(), concurrency=1)

    def part(values):
        try:
            guard.call(values.put, "started")
        except Deadlock as error:
            values.put(str(error))

    def whole():
        values = queue.Queue()
        threading.Thread(target=part, args=[values]).start()
        return values.get()

    assert "waits for a queue or an event" in guard.call(whole)


def test_a_holder_that_is_woken_while_it_is_looked_at_keeps_its_slot(monkeypatch):
    guard, ended = Guard(on=(), concurrency=1), []
    searching, woken = threading.Event(), threading.Event()

    def slow_search(*args):
        searching.set()
        woken.wait(10)
        return Reach(*args)

    def wake(queues):
        searching.wait(10)
        queues.pop().put("go on")

    def part(values):
        guard.call(ended.append, "part")
        values.put("too late")

    def whole():
        values = queue.Queue()
        threading.Thread(target=wake, args=[[values]]).start()
        (thread := threading.Thread(target=part, args=[values])).start()
        values.get()
        woken.set()
        thread.join(0.3)
        ended.append("whole")
        return thread

    monkeypatch.setattr("letup.runtime.deadlocks.stacks.Reach", slow_search)
    guard.call(whole).join()
    assert ended == ["whole", "part"]


def test_calls_in_a_pool_are_served_while_another_process_has_the_other_slots(redis):
    member = partial(Guard, on=(), name="fleet", store=redis, concurrency=2)
    mine, other = member(lease=8), member(lease=9)  # with one lease, they would be one member
    with ThreadPoolExecutor() as pool, other.stream(range, 1):
        assert mine.call(lambda: list(pool.map(mine(str), range(2)))) == ["0", "1"]


@pytest.mark.parametrize("kind", ["guards", "keys", "keys under a ceiling"])
@pytest.mark.parametrize("count", [2, 3])
def test_calls_that_are_nested_in_opposite_orders_are_served(make, kind, count):
    keyed = make(concurrency=1, ceiling={"concurrency": count} if "ceiling" in kind else None)
    guards = [
        make(concurrency=1, name=f"{keyed.name} {it}") if kind == "guards" else keyed.using(key=it)
        for it in range(count)
    ]
    servers, barrier = [Server() for _ in guards], threading.Barrier(count)

    def outer(own):
        barrier.wait()
        return guards[own - 1].call(servers[own - 1].request, own) * servers[own].request()

    with ThreadPoolExecutor(count) as pool:
        assert list(pool.map(lambda it: guards[it].call(outer, it), range(count))) == [
            *range(count)
        ]
    assert [server.peak for server in servers] == [1] * count


@pytest.mark.parametrize("seed", range(20))
def test_any_tree_of_keys_and_pools_is_served_within_each_limit(seed):
    draw, overall, servers = random.Random(seed), Server(), [Server() for _ in range(3)]
    slots, ceiling = draw.randint(1, 2), draw.choice([1, 2, 3, 99])
    guard = Guard(on=(), concurrency=slots, ceiling={"concurrency": ceiling}, key=lambda it: it[0])

    def grow(depth):
        children = [grow(depth - 1) for _ in range(draw.randint(0, 2) if depth else 0)]
        return draw.randrange(3), draw.choice([None, by_map, as_completed]), children

    @guard
    def call(node):
        key, way, children = node
        work = [partial(call, child) for child in children]
        with ThreadPoolExecutor(2) as pool:
            below = sum(way(pool, work) if way else [each() for each in work])
        return overall.request(servers[key].request(1 + below))

    def count(node):
        return 1 + sum(map(count, node[2]))

    roots = [grow(3) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, roots)) == list(map(count, roots))
    assert overall.peak <= ceiling
    assert max(server.peak for server in servers) <= slots


def rows(guard):
    with guard.stream(range, 2) as items:
        yield from items


def in_blocks(guard, depth):
    with guard.stream(range, 2):
        return depth and in_blocks(guard, depth - 1)


def in_an_exit_stack(guard, depth):
    with ExitStack() as stack:
        for _ in range(depth + 1):
            stack.enter_context(guard.stream(range, 2))


def in_generators(guard, depth):
    return list(zip(*[rows(guard) for _ in range(depth + 1)], strict=True))


def in_a_map(guard, depth):
    with ExitStack() as stack:
        for _ in range(depth):
            stack.enter_context(guard.stream(range, 2))
        with guard.map(str, [1]) as outcomes:
            if error := next(outcomes).error:
                raise error


def in_an_attempt(guard, depth):
    guard.call(in_blocks, guard, depth)


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize(
    "nest", [in_blocks, in_an_exit_stack, in_generators, in_a_map, in_an_attempt]
)
def test_a_wait_behind_the_callers_own_streams_raises(make, nest, slots):
    guard = make(concurrency=slots)
    nest(guard, slots - 1)
    with pytest.raises(Deadlock, match="held by an open stream"):
        nest(guard, slots)


def test_of_threads_that_each_need_a_second_stream_one_raises_and_the_rest_finish(make):
    guard, barrier = make(concurrency=3), threading.Barrier(4)

    def read():
        with guard.stream(range, 2):
            barrier.wait()
            return list(rows(guard))

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        barrier.wait()
        assert guard.call(str, "behind them") == "behind them"
    assert sorted(isinstance(it.exception(), Deadlock) for it in readers) == [False, False, True]


async def directly(fn):
    await fn()


async def in_a_task_group(fn):
    for result in await together(fn, fn):
        if result is not None:
            raise result


async def by_gather(fn):
    await asyncio.gather(fn(), fn())


async def by_asyncio_wait(fn):
    done, _ = await asyncio.wait([asyncio.create_task(fn())])
    done.pop().result()


async def by_asyncio_task_group(fn):
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(fn())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def by_amap(fn):
    async with Guard(on=()).amap(lambda _: fn(), [1]) as outcomes:
        raise (await anext(outcomes)).error


@pytest.mark.parametrize("held_by", ["stream", "Limiter"])
@pytest.mark.parametrize(
    ("anyio_backend", "how"),
    [
        *[(on, it) for on in ("asyncio", "trio") for it in (directly, in_a_task_group, by_amap)],
        *[("asyncio", it) for it in (by_gather, by_asyncio_wait, by_asyncio_task_group)],
    ],
)
async def test_a_task_that_holds_the_slot_and_awaits_its_next_user_raises(
    anyio_backend, how, held_by
):
    guard, limiter = Guard(on=(), concurrency=1), Limiter(1)

    async def hold(then=as_async(int)):  # noqa: B008
        async with guard.astream(range, 2) if held_by == "stream" else limiter:
            await then()

    with pytest.raises(Deadlock, match=held_by):
        await hold(partial(how, hold))


def test_a_limiter_that_is_entered_more_often_than_it_has_slots_raises():
    limiter = Limiter(2)
    with limiter, limiter, pytest.raises(Deadlock, match="All its 2 slots"), limiter:
        pass
    assert (limiter.in_flight, limiter.waiting) == (0, 0)


def test_of_limiters_that_are_nested_in_opposite_orders_one_raises():
    limiters, barrier = [Limiter(1), Limiter(1)], threading.Barrier(2)

    def nest(first, second):
        with first:
            barrier.wait()
            with second:
                pass

    with ThreadPoolExecutor(2) as pool:
        both = [pool.submit(nest, *limiters[::step]) for step in (1, -1)]
    assert sorted(isinstance(it.exception(), Deadlock) for it in both) == [False, True]


# Waits that are only long


@pytest.fixture
def slow(impatient):
    return partial(time.sleep, 5 * impatient)


@pytest.mark.parametrize("way", WAYS)
def test_an_attempt_that_waits_for_slow_work_in_a_pool_keeps_its_slot(slow, way):
    guard, started, events = Guard(on=(), concurrency=1), threading.Event(), []

    def whole():
        started.set()
        list(way(pool, [slow]))
        events.append("whole")

    with ThreadPoolExecutor(3) as pool:
        pool.submit(guard.call, whole)
        started.wait()
        pool.submit(guard.call, events.append, "next").result()
    assert events == ["whole", "next"]


def test_an_attempt_that_waits_with_a_timeout_keeps_its_slot(impatient):
    guard = Guard(on=(), concurrency=1)
    with ThreadPoolExecutor() as pool, pytest.raises(TimeoutError):
        guard.call(lambda: pool.submit(guard.call, int).result(5 * impatient))


@contextmanager
def entered(limiter):
    with limiter:
        yield


@pytest.mark.parametrize("held_by", ["stream", "generator", "Limiter", "Limiter in a generator"])
def test_a_slot_that_is_handed_to_a_slow_thread_is_waited_for(slow, held_by):
    guard, limiter, handed = Guard(on=(), concurrency=1), Limiter(1), queue.Queue()

    def produce():
        for _ in range(2):
            if held_by == "generator":
                next(opened := rows(guard))
            else:
                opened = ExitStack()
                blocks = {"stream": guard.stream(range, 2), "Limiter": limiter}
                opened.enter_context(blocks.get(held_by) or entered(limiter))
            handed.put(opened)

    with ThreadPoolExecutor() as pool:
        producing = pool.submit(produce)
        slow()
        handed.get().close()
        producing.result()
        handed.get().close()


async def test_a_stream_or_a_slot_that_is_handed_to_a_slow_task_is_waited_for(
    anyio_backend, impatient
):
    guard, limiter, closed = Guard(on=(), concurrency=1), Limiter(1), []

    async def close(stream):
        await anyio.sleep(4 * impatient)
        await stream.__aexit__()
        await anyio.sleep(2 * impatient)
        closed.append(limiter.release())

    async with anyio.create_task_group() as group:
        await limiter.acquire()
        group.start_soon(close, await guard.astream(range, 2).__aenter__())
        async with guard.astream(range, 2), limiter:
            assert closed


class Registry:
    streams = queue.SimpleQueue()


def test_a_stream_that_a_slow_thread_can_find_through_a_class_is_waited_for(slow):
    guard = Guard(on=(), concurrency=1)
    Registry.streams.put(guard.stream(range, 2).__enter__())
    closer = threading.Thread(target=lambda: slow() or Registry.streams.get().__exit__())
    closer.start()
    in_blocks(guard, 0)
    closer.join()


# Waits that may never end


@pytest.fixture
def warned(monkeypatch, impatient):
    monkeypatch.setattr("letup.runtime.deadlocks.stalls.LONGEST_SILENCE", impatient)
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "letup")
        yield caught


SHARED = queue.Queue()


def test_a_holder_that_waits_for_a_queue_which_anyone_may_fill_gets_one_warning(warned, slow):
    guard = Guard(on=(), name="api", concurrency=1)

    def whole():
        pool.submit(guard.call, int)
        SHARED.get()

    with ThreadPoolExecutor() as pool:
        pool.submit(guard.call, whole)
        while not warned:
            slow()
        slow()
        SHARED.put(None)
    (warning,) = warned
    assert "api: for 0.05 s, every slot has been held by code that waits" in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, whole.__code__.co_firstlineno + 2)


def test_a_stream_that_is_unread_and_that_a_thread_might_close_gets_a_warning(warned, slow):
    guard = Guard(on=(), concurrency=1)

    def close_when_warned():
        while not warned:
            slow()
        Registry.streams.get().__exit__()

    Registry.streams.put(guard.stream(range, 2).__enter__())
    threading.Thread(target=close_when_warned).start()
    in_blocks(guard, 0)
    assert ["that nothing is reading" in str(it.message) for it in warned] == [True]


async def test_a_task_that_holds_the_slot_and_awaits_an_event_gets_a_warning(anyio_backend, warned):
    guard, event = Guard(on=(), concurrency=1), anyio.Event()

    @guard
    async def wait():
        await event.wait()

    async def set_when_warned():
        while not warned:
            await anyio.sleep(0.01)
        event.set()

    await together(wait, wait, set_when_warned)
    assert ["waits for a queue, an event" in str(it.message) for it in warned] == [True]


async def test_a_task_that_waits_for_a_socket_gets_no_warning(anyio_backend, warned, impatient):
    guard = Guard(on=(), concurrency=1)

    @guard
    async def receive():
        async with await anyio.connect_tcp(*silent.getsockname()) as connection:
            with anyio.move_on_after(4 * impatient):
                await connection.receive()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert await together(receive, receive) == [None, None]
    assert not warned


def test_a_stream_that_a_slow_thread_has_been_given_gets_no_warning(warned, slow):
    guard = Guard(on=(), concurrency=1)
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda it: slow() or it.__exit__(), guard.stream(range, 2).__enter__())
        in_blocks(guard, 0)
    assert not warned


def test_the_error_names_the_guard_and_its_slots():
    guard = Guard(on=OSError, name="api", concurrency=1)
    with pytest.raises(letup.Error) as raised:
        in_blocks(guard, 1)
    assert str(raised.value).startswith("api: this wait for a slot can never end. Its one slot is")


AMID_COLLECTIONS = """
import gc, threading, time, letup
from concurrent.futures import ThreadPoolExecutor

def refill(phase, _):
    if phase == "stop":
        cycle = [threading.local()]  # to free it takes the lock that reading the stacks holds
        cycle.append(cycle)

guard = letup.Guard(on=(), concurrency=1)
gc.set_threshold(1, 1, 10**6)
gc.callbacks.append(refill)
with ThreadPoolExecutor(3) as pool:
    list(pool.map(guard(time.sleep), [0.2] * 3))
print(True)
"""

AMID_RETURNS = """
import gc, sys, time, letup
from concurrent.futures import ThreadPoolExecutor

def descend(depth):
    return descend(depth - 1) if depth else time.sleep(0)

def let_others_run(*_):
    if sys._getframe(1).f_globals["__name__"].startswith("letup.runtime.deadlocks"):
        time.sleep(0.0002)

work = letup.Guard(on=(), concurrency=3)(lambda _: [descend(300) for _ in range(20)])
sys.setswitchinterval(1e-5)
gc.set_threshold(20, 10**6, 10**6)
gc.callbacks.append(let_others_run)
until = time.monotonic() + 1.5
with ThreadPoolExecutor(8) as pool:
    while time.monotonic() < until:
        list(pool.map(work, range(50)))
print(True)
"""


@pytest.mark.parametrize("script", [AMID_COLLECTIONS, AMID_RETURNS], ids=["hang", "crash"])
def test_python_survives_collections_while_the_stacks_are_read(script):
    command = [sys.executable, "-c", script]
    assert subprocess.run(command, capture_output=True, text=True, timeout=60).stdout == "True\n"

"""Rate admissions a second in a file and on Redis, beside `limits` and PyrateLimiter.

Each library has a rate far above what it can reach, so every call is admitted and what is measured
is the cost of asking. Each of a peer's algorithms has a row, and letup's are whole guarded calls.

Also: what a call costs the server, how evenly a large fleet shares a limit, and how much a store
slows a batch of downloads.
"""

import asyncio
import multiprocessing
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from statistics import median
from time import perf_counter

import limits
import limits.aio.storage
import limits.aio.strategies
import pyrate_limiter as pyrate
import redis
import redis.asyncio

import letup
from benchmarks import fetch
from benchmarks.table import print_table
from tests.rig.nginx import nginx
from tests.rig.redis import distant, redis_server

RATE = 1_000_000
ROUNDS = 7
SECONDS = 0.15
TASKS = 50
FILE_ROUNDS = 3
FILE_SECONDS = 1.0
ATTEMPT = 0.08
FILES = 200
FILE = "a file beside the downloads"
FLEET_LIMITS = ({"rate": 100}, {"concurrency": 8})
STRATEGIES = ("FixedWindow", "MovingWindow", "SlidingWindowCounter")


def guard(url, name=None, **settings):
    return letup.Guard(
        on=OSError, name=name or repr(settings), store=url, on_store_error="raise", **settings
    )


def admitted():
    return True


async def admitted_later():
    return True


def pyrate_gcra(client):
    rates = [pyrate.Rate(RATE, pyrate.Duration.SECOND)]
    store = pyrate.RedisStateStore(client, "gcra")
    return pyrate.Limiter(pyrate.StateBucket(rates, algorithm=pyrate.GCRA(), store=store))


def pyrate_log(client):
    return pyrate.RedisBucket.init([pyrate.Rate(RATE, pyrate.Duration.SECOND)], client, "log")


def plain_limiters(url):
    yield "letup", guard(url, rate=RATE, burst=RATE)(admitted)
    for name in STRATEGIES:
        strategy = getattr(limits.strategies, f"{name}RateLimiter")
        limiter = strategy(limits.storage.RedisStorage(url))
        yield f"limits, {name}", partial(limiter.hit, limits.RateLimitItemPerSecond(RATE), name)
    client = redis.Redis.from_url(url)
    yield "PyrateLimiter, GCRA", pyrate_gcra(client).try_acquire
    yield "PyrateLimiter, log", pyrate.Limiter(pyrate_log(client)).try_acquire


async def async_limiters(url, stack):
    yield "letup", guard(url, rate=RATE, burst=RATE)(admitted_later)
    client = await stack.enter_async_context(redis.asyncio.Redis.from_url(url))
    for name in STRATEGIES:
        storage = limits.aio.storage.RedisStorage(
            f"async+{url}", implementation="redispy", connection_pool=client.connection_pool
        )
        limiter = getattr(limits.aio.strategies, f"{name}RateLimiter")(storage)
        yield f"limits, {name}", partial(limiter.hit, limits.RateLimitItemPerSecond(RATE), name)
    yield "PyrateLimiter, GCRA", pyrate_gcra(client).try_acquire_async
    yield "PyrateLimiter, log", pyrate.Limiter(await pyrate_log(client)).try_acquire_async


def in_a_thread(call, seconds=SECONDS):
    count, began = 0, perf_counter()
    while perf_counter() < began + seconds:
        count += bool(call())
    return count / (perf_counter() - began)


async def in_tasks(call, tasks):
    async def task():
        count = 0
        while perf_counter() < began + SECONDS:
            count += bool(await call())
        return count

    began = perf_counter()
    return sum(await asyncio.gather(*(task() for _ in range(tasks)))) / (perf_counter() - began)


async def admissions(url):
    """The libraries take turns, so that a slow period of the machine affects all of them."""
    async with AsyncExitStack() as stack:
        plain = dict(plain_limiters(url))
        awaited = {name: call async for name, call in async_limiters(url, stack)}
        rounds = {name: [] for name in plain}
        for _ in range(ROUNDS):
            for name, call in plain.items():
                thread = await asyncio.to_thread(in_a_thread, call)
                tasks = [await in_tasks(awaited[name], count) for count in (1, TASKS)]
                rounds[name].append((thread, *tasks))
    return medians(rounds)


def medians(rounds):
    return [
        (name, *(f"{median(column):,.0f}" for column in zip(*figures, strict=True)))
        for name, figures in rounds.items()
    ]


def letup_in_a_file(path, lock):
    return guard(path, rate=RATE, burst=RATE)(admitted)


def pyrate_in_a_file(path, lock):
    """Its own way to share a file between processes, which has the same WAL settings as letup's."""
    rates = [pyrate.Rate(RATE, pyrate.Duration.SECOND)]
    bucket = pyrate.SQLiteBucket.init_from_file(rates, db_path=path, use_file_lock=True)
    return pyrate.Limiter(bucket).try_acquire


def pyrate_with_an_inherited_lock(path, lock):
    """A faster lock, but one that only the children of one process share, and a kill can leak."""
    rates = [pyrate.Rate(RATE, pyrate.Duration.SECOND)]
    with lock:
        made = pyrate.SQLiteBucket.init_from_file(rates, db_path=path)
        made.conn.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    return pyrate.Limiter(pyrate.SQLiteBucket(rates, made.conn, made.table, lock)).try_acquire


def start_process(make, path, lock, barrier):
    global _call, _barrier
    _call, _barrier = make(path, lock), barrier


def in_a_process():
    """The first second is not counted. It fills the rate's window, which both libraries keep."""
    _barrier.wait(60)
    in_a_thread(_call, 1.0)
    return in_a_thread(_call, FILE_SECONDS)


def in_processes(make, count):
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        arguments = (make, f"{folder}/limits.db", spawn.RLock(), spawn.Barrier(count))
        with ProcessPoolExecutor(count, spawn, start_process, arguments) as pool:
            return sum(it.result() for it in [pool.submit(in_a_process) for _ in range(count)])


def file_admissions():
    makers = {
        "letup": letup_in_a_file,
        "PyrateLimiter, SQLite": pyrate_in_a_file,
        "the same, with a lock of multiprocessing": pyrate_with_an_inherited_lock,
    }
    rounds = {name: [] for name in makers}
    for _ in range(FILE_ROUNDS):
        for name, make in makers.items():
            rounds[name].append([in_processes(make, count) for count in (1, 4)])
    return medians(rounds)


def server_costs(server):
    """By the server's own processor time, which includes its network work."""
    rate = {"rate": RATE, "burst": RATE}
    cases = {
        "rate": rate,
        "concurrency": {"concurrency": 100},
        "rate, concurrency, budget, breaker, adaptive": {
            **rate,
            "concurrency": 100,
            "budget": True,
            "breaker": True,
            "adaptive": True,
        },
    }
    for name, settings in cases.items():
        call, calls = guard(server.url, **settings)(admitted), 3000
        call()
        scripts, before = server.scripts_run(), processor_time(server)
        for _ in range(calls):
            call()
        cost = (processor_time(server) - before) / calls
        trips = (server.scripts_run() - scripts) / calls
        yield name, f"{trips:.1f}", f"{cost * 1e6:.0f}", f"{round(1 / cost, -2):,.0f}"


async def saturated_fleet(server, size, **limit):
    """Members that all want more than there is. All are in this process, each with a connection."""
    starts = []

    async def worker(number):
        own = guard(f"{server.url}?client_name={size}-{number}", f"{size}{limit}", **limit)
        while True:
            await own.acall(attempt, number)

    async def attempt(number):
        starts.append(number)
        await asyncio.sleep(ATTEMPT)

    workers = []
    for number in range(size):
        workers.append(asyncio.create_task(worker(number)))
        await asyncio.sleep(0.003)
    await asyncio.sleep(1)
    starts.clear()
    scripts, busy, began = server.scripts_run(), processor_time(server), perf_counter()
    await asyncio.sleep(5)
    seconds, served = perf_counter() - began, Counter(starts)
    scripts, busy = server.scripts_run() - scripts, processor_time(server) - busy
    for task in workers:
        task.cancel()
    await asyncio.wait(workers)
    room = limit.get("rate") or limit["concurrency"] / ATTEMPT
    return (
        f"{size}, sharing " + "".join(f"{name}={value}" for name, value in limit.items()),
        f"{served.total() / seconds / room:.1%}",
        f"{min(served[number] for number in range(size))} to {max(served.values())}",
        f"{scripts / seconds:,.0f}",
        f"{busy / seconds:.0%}",
    )


def batch(server):
    """Times `letup fetch` with no flags, start-up included. Each run finds the store empty."""
    fetch.compile_letup()
    with nginx(files=FILES) as site, distant(server, 0.01) as far:
        stores = {"none": None, "a file": FILE}
        stores |= {"Redis on loopback": server.url, "Redis 10 ms away": far}
        runs = {name: [] for name in stores}
        for _ in range(ROUNDS):
            for name, url in stores.items():
                server.client.flushall()
                scripts = server.scripts_run()
                run = fetch.measure(partial(fetch_with, url), site, site.urls("open"))
                runs[name].append((run.seconds, server.scripts_run() - scripts, run.files))
    alone = median(seconds for seconds, _, _ in runs["none"])
    for name, figures in runs.items():
        seconds, trips, files = zip(*figures, strict=True)
        took = median(seconds)
        yield name, min(files), f"{took:.2f} s", f"{took / alone:.1f}", median(trips)


def fetch_with(store, listing, folder):
    store = f"{folder}.db" if store == FILE else store
    return fetch.letup(listing, folder) + (["--store", store] if store else [])


def processor_time(server):
    used = server.client.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


if __name__ == "__main__":
    print_table(("admissions a second, in a file", "one process", "four"), file_admissions())
    with redis_server() as server:
        print_table(("store", "files", "time", "× no store", "round trips"), batch(server))
        header = ("admissions a second", "one thread", "one task", f"{TASKS} tasks")
        print_table(header, asyncio.run(admissions(server.url)))
        header = ("limits", "round trips a call", "server µs a call", "calls a second at one core")
        print_table(header, server_costs(server))
        header = ("members", "limit used", "turns each", "round trips a second", "server busy")
        fleets = [(size, limit) for limit in FLEET_LIMITS for size in (20, 200)]
        print_table(
            header, (asyncio.run(saturated_fleet(server, n, **limit)) for n, limit in fleets)
        )

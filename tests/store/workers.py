"""What the other processes of a fleet do. Each is handed its guard by pickling."""

import asyncio
import http.client
import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import letup

SPAWN = multiprocessing.get_context("spawn")


@contextmanager
def fleet(size):
    """Yields `run(job, *arguments)`, which starts the job in every process at the same moment."""
    barrier = SPAWN.Barrier(size)
    with ProcessPoolExecutor(size, SPAWN, _join, (barrier,)) as pool:
        yield lambda *job: [pool.submit(_together, *job) for _ in range(size)]


def _join(barrier):
    global _barrier
    _barrier = barrier


def _together(job, *arguments):
    _barrier.wait(60)
    return job(*arguments)


def throttled(status):
    return status == 429 and letup.Throttled()


def count(folder, what, *_):
    """Counts one more of something, where the test's own process can see it."""
    with (folder / f"{os.getpid()}.{what}").open("a") as file:
        file.write(".")


def counts(folder, what):
    return Counter({path.stem: path.stat().st_size for path in folder.glob(f"*.{what}")})


def download(guard, folder, url):
    """Makes one request after another, until `folder` has a file called stop."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)

    def get():
        connection.request("GET", parts.path)
        response = connection.getresponse()
        response.read()
        count(folder, "attempts")
        return response.status

    while not (folder / "stop").exists():
        with suppress(letup.GaveUp):
            guard.call(get)
    connection.close()


def work(guard, folder, threads=3, tasks=3, length=0.02):
    """As `download`, but sleeps in threads and tasks. Returns each attempt's span."""
    spans, stop = [], folder / "stop"

    def attempt():
        began = time.time()
        time.sleep(length)
        spans.append((began, time.time()))
        count(folder, "attempts")

    async def async_attempt():
        began = time.time()
        await asyncio.sleep(length)
        spans.append((began, time.time()))
        count(folder, "attempts")

    def thread():
        while not stop.exists():
            guard.call(attempt)

    async def task():
        while not stop.exists():
            await guard.acall(async_attempt)

    async def all_tasks():
        await asyncio.gather(*(task() for _ in range(tasks)))

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(thread) for _ in range(threads)]
        asyncio.run(all_tasks())
        for each in running:
            each.result()
    stats = guard.stats()
    assert (stats.calls, stats.in_flight, stats.waiting) == (len(spans), 0, 0)
    return spans


def hold(guard, slots):
    with ThreadPoolExecutor(slots) as pool:
        for _ in range(slots):
            pool.submit(guard.call, time.sleep, 60)

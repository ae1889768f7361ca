"""Mixed load with faults, cancellations and a store: memory, descriptors and threads stay flat.

It runs for ten minutes, or for the seconds given. It needs Linux with glibc.
"""

import asyncio
import ctypes
import gc
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import median

import aiohttp

import letup
from benchmarks.table import print_table
from tests.rig.nginx import nginx
from tests.rig.redis import redis_server

M_ARENA_MAX = -8
SAMPLES = 200
SLACK = {"MB": 5, "descriptors": 20, "threads": 8}
"""How far the median may move between the second quarter and the last. The first is warm-up."""
POLICY = letup.Policy(
    initial=0.01,
    cap=0.1,
    timeout=1,
    deadline=3,
    concurrency=8,
    adaptive=True,
    budget=True,
    breaker={"cooldown": 0.2},
)


class Load:
    """Each `async` method is one round of one kind of work."""

    def __init__(self, site, store, session):
        self.site, self.store, self.session = site, store, session
        self.random = random.Random(0)
        self.results = Counter()
        self.limiter = letup.Limiter(4)
        self.local = letup.Guard(POLICY, on=OSError)
        self.shared = letup.Guard(POLICY, on=OSError, name="soak", store=store.url, rate=300)
        # Not httpx, which loses a connection at some cancellations, with or without letup.
        self.httpx = letup.http.httpx2.AsyncClient(policy=POLICY, store=store.url)
        self.requests = letup.http.requests.Session(policy=POLICY)
        self.names = count()

    def url(self):
        return self.random.choice(self.site.urls(self.random.choice(["flaky", "rate", "down"])))

    def plain_work(self, _):
        with self.limiter:
            time.sleep(0.001)
        if self.random.random() < 0.2:
            raise OSError

    async def work(self, _):
        async with self.limiter:
            await asyncio.sleep(0.001)
        await asyncio.sleep(5 if self.random.random() < 0.005 else 0)
        if self.random.random() < 0.2:
            raise OSError

    def guard(self):
        return self.random.choice([self.local, self.shared])

    async def calls(self):
        await asyncio.gather(*(self.guard().acall(self.work, n) for n in range(3)))

    async def task_map(self):
        async with self.guard().amap(self.work, range(30)) as outcomes:
            async for _ in outcomes:
                pass

    async def thread_map(self):
        def take_some():
            with self.guard().map(self.plain_work, range(30)) as outcomes:
                return list(zip(range(20), outcomes, strict=False))

        await asyncio.to_thread(take_some)

    async def short_lived_guards(self):
        name = f"short-lived-{next(self.names)}"
        await letup.Guard(POLICY, on=OSError, name=name, store=self.store.url).acall(self.work, 0)

    async def http(self):
        await self.httpx.get(self.url())
        await asyncio.to_thread(self.requests.get, self.url())
        async with self.session.get(self.url()) as response:
            await response.read()

    async def downloads(self):
        def download():
            with tempfile.TemporaryDirectory() as folder:
                letup.fetch.download(self.site.urls("flaky"), folder)

        await asyncio.to_thread(download)
        await asyncio.sleep(1)

    async def repeat(self, round_):
        while True:
            try:
                await asyncio.wait_for(round_(), self.random.choice([0.002, 0.02, 30, 30]))
                self.results["done"] += 1
            except (OSError, letup.Error) as error:
                self.results[type(error).__name__] += 1
            await asyncio.sleep(0.02)

    async def inject_faults(self):
        while True:
            await asyncio.sleep(8)
            self.site.go_down()
            await asyncio.sleep(1)
            self.site.come_back()
            with self.store.frozen():
                await asyncio.sleep(2)
            await asyncio.sleep(8)
            self.store.kill()
            await asyncio.sleep(1)
            self.store.start()


def in_use():
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return {
        "MB": int(status.partition("VmRSS:")[2].split()[0]) / 1000,
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
        "threads": threading.active_count(),
    }


async def soak(site, store, seconds):
    middlewares = [letup.http.aiohttp.middleware(policy=POLICY)]
    async with aiohttp.ClientSession(middlewares=middlewares) as session:
        load, samples = Load(site, store, session), []
        rounds = [load.calls, load.task_map, load.thread_map, load.short_lived_guards, load.http]
        async with load.httpx, asyncio.TaskGroup() as group:
            loops = [*map(load.repeat, [*rounds, load.downloads]), load.inject_faults()]
            tasks = [group.create_task(loop) for loop in loops]
            for _ in range(SAMPLES):
                await asyncio.sleep(seconds / SAMPLES)
                samples.append(in_use())
            for task in tasks:
                task.cancel()
        await asyncio.sleep(5)
    return load, samples


def main(seconds):
    # glibc spreads threads over arenas, and each keeps what was freed. That would look like a leak.
    ctypes.CDLL("libc.so.6").mallopt(M_ARENA_MAX, 1)
    with nginx(files=40, size=2000) as site, redis_server() as store:
        load, samples = asyncio.run(soak(site, store, seconds))
        requests = len(site.requests())
    quarters = [samples[n : n + SAMPLES // 4] for n in range(0, SAMPLES, SAMPLES // 4)]
    medians = {key: [median(s[key] for s in part) for part in quarters] for key in SLACK}
    print_table(
        ["median", "first quarter", "second", "third", "fourth"],
        ([key, *(f"{value:.0f}" for value in values)] for key, values in medians.items()),
    )
    stats = [load.local.stats(), load.shared.stats()]
    print(f"{sum(s.attempts for s in stats):,} attempts, {requests:,} requests: {load.results}")
    assert [(s.in_flight, s.waiting) for s in stats] == [(0, 0)] * 2, stats
    assert load.limiter.in_flight == 0
    for key, values in medians.items():
        assert values[3] - values[1] <= SLACK[key], f"{key} grew"


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 600)

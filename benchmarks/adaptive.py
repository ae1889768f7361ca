"""A batch against each kind of model limiter, in virtual time: letup, a script, and plain AIMD.

    python -m benchmarks.adaptive [kinds] [cost]

No client is told the limit. letup runs on ten seeds, and its peers on the first.
"""

import asyncio
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from random import Random
from statistics import median

import tenacity

import letup
from benchmarks.table import print_table
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import FIRST, Permit
from letup.core.verdict import FailureVerdict
from tests.rig.limiters import BULK, background_share, ideal_seconds, measure, table

SEEDS = range(10)


class RefusedError(Exception):
    pass


def semaphore_and_tenacity(send, clock):
    """The script of benchmarks/fetch_scripts.py."""
    semaphore = asyncio.Semaphore(16)

    @tenacity.retry(
        wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
        stop=tenacity.stop_after_attempt(30),
        sleep=clock.asleep,
        reraise=True,
    )
    async def call():
        async with semaphore:
            await send()

    return call


def plain_aimd(send, clock):
    """Halves its rate at a refusal, once a round trip, and adds 1% of the last limit a success.

    It has letup's ceiling, and retries for ever.
    """
    semaphore, turn = asyncio.Semaphore(BULK.concurrency), asyncio.Lock()
    rate, step, last_cut = 200.0, 2.0, -1.0

    async def call():
        nonlocal rate, step, last_cut
        while True:
            async with semaphore:
                async with turn:
                    await clock.asleep(1 / rate)
                start = clock.now
                try:
                    await send()
                except RefusedError:
                    if start > last_cut:
                        rate, step, last_cut = max(rate / 2, 1 / 60), rate / 100, clock.now
                else:
                    rate = min(rate + step, 5000)
                    return

    return call


def run_peer(peer, row):
    """Returns the calls lost, the time in ideal times, and the share of requests refused."""
    model, requests, served = row.spec.build(Random(0)), 0, 0

    async def send():
        nonlocal requests, served
        ends, response = model.respond(clock.now)
        requests += 1
        await clock.asleep(ends - clock.now)
        if isinstance(response, FailureVerdict):
            raise RefusedError
        served += 1

    async def attempt(call):
        with suppress(RefusedError):
            await call()

    async def batch():
        calls = [peer(send, clock) for _ in range(row.clients)]
        await asyncio.gather(*map(attempt, calls * (row.calls // row.clients)))

    with letup.testing.virtual_time(0) as clock:
        asyncio.run(batch())
    refused = max(1 - served / requests - background_share(model), 0)
    return row.calls - served, clock.now / ideal_seconds(row, 0), refused


def compare(name):
    runs = [measure(table(seed)[name], seed) for seed in SEEDS]
    times, refused = [ratio for _, ratio in runs], [result.refused for result, _ in runs]
    cells = [
        name,
        sum(result.lost for result, _ in runs),
        f"{median(times):.2f} ({max(times):.2f})",
        f"{median(refused):.1%} ({max(refused):.1%})",
    ]
    for peer in semaphore_and_tenacity, plain_aimd:
        lost, ratio, share = run_peer(peer, table(0)[name])
        outcome = f"{lost / table(0)[name].calls:.1%} lost" if lost else f"{ratio:.2f} ×"
        cells.append(f"{outcome}, {share:.0%} refused")
    return cells


def cost_rows():
    """One guard's admissions against a bucket, with the model server's own time included."""
    model = table(0)["bucket"].spec.build(Random(0))
    model.latency, model.round_trip = lambda now: 0.001, 0.001
    limits, now = AdmissionController(BULK), 0.0

    def attempts(count):
        nonlocal now
        for _ in range(count):
            while not isinstance(permit := limits.try_acquire(now, FIRST), Permit):
                now = permit
            now, response = model.respond(now)
            limits.release(permit, response, now)

    for done in range(250_000, 1_000_001, 250_000):
        began = time.process_time()
        attempts(200_000)
        seconds = time.process_time() - began
        tracemalloc.start()
        attempts(50_000)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield f"{done:,}", f"{seconds / 200_000 * 1e6:.1f} µs", f"{kept / 1000:.1f} kB"


if __name__ == "__main__":
    parts = sys.argv[1:] or ["kinds", "cost"]
    if "kinds" in parts:
        header = "limiter", "lost", "× ideal", "refused", "Semaphore(16), tenacity", "plain AIMD"
        with ProcessPoolExecutor() as pool:
            print_table(header, pool.map(compare, table(0)))
    if "cost" in parts:
        print_table(("attempts so far", "an attempt", "kept of the last 50,000"), cost_rows())

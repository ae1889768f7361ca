"""Hedging against a server on loopback where 5% of the answers are ten times slower."""

import asyncio
from random import Random
from statistics import quantiles
from time import perf_counter

import aiohttp
from aiohttp import web

import letup
from benchmarks.table import print_table

CALLS, AT_ONCE = 2000, 20
USUAL, SLOW_SHARE = 0.05, 0.05
HEDGE = "75ms"


async def measure(hedge):
    """Returns the calls' latencies, and the number of requests that the server got."""
    random, latencies, requests = Random(1), [], []

    async def answer(request):
        requests.append(request.path)
        slowdown = 10 if random.random() < SLOW_SHARE else 1
        await asyncio.sleep(USUAL * random.uniform(0.8, 1.2) * slowdown)
        return web.Response(text="ok")

    async def caller():
        for _ in range(CALLS // AT_ONCE):
            began = perf_counter()
            async with session.get(f"http://127.0.0.1:{port}/") as response:
                assert await response.text() == "ok"
            latencies.append(perf_counter() - began)

    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    port = runner.addresses[0][1]
    guard = letup.http.aiohttp.middleware(letup.Policy(budget={"ratio": 0.1}), hedge=hedge)
    async with aiohttp.ClientSession(middlewares=[guard]) as session:
        await asyncio.gather(*(caller() for _ in range(AT_ONCE)))
    await runner.cleanup()
    return latencies, len(requests)


def rows():
    for hedge in (None, HEDGE):
        latencies, requests = asyncio.run(measure(hedge))
        percentiles = quantiles(latencies, n=100)
        median, p99 = percentiles[49], percentiles[98]
        yield (
            hedge or "none",
            f"{median * 1000:.0f} ms",
            f"{p99 * 1000:.0f} ms",
            f"{p99 / median:.1f}",
            f"{requests / CALLS - 1:.1%}",
        )


if __name__ == "__main__":
    print_table(["hedge", "median", "p99", "p99 / median", "extra requests"], rows())

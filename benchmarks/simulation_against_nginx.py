"""What `letup simulate limit` predicts for a batch, beside the same batch against a real nginx.

The simulator is told nginx's configured limits, and the round trip that the client measures where
there is no limit. On loopback that is nearly all the client's own work, and so grows with
the calls in flight: for a semaphore it is measured with as many in flight as the semaphore keeps.
"""

import asyncio
import logging
import sys
import tempfile
import time
from statistics import mean

import aiohttp

import letup
from benchmarks.table import print_table
from letup.simulation.conditions import SHORTEST
from tests.rig.nginx import nginx

FILES = 500
RATE, BURST, CONNECTIONS = 100, 10, 8
SEEDS = range(10)

BULK = letup.Policy.preset("bulk")
POLICIES = {
    "adaptive": BULK,
    "semaphore of 16": BULK.replace(adaptive=False, concurrency=16),
    "rate 80/s": BULK.replace(adaptive=False, rate=80),
    "semaphore of 6": BULK.replace(adaptive=False, concurrency=6),
}
_PACED = {"capacity": RATE, "bucket": BURST + 1}  # nginx's burst is on top of the first request
SERVERS = {
    "rate": (f"{RATE} a second", _PACED),
    "after": (f"{RATE} a second, Retry-After: 1", {**_PACED, "retry_after": 1}),
    "conn": (f"{CONNECTIONS} connections", {"connections": CONNECTIONS}),
}


async def read(session, url):
    async with session.get(url, raise_for_status=True) as response:
        return await response.read()


def measure_latency(urls, in_flight):
    """How long a call holds its slot."""
    began = time.perf_counter()
    by_guard(urls, letup.Policy(concurrency=in_flight))
    return (time.perf_counter() - began) * in_flight / len(urls)


def by_guard(urls, policy):
    async def batch():
        guard = letup.Guard(policy, on=letup.http.classify)
        async with aiohttp.ClientSession() as session:
            calls = (guard.acall(read, session, url) for url in urls)
            return await asyncio.gather(*calls, return_exceptions=True)

    return sum(isinstance(outcome, bytes) for outcome in asyncio.run(batch()))


def by_fetch(urls, policy):
    with tempfile.TemporaryDirectory() as folder:
        return letup.fetch.download(urls, folder, policy=policy).downloaded


CLIENTS = {"Guard and aiohttp": by_guard, "letup fetch": by_fetch}
CASES = (
    ("rate", "rate 80/s", "Guard and aiohttp"),
    ("conn", "semaphore of 6", "Guard and aiohttp"),
    *((route, policy, "Guard and aiohttp") for route in SERVERS for policy in list(POLICIES)[:2]),
    ("rate", "rate 80/s", "letup fetch"),
    ("conn", "semaphore of 6", "letup fetch"),
    *((route, "adaptive", "letup fetch") for route in SERVERS),
)


def predict(policy, **conditions):
    """The mean seconds, successes and refusals over several seeds."""
    runs = [letup.simulate("limit", policy, seed=seed, **conditions)["results"] for seed in SEEDS]
    yours = [result for results in runs for result in results if result["yours"]]
    return [mean(result[key] for result in yours) for key in ("seconds", "succeeded", "refused")]


def compare(route, policy, client):
    limit, conditions = SERVERS[route]
    with nginx(files=FILES, rate=RATE, burst=BURST, conns=CONNECTIONS) as site:
        crowd = POLICIES[policy].concurrency if "semaphore" in policy else 1
        round_trip, latency = measure_latency(site.urls("open"), crowd), SHORTEST
        if route == "conn":  # this route sends slowly, so that transfers overlap
            latency = measure_latency(site.urls(route)[:5], 1) - round_trip
        urls, began = site.urls(route), time.perf_counter()
        succeeded = CLIENTS[client](urls, POLICIES[policy])
        seconds, refused = time.perf_counter() - began, site.statuses()[429]
    model = predict(
        POLICIES[policy], clients=FILES, latency=latency, round_trip=round_trip, **conditions
    )
    return (
        *(limit, policy, client, f"{model[0]:.2f}", f"{seconds:.2f}"),
        f"{model[0] / seconds - 1:+.1%}",
        *(f"{model[1]:.0f} / {succeeded}", f"{model[2]:,.0f} / {refused:,}"),
    )


if __name__ == "__main__":
    logging.getLogger("letup").setLevel(logging.ERROR)
    header = ("nginx allows", "policy", "client", "predicted s", "real s", "error")
    chosen = (case for case in CASES if all(word in " ".join(case) for word in sys.argv[1:]))
    print_table(
        (*header, "succeeded, predicted / real", "refused, predicted / real"),
        (compare(*case) for case in chosen),
    )

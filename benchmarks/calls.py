"""What guarding a call that succeeds costs, beside the peers. Figures include the call itself."""

import asyncio
import compileall
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from time import perf_counter

import aiolimiter
import backoff
import nopanic
import pybreaker
import stamina
import tenacity

import letup
from benchmarks.table import print_table

ROUNDS = 25
SECONDS_A_ROUND = 0.02
NEVER_REACHED = 10**9
"""A rate that makes nobody wait, so that only the bookkeeping is timed."""


def work(x):
    return x


async def async_work(x):
    return x


def with_tenacity(fn):
    return tenacity.retry(
        retry=tenacity.retry_if_exception_type(OSError),
        stop=tenacity.stop_after_attempt(3),
        wait=tenacity.wait_random_exponential(),
    )(fn)


def retry_only(fn):
    return {
        "letup": letup.retry(on=OSError, retries=2)(fn),
        "nopanic": nopanic.retry(attempts=3, on=OSError)(fn),
        "backoff": backoff.on_exception(backoff.expo, OSError, max_tries=3)(fn),
        "stamina": stamina.retry(on=OSError, attempts=3)(fn),
        "tenacity": with_tenacity(fn),
    }


def through_call():
    guard = letup.Guard(on=OSError, retries=2)
    return {"letup": partial(guard.call, work), "the decorator": guard(work)}


def whole_stack(fn):
    slots = asyncio.Semaphore(100)
    rate = aiolimiter.AsyncLimiter(NEVER_REACHED, 1)
    breaker = pybreaker.CircuitBreaker()

    @with_tenacity
    async def stacked(x):
        with breaker.calling():
            async with slots, rate, asyncio.timeout(10):
                return await fn(x)

    guard = letup.Guard(
        on=OSError,
        retries=2,
        budget=True,
        breaker=True,
        rate=NEVER_REACHED,
        burst=NEVER_REACHED,
        concurrency=100,
        timeout=10,
    )
    composed = nopanic.compose(
        nopanic.retry(attempts=3, on=OSError, budget=nopanic.RetryBudget()),
        nopanic.circuit_breaker(),
        nopanic.rate_limit(NEVER_REACHED, 1, burst=NEVER_REACHED),
        nopanic.bulkhead(100),
        nopanic.timeout(10),
    )
    return {
        "letup": guard(fn),
        "nopanic": composed(fn),
        "tenacity + Semaphore + aiolimiter + pybreaker + timeout": stacked,
    }


async def time_plain(fn, calls):
    began = perf_counter()
    for x in range(calls):
        fn(x)
    return (perf_counter() - began) / calls


async def time_async(fn, calls):
    began = perf_counter()
    for x in range(calls):
        await fn(x)
    await asyncio.sleep(0)  # the loop's sweep of cancelled timers is part of their cost
    return (perf_counter() - began) / calls


async def best_of_rounds(timer, variants):
    """Contenders take turns, so that a slow period of the machine affects them all."""
    best = {name: await timer(fn, 200) for name, fn in variants.items()}
    for _ in range(ROUNDS):
        for name, fn in variants.items():
            best[name] = min(best[name], await timer(fn, int(SECONDS_A_ROUND / best[name])))
    return best


def import_times(statement, names=("letup", "tenacity")):
    for name in names:  # as an installer does
        compileall.compile_dir(find_spec(name).submodule_search_locations[0], quiet=2)
    # tenacity also imports tornado if that is installed, as it is here for Dask.
    probe = "import sys; sys.modules['tornado'] = None; from time import perf_counter as t; "
    probe += f"a = t(); {statement}; print(t() - a)"
    runs = [
        [float(subprocess.check_output([sys.executable, "-c", probe.format(n)])) for n in names]
        for _ in range(ROUNDS)
    ]
    return dict(zip(names, map(min, zip(*runs, strict=True)), strict=True))


def row(title, seconds, rival, unit="µs", scale=1e6):
    peers = [f"{name} {t * scale:.3g}" for name, t in seconds.items() if name != "letup"]
    ratio = f"{seconds['letup'] / seconds[rival]:.2f} × {rival}"
    return title, f"{seconds['letup'] * scale:.3g} {unit}", ", ".join(peers), ratio


def rows():
    for title, timer, variants in (
        ("sync call, retry only", time_plain, retry_only(work)),
        ("async call, retry only", time_async, retry_only(async_work)),
        (
            "async call with retry, budget, breaker, rate, slot and timeout",
            time_async,
            whole_stack(async_work),
        ),
    ):
        yield row(title, asyncio.run(best_of_rounds(timer, variants)), "nopanic")
    seconds = asyncio.run(best_of_rounds(time_plain, through_call()))
    yield row("`guard.call`, retry only", seconds, "the decorator")
    for statement in ("import {}", "from {} import retry"):
        title = f"`{statement.format('letup')}`"
        yield row(title, import_times(statement), "tenacity", "ms", 1e3)


async def delivered(rate, seconds=3):
    """Starts a second in real time, where timers fire late."""
    limiter, began = letup.RateLimiter(rate), perf_counter()
    await asyncio.gather(*(limiter.acquire() for _ in range(rate * seconds + 1)))
    return rate * seconds / (perf_counter() - began)


if __name__ == "__main__":
    print_table(["work", "letup", "peers", "ratio"], rows())
    print_table(
        ["RateLimiter's rate", "delivered"],
        ([f"{rate:,}/s", f"{asyncio.run(delivered(rate)):,.1f}/s"] for rate in (400, 5000)),
    )

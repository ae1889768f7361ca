"""Runs many calls through an outage in virtual time, with the guard of the generated code."""

import asyncio
from random import Random
from urllib.error import HTTPError
from urllib.request import Request

import letup
from letup.planning.assumptions import Assumptions
from letup.planning.codegen import source
from letup.testing import virtual_time

URL = "http://service.invalid/"


def generated(policy, assumptions):
    module = {}
    exec(source(policy, Assumptions(**assumptions), "letup"), module)
    return module


def unavailable(after=None):
    return HTTPError(URL, 503, "", {"Retry-After": f"{after:f}"} if after else {}, None)


def successes(policy, assumptions, callers, *, hanging=False, spread=0.0, seeds=(0,)):
    """How many calls succeed, over all `seeds`. They begin in the first `spread` of the outage.

    The calls are tasks, since virtual time is only repeatable, and quick, with a single thread.
    """
    given, api = Assumptions(**assumptions), generated(policy, assumptions)["api"]
    key = {"Idempotency-Key": "one"} if given.idempotency_key else {}
    request = Request(URL, headers=key, method=given.method)

    async def run(clock, random):
        @api
        async def read():
            if clock.now >= given.outage:
                return await clock.asleep(0.99 * (given.latency or 0))
            try:
                await clock.asleep("1000d" if hanging else 0)
                raise unavailable(given.retry_after)
            except BaseException as error:
                error.request = request  # as the generated `_read` does
                raise

        async def call(start):
            await clock.asleep(start)
            try:
                await read()
            except (OSError, letup.Error):
                return False
            return True

        starts = [0, *(random.random() * spread * given.outage for _ in range(callers - 1))]
        return sum(await asyncio.gather(*map(call, starts)))

    async def run_all():
        total = 0
        for seed in seeds:
            with virtual_time(seed) as clock:
                total += await run(clock, Random(seed))
        return total

    return asyncio.run(run_all())

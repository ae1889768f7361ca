"""Callers that each make one call at a time, as those of a proxy do."""

import asyncio
from contextlib import suppress

import pytest

import letup
from letup.simulation.servers.limiters import ServerBucket
from letup.testing import virtual_time


class Refused(Exception):
    pass


def guard(verdict):
    return letup.Guard(letup.Policy.preset("bulk"), on=lambda _: verdict)


def run(callers, latency, seed):
    """Makes 400 calls to a bucket of 50 a second. Returns the seconds, and the refusals."""
    bucket, api = ServerBucket(50, 6), guard(letup.Throttled())

    async def call():
        await clock.asleep(latency)
        if bucket.wait(clock.now) > 0:
            raise Refused
        bucket.admitted(clock.now, clock.now)

    async def caller():
        for _ in range(400 // callers):
            await api.acall(call)

    async def main():
        await asyncio.gather(*(caller() for _ in range(callers)))

    with virtual_time(seed) as clock:
        asyncio.run(main())
        return clock.now, api.stats().throttled


@pytest.mark.parametrize("seed", range(3))
def test_a_burst_that_is_spent_in_milliseconds_is_not_taken_for_a_seconds_amount(seed):
    assert run(8, 0.001, seed)[0] < 1.2 * 400 / 50


@pytest.mark.parametrize("seed", range(3))
def test_refusals_that_their_backoffs_thin_out_are_not_taken_for_noise(seed):
    assert run(2, 0.008, seed)[1] < 100


@pytest.mark.parametrize("verdict", [letup.Throttled(), letup.Transient()])
def test_one_broken_call_holds_up_no_call_that_comes_later(verdict):
    api = guard(verdict)

    async def call(broken=False):
        await clock.asleep(0.01)
        if broken:
            raise Refused

    async def broken():
        with suppress(Refused):
            await api.acall(call, broken=True)

    async def main():
        for _ in range(5):
            await api.acall(call)
        failing = asyncio.create_task(broken())
        await clock.asleep(12)
        for _ in range(20):
            await api.acall(call)
        assert clock.now < 14
        await failing
        assert clock.now < 60

    with virtual_time() as clock:
        asyncio.run(main())

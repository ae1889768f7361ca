"""Hidden limits across a network that delays each request and response, and so reorders them."""

import asyncio
from random import Random
from statistics import mean

import pytest

import letup
from letup.core.verdict import FailureVerdict
from tests.rig.limiters import BULK, Row, ideal_seconds, server

pytestmark = pytest.mark.slow


def run_across_network(row, mean_delay, seed):
    """Returns the time in ideal times, and the share of requests refused."""
    model, random, responses = row.spec.build(Random(seed)), Random(seed), []
    guard = letup.Guard(BULK, on=OSError, on_result=lambda verdict: verdict, concurrency=16)

    async def request(_):
        await clock.asleep(random.expovariate(1 / mean_delay))
        ends, response = model.respond(clock.now)
        await clock.asleep(ends - clock.now + random.expovariate(1 / mean_delay))
        responses.append(response)
        return response

    async def batch():
        async with guard.amap(request, range(row.calls)) as outcomes:
            return [outcome.error async for outcome in outcomes]

    with letup.testing.virtual_time(seed) as clock:
        assert asyncio.run(batch()) == [None] * row.calls
    refused = mean(isinstance(response, FailureVerdict) for response in responses)
    return clock.now / ideal_seconds(row, seed), refused


FAST = {"latency": 0.002, "round_trip": 0.002}
CONNECTIONS = server("connections-503", 0.2, connections=8, round_trip=0.002)


@pytest.mark.parametrize(
    ("row", "mean_delay"),
    [
        (Row(server("bucket", capacity=40, bucket=10, **FAST), 500, time=1.25, refused=0.12), 0.03),
        (Row(server("bucket-503", capacity=100, bucket=10, **FAST), 500, 1, 1.15, 0.07), 0.01),
        (
            Row(server("window", 0.05, capacity=20, period=5, round_trip=0.002), 800, 1, 1.1, 0.07),
            0.003,
        ),
        (Row(CONNECTIONS, 500, time=1.2, refused=0.07), 0.003),
    ],
    ids=["bucket", "bucket with 503", "window", "connections"],
)
def test_a_short_batch_stays_near_the_limit(row, mean_delay):
    times, refused = zip(*(run_across_network(row, mean_delay, it) for it in range(6)), strict=True)
    assert mean(times) < row.time
    assert mean(refused) < row.refused

"""A server whose limit was copied into the guard refuses nothing, and the limit is well used."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf
from random import Random

import pytest

import letup
from letup.simulation.servers.limiters import (
    FixedWindow,
    ServerBucket,
    SlidingCounter,
    SlidingWindow,
)
from tests.runtime.modes import together

JITTER = 0.05


class Network:
    """A client's pool of connections, and the way to a server. `arrivals` is what that sees.

    Every new connection takes `connect`, or only the first one does. `latency` gives the time from
    a request's arrival to its answer. The client closes the unused connections beyond `kept`.
    """

    def __init__(self, clock, draw, latency, connect=0.0, only_first=False, kept=inf):
        self.clock, self.draw, self.latency = clock, draw, latency
        self.connect, self.only_first, self.kept = connect, only_first, kept
        self.unused, self.arrivals = 0, []

    def _send(self):
        delay = self.draw.choice([0, JITTER, self.draw.uniform(0, JITTER)])
        if self.unused:
            self.unused -= 1
        elif not (self.only_first and self.arrivals):
            delay += self.connect
        self.arrivals.append(self.clock.now + delay)
        return delay + self.latency()

    async def request(self, *_):
        await self.clock.asleep(self._send())
        self.unused = min(self.unused + 1, self.kept)

    def blocking_request(self, *_):
        self.clock.advance(self._send())
        self.unused += 1


def refusals(server, arrivals):
    refused = 0
    for now in sorted(arrivals):
        if server.wait(now) > 0:
            refused += 1
        else:
            server.admitted(now, now)
    return refused


def servers(amount, period, draw):
    windows = [FixedWindow(amount, period, draw.uniform(0, period)) for _ in range(3)]
    return [SlidingWindow(amount, period), ServerBucket(amount / period, amount), *windows]


async def by_map(guard, network, calls):
    async with guard.amap(network.request, range(calls)) as outcomes:
        assert not [outcome async for outcome in outcomes if outcome.error]


async def all_at_once(guard, network, calls):
    await asyncio.gather(*(guard.acall(network.request) for _ in range(calls)))


async def at_random_times(guard, network, calls):
    async def caller():
        for _ in range(calls // 4):
            await network.clock.asleep(network.draw.expovariate(1) ** 3)
            await guard.using(priority=network.draw.randrange(3)).acall(network.request)

    await together(*[caller] * 4)


async def with_retries(guard, network, calls):
    async def call():
        async for attempt in guard.attempts():
            async with attempt:
                await network.request()
                if attempt.number == 1:
                    raise ConnectionError

    await together(*[call] * (calls // 2))


async def hedged(guard, network, calls):
    # A short delay could run out in real time on a busy machine, which moves the clock.
    network.latency = lambda usual=network.latency: 70 + usual()
    await all_at_once(guard.using(hedge=60), network, calls)


async def nested(guard, network, calls):
    async def both():
        await network.request()
        await guard.acall(network.request)

    await asyncio.gather(*(guard.acall(both) for _ in range(calls // 2)))


async def streamed(guard, network, calls):
    async def items():
        yield await network.request()

    async def read():
        async with guard.astream(items) as stream:
            return [item async for item in stream]

    await together(*[read] * calls)


def one_by_one(guard, network, calls):
    with guard.map(network.blocking_request, range(1)) as outcomes:
        list(outcomes)
    for _ in range(calls - 1):
        guard.call(network.blocking_request)


WAYS = [by_map, all_at_once, at_random_times, with_retries, hedged, nested, streamed, one_by_one]


def run(way, guard, network, calls):
    if work := way(guard, network, calls):
        asyncio.run(work)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", [*range(10), 31, 353])
def test_a_server_with_the_stated_limit_refuses_nothing(way, seed):
    draw = Random(f"{way.__name__} {seed}")
    amount, period = draw.choice([1, 2, 5, 17, 60]), draw.choice([0.2, 1, 1, 1, 7, 60, 3600])
    limit = f"{amount}/{period}s"
    limits = draw.choice(
        [
            {"quotas": {"requests": limit}},
            {"rate": limit},
            {"rate": limit, "burst": draw.randint(1, amount)},
            {"quotas": {"tokens": f"{amount * 7}/{period}s"}},
        ]
    )
    cost = {"tokens": 7} if "tokens" in limits.get("quotas", ()) else None
    limits["concurrency"] = draw.choice([None, 1, 4, 64])
    settings = (
        {"ceiling": limits, "key": lambda *_: draw.random()} if draw.random() < 0.2 else limits
    )
    slowest, spread = draw.choice([0.001, 0.1, 0.6, 5]), draw.choice([0, 0.9])
    with letup.testing.virtual_time(seed) as clock:
        network = Network(
            clock,
            draw,
            lambda: slowest * (1 - spread * draw.random()),
            connect=draw.choice([0, 0.15, 0.7, 1.9]),
            only_first=draw.random() < 0.5,
        )
        guard = letup.Guard(on=ConnectionError, cost=cost, **settings)
        if way in (with_retries, one_by_one) and "key" in settings:
            guard = guard.using(key="one")
        run(way, guard, network, calls := 3 * amount + 12)
    assert len(network.arrivals) >= calls - 3
    assert [refusals(it, network.arrivals) for it in servers(amount, period, draw)] == [0] * 5


@pytest.mark.parametrize("kind", ["rate", "quota"])
@pytest.mark.parametrize(
    ("amount", "period", "periods", "share"),
    [
        (1, 1, 200, 0.93),
        (10, 1, 100, 0.93),
        (150, 1, 40, 0.93),
        (2, 60, 20, 0.98),
        (300, 60, 8, 0.98),
    ],
)
def test_a_long_batch_uses_nearly_all_of_the_limit(kind, amount, period, periods, share):
    limit, draw = f"{amount}/{period}s", Random(0)
    settings = {"rate": limit} if kind == "rate" else {"quotas": {"requests": limit}}
    with letup.testing.virtual_time() as clock:
        network = Network(clock, draw, lambda: 0.1, connect=0.3)
        run(
            by_map,
            letup.Guard(on=OSError, concurrency=200, **settings),
            network,
            amount * periods + 1,
        )
    assert refusals(SlidingWindow(amount, period), network.arrivals) == 0
    assert periods * period / (max(network.arrivals) - min(network.arrivals)) >= share


@pytest.mark.parametrize(("amount", "kept"), [(15, 10), (40, 10), (60, 20), (200, 100)])
@pytest.mark.parametrize("connect", [0.06, 0.3])
def test_a_burst_is_not_refused_if_its_client_keeps_few_connections(amount, kept, connect):
    with letup.testing.virtual_time() as clock:
        network = Network(clock, Random(0), lambda: 0.02, connect=connect, kept=kept)
        guard = letup.Guard(on=OSError, quotas={"requests": f"{amount}/s"})
        run(all_at_once, guard, network, 6 * amount)
    assert refusals(SlidingWindow(amount, 1), network.arrivals) == 0


def test_a_batch_is_not_refused_if_one_attempt_takes_the_connection_left_for_another():
    async def request(start, delay):
        async def send():
            arrivals.append(clock.now + delay)
            await clock.asleep(delay + 0.02)

        await clock.asleep(start)
        await guard.acall(send)

    # The second finds that the third has taken the first one's connection.
    batch = [(0, 0.3), (0.4, 0.3), (0.41, 0), (0.8, 0), (0.8, 0), (0.8, 0)]
    with letup.testing.virtual_time() as clock:
        guard, arrivals = letup.Guard(on=OSError, quotas={"requests": "3/s"}), []
        asyncio.run(together(*[partial(request, *it) for it in batch]))
    assert len(arrivals) == 6
    assert refusals(SlidingWindow(3, 1), arrivals) == 0


def test_long_calls_start_at_the_rate_before_the_first_has_ended():
    with letup.testing.virtual_time() as clock:
        network = Network(clock, Random(0), lambda: 30, connect=0.3)
        run(all_at_once, letup.Guard(on=OSError, rate="10/s"), network, 400)
    assert refusals(SlidingWindow(10, 1), network.arrivals) == 0
    assert sum(arrival < 30 for arrival in network.arrivals) > 0.93 * 10 * (30 - 2.3)


@pytest.mark.parametrize(("rate", "burst"), [(10, 5), (100, 20), (3, 2), (10, 40)])
def test_a_bucket_with_the_stated_rate_and_burst_refuses_nothing(rate, burst):
    for seed in range(5):
        with letup.testing.virtual_time() as clock:
            network, guard = (
                Network(clock, Random(seed), float),
                letup.Guard(on=OSError, rate=rate, burst=burst),
            )
            for _ in range(3):
                run(all_at_once, guard, network, 2 * burst)
                clock.advance(network.draw.uniform(0, 1.5 * burst / rate))
        assert max(network.arrivals[:burst]) <= JITTER
        assert refusals(ServerBucket(rate, burst), network.arrivals) == 0


@pytest.mark.parametrize(("amount", "period"), [(3, 1), (10, 1), (10, 60), (60, 60)])
def test_a_server_that_estimates_its_window_refuses_nothing_at_one_less(amount, period):
    with letup.testing.virtual_time() as clock:
        network = Network(clock, Random(0), lambda: 0.1, connect=0.3)
        run(by_map, letup.Guard(on=OSError, rate=f"{amount - 1}/{period}s"), network, 20 * amount)
    assert refusals(SlidingCounter(amount, period), network.arrivals) == 0


def test_each_thread_may_have_a_slow_connection_of_its_own():
    guard, arrivals = letup.Guard(on=OSError, rate="2/s"), []

    def work():
        network = Network(clock, Random(0), lambda: 0.01, connect=0.4)
        for _ in range(4):
            guard.call(network.blocking_request)
        arrivals.extend(network.arrivals)

    with letup.testing.virtual_time() as clock:
        for _ in range(3):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(work).result()
    assert refusals(SlidingWindow(2, 1), arrivals) == 0


def test_a_rate_limiters_block_allows_for_a_slow_first_connection():
    limiter = letup.RateLimiter("5/s")

    async def call():
        async with limiter:
            await network.request()

    with letup.testing.virtual_time() as clock:
        network = Network(clock, Random(0), lambda: 0.01, connect=0.7, only_first=True)
        asyncio.run(together(*[call] * 20))
    assert refusals(SlidingWindow(5, 1), network.arrivals) == 0

"""Random calls that use every option at once must keep to the limits, and leave nothing held."""

from collections import Counter
from functools import partial
from random import Random

import pytest

import letup
from tests.runtime.modes import together


@pytest.mark.parametrize("seed", range(6))
def test_limits_hold_and_every_slot_comes_back(clock, arun, seed):
    random, running, peaks = Random(seed), Counter(), []
    guard = letup.Guard(
        on=OSError,
        concurrency=2,
        retries=2,
        quotas={"tokens": "200/s"},
        breaker={"failures": 4, "cooldown": 1},
        max_waiting=[None, 5][seed % 2],
        ceiling={"concurrency": 3},
    )

    async def work(key):
        running[key] += 1
        peaks.append((running[key], running.total()))
        try:
            await clock.asleep(random.random())
            letup.settle(tokens=random.randrange(200))
            if random.random() < 0.2:
                raise OSError
        finally:
            running[key] -= 1

    async def items(key):
        for _ in range(2):
            yield await work(key)

    async def stream(view, key):
        async with view.astream(items, key, resume=lambda _: items(key)) as opened:
            return [item async for item in opened]

    async def call():
        key = random.choice("abc")
        view = guard.using(
            key=key,
            priority=random.randrange(3),
            cost={"tokens": 100},
            hedge=random.choice([None, 0.3]),
            timeout=random.choice([None, 0.8]),
            deadline=random.choice([None, 5]),
        )
        await clock.asleep(30 * random.random())
        plain, nested = partial(view.acall, work), partial(view.acall, view.acall, work)
        await random.choice([plain, nested, partial(stream, view)])(key)

    results = arun(partial(together, *[call] * 80))
    assert all(isinstance(result, OSError | letup.Error | None) for result in results)
    assert tuple(map(max, zip(*peaks, strict=True))) == (2, 3)
    assert (guard.stats().in_flight, guard.stats().waiting) == (0, 0)

    clock.advance(100)
    began = clock.now
    views = [guard.using(key=key, retries=0) for key in "aab"]
    for view in views:
        view.reset_breaker()
    arun(partial(together, *[partial(view.acall, clock.asleep, 1) for view in views]))
    assert clock.now - began == pytest.approx(1)

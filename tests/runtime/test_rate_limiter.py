import asyncio
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import letup
from letup import RateLimiter
from tests.rig.periods import MINUTE, SECOND
from tests.runtime.modes import in_loop, turns


async def starts(limiter, clock, callers):
    async def start():
        async with limiter:
            return clock.now

    return await asyncio.gather(*(start() for _ in range(callers)))


def most_within(times, span):
    return max(sum(start <= t < start + span - 1e-9 for t in times) for start in times)


@in_loop
async def test_no_span_holds_more_starts_than_the_rate(clock):
    times = await starts(RateLimiter("10/60s"), clock, 30)
    assert times == pytest.approx([MINUTE / 10 * n for n in range(30)])


@pytest.mark.parametrize(("rate", "count", "span"), [("7/min", 7, 60), (3, 3, 1), (10, 10, 1)])
@in_loop
async def test_at_any_rate_a_span_holds_just_its_share(clock, rate, count, span):
    assert most_within(await starts(RateLimiter(rate), clock, 200), span) == count


@in_loop
async def test_a_burst_starts_together_and_idle_time_earns_no_more_than_that(clock):
    limiter = RateLimiter(1, burst=3)
    assert await starts(limiter, clock, 5) == pytest.approx([0, 0, 0, 1.1, 2.2], abs=0.05)
    clock.advance(100 - clock.now)
    assert await starts(limiter, clock, 5) == pytest.approx([100] * 3 + [101.1, 102.2], abs=0.05)


def test_threads_share_the_rate(clock):
    limiter = RateLimiter("1/min")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: limiter.wait(), range(8)))
    assert clock.now == pytest.approx(7 * MINUTE)


def test_a_cost_takes_several_starts(clock):
    limiter = RateLimiter(10, burst=100)
    limiter.wait(cost=100)
    limiter.wait(cost=25)
    assert clock.now == pytest.approx(2.5 * SECOND, abs=0.06)


@pytest.mark.parametrize("cost", [6, -1, float("nan"), "many"])
def test_a_cost_that_never_fits_raises_and_nothing_is_charged(clock, cost):
    limiter = RateLimiter(1, burst=5)
    with pytest.raises(letup.PolicyError, match="cost is"):
        limiter.wait(cost)
    limiter.wait(5)
    assert clock.now == 0


@in_loop
async def test_cancelled_waiters_are_not_charged(clock):
    limiter = RateLimiter(1)
    await limiter.acquire()
    waiters = [asyncio.create_task(limiter.acquire()) for _ in range(50)]
    await turns(1)
    for waiter in waiters:
        waiter.cancel()
    assert await starts(limiter, clock, 1) == [SECOND]


@in_loop
async def test_timers_and_wake_ups_grow_with_those_admitted_and_not_with_those_waiting(monkeypatch):
    limiter, loop = RateLimiter(100), asyncio.get_running_loop()
    waiters = [asyncio.create_task(limiter.acquire()) for _ in range(10_000)]
    await turns(1)
    timers, callbacks = [], []
    for name, log in (("call_at", timers), ("call_soon", callbacks)):
        real = getattr(loop, name)
        monkeypatch.setattr(
            loop, name, lambda *a, f=real, log=log, **k: log.append(1) or f(*a, **k)
        )
    await waiters[20]
    assert len(timers) <= 3 * 20
    assert len(callbacks) <= 6 * 20


@in_loop
async def test_in_real_time_the_rate_is_never_passed():
    limiter, began = RateLimiter(400), time.perf_counter()
    await asyncio.gather(*(limiter.acquire() for _ in range(101)))
    assert time.perf_counter() - began >= 100 / 400 - 0.005


def test_a_rate_is_required():
    with pytest.raises(letup.PolicyError, match="rate is None"):
        RateLimiter(None)


@in_loop
async def test_a_wait_that_would_pass_the_deadline_is_not_started(clock):
    limiter = letup.RateLimiter(1)
    limiter.wait()
    with letup.deadline(0.1):
        with pytest.raises(letup.DeadlineExceeded, match="rate limit"):
            await limiter.acquire()
        with pytest.raises(letup.DeadlineExceeded, match="rate limit"):
            limiter.wait()
    assert clock.now == 0


def test_a_pickled_copy_has_the_same_settings():
    limiter = letup.RateLimiter("600/min", burst=3)
    assert repr(pickle.loads(pickle.dumps(limiter))) == repr(limiter)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("behind", ["thread", "task"])
def test_those_behind_a_task_whose_loop_has_stopped_go_on(closed, behind):
    limiter, loop = letup.RateLimiter(10), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    stuck = [loop.create_task(limiter.acquire()) for _ in range(3)]
    loop.run_until_complete(turns())
    if closed:
        loop.close()
    with letup.deadline(30):
        limiter.wait() if behind == "thread" else asyncio.run(limiter.acquire())
    if not closed:
        assert loop.run_until_complete(asyncio.gather(*stuck)) == [None] * 3
        loop.close()

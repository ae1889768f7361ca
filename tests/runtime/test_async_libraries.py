"""The same scenarios on asyncio and on trio, through anyio."""

import itertools
from functools import partial

import anyio
import pytest

import letup
from letup import Guard
from tests.rig.periods import SECOND
from tests.runtime.modes import Script, as_async, together

pytestmark = pytest.mark.anyio


async def test_an_attempt_is_cancelled_at_its_timeout_in_real_time():
    with pytest.raises(letup.AttemptTimeout) as caught:
        await Guard(on=(), timeout=0.01, retries=2, initial=0).acall(anyio.sleep_forever)
    assert caught.value.attempts == 3


async def test_a_timeout_and_a_deadline_work_in_virtual_time(clock):
    guard = Guard(on=(), timeout=2, initial=1, jitter="none")
    with letup.deadline(4), pytest.raises(letup.DeadlineExceeded) as caught:
        await guard.acall(clock.asleep, 10)
    assert (caught.value.attempts, clock.now) == (2, 4)


async def test_a_timeout_reaches_the_tasks_of_a_block(clock):
    async for attempt in Guard(on=(), timeout=2, initial=1, jitter="none").attempts():
        async with attempt:
            await together(*[partial(clock.asleep, 10 if attempt.number == 1 else 1)] * 2)
    assert clock.now == 2 + 1 + 1


@pytest.mark.parametrize("work", [anyio.sleep_forever, as_async(Script(OSError))])
async def test_a_cancellation_ends_attempts_backoffs_and_waits_and_is_not_a_failure(work):
    guard = Guard(on=BaseException, concurrency=1, timeout=60, initial=9, jitter="none")
    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(guard.acall, work)
        await anyio.wait_all_tasks_blocked()
        group.cancel_scope.cancel()
    stats = guard.stats()
    assert (stats.retries, stats.gave_up, stats.in_flight, stats.waiting) == (0, 0, 0, 0)


async def test_an_error_from_the_clean_up_of_a_cancellation_is_not_retried():
    @(guard := Guard(on=OSError, initial=0))
    async def untidy():
        try:
            await anyio.sleep_forever()
        finally:
            raise OSError("cannot close")

    with pytest.raises(OSError, match="cannot close"), anyio.move_on_after(0.01):
        await untidy()
    assert guard.stats().failures == 0


async def test_a_guard_keeps_to_its_slots_and_its_rate(clock):
    guard, starts = Guard(on=(), concurrency=2, rate="60/min"), []

    @guard
    async def work():
        starts.append(clock.now)
        await clock.asleep(5)

    await together(*[work] * 4)
    assert starts == pytest.approx([0, 1, 5, 6], abs=0.02)


async def test_a_limiter_and_a_rate_limiter_space_their_callers(clock):
    slots, rate = letup.Limiter(2), letup.RateLimiter(1)

    async def work():
        async with slots:
            await clock.asleep(2)

    await together(*[work] * 5)
    assert clock.now == 6
    await together(*[rate.acquire] * 5)
    assert clock.now == pytest.approx(6 + 4 * SECOND)


async def test_a_thread_wakes_a_task():
    limiter = letup.Limiter(1)
    await limiter.acquire()
    async with anyio.create_task_group() as group:
        group.start_soon(limiter.acquire)
        await anyio.wait_all_tasks_blocked()
        await anyio.to_thread.run_sync(limiter.release)
    assert (limiter.in_flight, limiter.waiting) == (1, 0)


async def test_a_map_runs_as_many_at_once_as_there_are_slots(clock):
    async def stream():
        for _ in range(12):
            yield 1

    async with Guard(on=(), concurrency=3).amap(clock.asleep, stream(), ordered=True) as outcomes:
        assert [(o.index, o.error) async for o in outcomes] == [(n, None) for n in range(12)]
    assert clock.now == 4


@pytest.mark.parametrize("cancelled", [False, True])
async def test_leaving_a_map_stops_its_items_and_does_not_wrap_the_error(cancelled):
    guard, stopped = Guard(on=(), concurrency=4), []

    async def hang(item):
        try:
            await anyio.sleep_forever()
        finally:
            stopped.append(item)

    async def read():
        with anyio.fail_after(60) as scope:
            async with guard.amap(hang, itertools.count()) as outcomes:
                await anyio.wait_all_tasks_blocked()
                if not cancelled:
                    raise KeyError
                scope.deadline = 0
                await anext(outcomes)

    with pytest.raises(TimeoutError if cancelled else KeyError):
        await read()
    assert (sorted(stopped), guard.stats().in_flight) == ([0, 1, 2, 3], 0)


def test_an_async_call_with_limits_says_that_it_needs_a_known_event_loop():
    with pytest.raises(RuntimeError, match="asyncio or trio"):
        Guard(on=(), timeout=1).acall(as_async(int)).send(None)

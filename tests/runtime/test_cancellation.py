import asyncio
import gc

import pytest

import letup
from letup import Guard
from tests.runtime.modes import Script, as_async, in_loop, turns

SHAPES = [{}, {"concurrency": 1, "timeout": 60, "breaker": True}]


async def cancelled(task):
    task.cancel()
    await turns()
    return task.cancelled()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_a_cancelled_attempt_is_not_retried_or_counted(shape):
    guard = Guard(on=BaseException, **shape)
    task = asyncio.create_task(guard(asyncio.Event().wait)())
    await turns()
    assert await cancelled(task)
    stats = guard.stats()
    assert (stats.attempts, stats.failures, stats.gave_up, stats.in_flight) == (1, 0, 0, 0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_a_cancelled_backoff_ends_at_once(shape):
    fn = Script(OSError)
    guard = Guard(on=BaseException, initial=9, jitter="none", **shape)
    task = asyncio.create_task(guard.acall(as_async(fn)))
    await turns()
    assert await cancelled(task)
    assert fn.calls == 1


@in_loop
async def test_retries_without_a_wait_can_still_be_cancelled():
    guard = Guard(on=OSError, initial=0, retries=None)
    task = asyncio.create_task(guard.acall(as_async(Script(OSError))))
    await turns()
    assert await cancelled(task)


@pytest.mark.parametrize("limit", [0, 1e-9, 60])
@in_loop
async def test_a_task_that_is_cancelled_already_ends_cancelled_and_not_timed_out(limit):
    @Guard(on=BaseException, timeout=1e-9)
    async def hang():
        await asyncio.Event().wait()

    async def doomed():
        asyncio.current_task().cancel()
        with letup.deadline(limit):
            await hang()

    task = asyncio.create_task(doomed())
    await asyncio.wait([task])
    assert task.cancelled()


@in_loop
async def test_a_cancellation_that_meets_the_timeout_wins(clock):
    @Guard(on=BaseException, timeout=1)
    async def slow():
        try:
            await clock.asleep(2)
        finally:
            task.cancel()

    task = asyncio.create_task(slow())
    await asyncio.wait([task])
    assert task.cancelled()
    assert clock.waits == []


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_an_error_from_the_clean_up_of_a_cancellation_is_not_retried(shape):
    guard = Guard(on=OSError, initial=0, **shape)

    @guard
    async def untidy():
        try:
            await asyncio.Event().wait()
        finally:
            raise OSError("cannot close")

    task = asyncio.create_task(untidy())
    await turns()
    task.cancel()
    with pytest.raises(OSError, match="cannot close"):
        await task
    assert guard.stats().attempts == 1


@in_loop
async def test_an_error_from_the_clean_up_of_a_timeout_is_classified_as_itself(clock):
    script = Script(OSError, "done")

    @Guard(on=OSError, timeout=1)
    async def untidy():
        try:
            await clock.asleep(0 if script.calls else 5)
        finally:
            result = script()
        return result

    assert await untidy() == "done"
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_a_guard_used_to_clean_up_after_a_cancellation_retries_as_usual(shape):
    release = Script(OSError, "released")

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            await Guard(on=OSError, initial=0, **shape)(as_async(release))()

    task = asyncio.create_task(work())
    await turns()
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), release.calls) == (True, 2)


@in_loop
async def test_an_outer_asyncio_timeout_is_not_taken_for_ours():
    guard = Guard(on=BaseException, timeout=60)
    with pytest.raises(TimeoutError) as caught:
        async with asyncio.timeout(0.01):
            await guard(asyncio.Event().wait)()
    assert type(caught.value) is TimeoutError
    assert guard.stats().attempts == 1


def test_tasks_abandoned_with_their_loop_leave_the_slot_free():
    guard = Guard(on=OSError, concurrency=1)
    hang = guard(as_hang)
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    tasks = [loop.create_task(hang()) for _ in range(3)]
    loop.run_until_complete(turns())
    loop.close()
    del tasks, loop
    gc.collect()
    with letup.deadline(5):
        assert guard.call(Script("free")) == "free"


async def as_hang():
    await asyncio.Event().wait()


async def time_out():
    async with asyncio.timeout(0):
        await as_hang()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_a_timeout_in_a_guard_that_cleans_up_after_a_cancellation_is_retried(shape):
    guard = Guard(on=TimeoutError, initial=0, retries=2, **shape)

    async def work():
        try:
            await as_hang()
        finally:
            await guard(time_out)()

    task = asyncio.create_task(work())
    await turns()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert guard.stats().attempts == 3


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_a_cancelled_attempt_whose_clean_up_times_out_is_not_retried(shape):
    guard = Guard(on=TimeoutError, initial=0, **shape)

    @guard
    async def work():
        try:
            if guard.stats().attempts == 1:
                await as_hang()
        finally:
            await time_out()

    task = asyncio.create_task(work())
    await turns()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert guard.stats().attempts == 1


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@in_loop
async def test_a_task_group_that_fails_is_not_taken_for_a_cancellation(shape):
    guard = Guard(on=ExceptionGroup, initial=0, retries=3, **shape)

    @guard
    async def work():
        async with asyncio.TaskGroup() as group:
            group.create_task(as_async(Script(OSError))())
            if guard.stats().attempts > 1:
                await as_hang()

    with pytest.raises(ExceptionGroup):
        await work()
    assert guard.stats().attempts == 4
